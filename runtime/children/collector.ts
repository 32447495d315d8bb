import { messageOf } from '../common/errors.js';
import { Queue } from '../common/queue.js';
import { backoff } from '../common/time.js';
import type { Owner } from '../handlers/context.js';
import type { Host } from '../handlers/host.js';
import { Multimap } from '../indexing/multimap.js';
import { hasCode, isMissing } from '../kube/api-error.js';
import { kindKey, resourceName } from '../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import type { Terms } from '../peering/gate.js';
import { BySlot } from '../peering/slots.js';
import { isCopy } from '../state/copies.js';
import type { Cache } from '../watch/cache.js';
import type { CacheChange } from '../watch/store.js';
import type { AnyKind } from './child.js';
import { awaitedOwnerOf, claimOn, type Maker, nameOf, ownerUidOf } from './claims.js';
import { childRecord, isRetained, remoteOwnerOf } from './marks.js';
import type { Ownership } from './ownership.js';

interface Followed {
  readonly cache: Cache;
  readonly ref: ObjectRef;
  /** The replica that handles the owner looks after the child. */
  readonly ownerKey: string;
  failures: number;
}

/** How often to ask after an owner that no watch covers. */
const RECHECK_OWNER = 600_000;

const SUBJECT = 'cleanup of ';

const isOrphaning = ({ metadata }: KubeObject): boolean =>
  metadata.deletionTimestamp !== undefined && (metadata.finalizers ?? []).includes('orphan');

/** Looks after the children that no owner reference ties: it deletes them with their owner, lets them stay, or has them taken back. */
export class Collector {
  readonly queue = new Queue(4, (id) => this.#work(id));
  readonly #followed = new Map<string, Followed>();
  /** By the uid of a remote child's owner, and by the `nameOf` an awaited one. */
  readonly #byOwner = new Multimap<string>();
  /** By their owner's uid, the operator's own children that have lost their tie to it. */
  readonly #untied = new Multimap<string>();

  constructor(
    private readonly host: Host,
    private readonly caches: ReadonlyMap<string, Cache>,
    private readonly ownership: Ownership,
  ) {
    for (const cache of caches.values()) {
      cache.onChange((change) => this.#onOwnerChange(cache, change));
      cache.whole.onChange((change) => this.#onChange(cache.whole, change));
    }
  }

  begin(terms: Terms): void {
    for (const { closing, covers } of terms) {
      closing.addEventListener('abort', () => {
        this.queue.clear(this.#ownedBy(covers));
        this.host.health.forgetAll(SUBJECT, this.#ownedBy(covers));
      });
    }
    const begun = new BySlot(terms.map((term) => [term.slot, term]));
    for (const [id, { ownerKey }] of this.#followed) if (begun.of(ownerKey)) this.queue.add(id);
  }

  settled(isMeant: (key: string) => boolean): Promise<void> {
    return this.queue.settled(this.#ownedBy(isMeant));
  }

  /** A child that is no longer followed may have been anyone's. */
  #ownedBy(isMeant: (key: string) => boolean): (id: string) => boolean {
    return (id) => {
      const child = this.#followed.get(id);
      return !child || isMeant(child.ownerKey);
    };
  }

  #onOwnerChange(cache: Cache, { object, gone, previous, snapshot: { key, uid } }: CacheChange<KubeObject>): void {
    if (isOrphaning(object)) this.ownership.orphaning.set(uid, true);
    if (gone || isOrphaning(object)) for (const id of this.#byOwner.get(uid)) this.#check(id);
    else if (!previous) for (const id of this.#byOwner.get(`${resourceName(cache.kind)}/${key}`)) this.#check(id);
  }

  #onChange(cache: Cache, { object, gone, snapshot: { key } }: CacheChange<KubeObject>): void {
    const { prefix } = this.host.settings;
    const { name, namespace, deletionTimestamp } = object.metadata;
    const id = `${kindKey(cache.kind)} ${key}`;
    const labelled = gone || deletionTimestamp ? undefined : ownerUidOf(object, prefix);
    if (!labelled && !this.#followed.has(id)) return;
    const isOwn = labelled !== undefined && !isCopy(object, childRecord(prefix));
    const awaited = labelled === undefined ? undefined : awaitedOwnerOf(object, prefix);
    const remote = isOwn && !awaited ? remoteOwnerOf(object, prefix)?.metadata : undefined;
    const owner = awaited ? nameOf(awaited) : remote?.uid;
    this.#untied.set(id, isOwn && awaited && !isRetained(object, prefix) ? [[labelled, id]] : []);
    this.#byOwner.set(id, owner ? [[owner, id]] : []);
    const ownerRef = awaited ?? remote;
    if (ownerRef) this.#followed.set(id, { cache, ref: { name, namespace }, ownerKey: keyOf(ownerRef), failures: 0 });
    else this.#followed.delete(id);
    if (this.#mayTend(id)) this.queue.add(id);
    else this.#forget(id);
  }

  #check(id: string): void {
    if (this.#mayTend(id)) this.queue.add(id);
  }

  #mayTend(id: string): boolean {
    const key = this.#followed.get(id)?.ownerKey;
    return key !== undefined && this.ownership.terms.of(key)?.mayHandle(key) === true;
  }

  #forget(id: string): void {
    this.queue.addAt(id, Infinity);
    this.host.health.forget(SUBJECT + id);
  }

  async #work(id: string): Promise<void> {
    const child = this.#followed.get(id);
    const subject = SUBJECT + id;
    let wait = Infinity;
    try {
      // A sibling of another kind may show that the child is to stay.
      await Promise.all([...this.caches.values()].flatMap(({ tried, whole }) => [tried, whole.tried]));
      const live = child?.cache.read(child.ref);
      if (child && live && this.#mayTend(id)) wait = await this.#tend(child.cache.kind as AnyKind, live);
      this.host.health.recover(subject);
    } catch (error) {
      // The child has changed or gone, which its watch will tell.
      if (!hasCode(error, 409) && !isMissing(error)) {
        if (this.#mayTend(id)) this.host.health.fail(subject, messageOf(error));
        wait = backoff(child ? ++child.failures : 1, { min: 500, max: 60_000 });
      }
    }
    if (this.#mayTend(id)) this.queue.addAt(id, Date.now() + wait);
  }

  /** Gives the time until the next look. */
  async #tend(kind: AnyKind, live: KubeObject): Promise<number> {
    const { prefix } = this.host.settings;
    const awaited = awaitedOwnerOf(live, prefix);
    const owner = isCopy(live, childRecord(prefix)) ? undefined : remoteOwnerOf(live, prefix);
    if (owner) return this.#collect(kind, live, owner);
    if (awaited) await this.#offer(kind, live, awaited);
    return Infinity;
  }

  async #collect(kind: AnyKind, live: KubeObject, owner: Owner): Promise<number> {
    const { ownership } = this;
    const { name, namespace } = live.metadata;
    const ownerUid = owner.metadata.uid;
    if (!ownership.orphaning.has(ownerUid)) {
      if (ownership.cachesWith(owner).length > 0) return Infinity;
      const present = await ownership.read(owner);
      if (present && !isOrphaning(present)) return RECHECK_OWNER;
      if (present || this.#untied.get(ownerUid).length > 0) ownership.orphaning.set(ownerUid, true);
      else this.#assertListed();
    }
    const tie = { kind, ref: { name, namespace }, owner };
    await (ownership.orphaning.has(ownerUid) ? ownership.release(tie, live) : ownership.deleteWithOwner(tie, live));
    return Infinity;
  }

  async #offer(kind: AnyKind, live: KubeObject, awaited: Omit<Maker, 'uid'>): Promise<void> {
    const { name, namespace } = live.metadata;
    const cached = [...this.caches.values()].find(({ kind }) => resourceName(kind) === awaited.resource)?.read(awaited);
    if (!cached) return;
    const maker = { ...awaited, uid: cached.metadata.uid };
    if (claimOn(live, cached, maker, this.host.settings.prefix, false) !== 'former') return;
    await this.ownership.claim({ kind, ref: { name, namespace }, owner: cached }, maker, live);
  }

  /** A kind that the server does not know has no watch, and no children. */
  #assertListed(): void {
    const unlisted = [...this.caches.values()]
      .map(({ whole }) => whole)
      .find((cache) => !cache.isSynced && cache.watchedNamespaces.length > 0);
    if (unlisted)
      throw new Error(
        `it waits for a list of ${resourceName(unlisted.kind)}, which may show that the child is to stay`,
      );
  }
}
