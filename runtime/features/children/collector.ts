import { messageOf } from '../../common/errors.js';
import { Multimap } from '../../common/multimap.js';
import { Queue } from '../../common/queue.js';
import { backoff } from '../../common/time.js';
import { hasCode, isMissing } from '../../kube/api-error.js';
import { kindKey, resourceName, type SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import type { Term, Terms } from '../../peering/gate.js';
import { BySlot } from '../../peering/slots.js';
import type { Cache } from '../../watch/cache.js';
import type { CacheChange } from '../../watch/store.js';
import { awaitedOwnerOf, claimOn, type Maker, nameOf, ownerText } from './claims.js';
import { settle } from './deletions.js';
import {
  annotating,
  hasCopiedLabel,
  isRetained,
  ownerUidOf,
  type RemoteOwner,
  remoteOwnerAnnotation,
  remoteOwnerOf,
} from './marks.js';
import type { OwnerIndex } from './owners.js';
import type { Writes } from './ownership.js';
import { takeOver } from './plan.js';
import { isOrphaning } from './verdict.js';

interface Followed {
  readonly cache: Cache;
  readonly ref: ObjectRef;
  /** The replica that handles the owner looks after the child. */
  readonly ownerKey: string;
  failures: number;
}

/** How often to ask after an owner that no watch covers. */
const RECHECK_OWNER = 600_000;

/** Looks after the children that no owner reference ties: it deletes them with their owner, lets them stay, or has them taken back. */
export class Collector {
  readonly #queue = new Queue(4, (id) => this.#work(id));
  readonly #followed = new Map<string, Followed>();
  /** By the uid of a remote child's owner, and by the `nameOf` an awaited one. */
  readonly #byOwner = new Multimap<string>();
  /** A child goes with its owner's slot. */
  readonly #terms = new BySlot<Term>();

  constructor(
    private readonly owners: OwnerIndex,
    caches: Iterable<Cache>,
  ) {
    for (const cache of caches) {
      cache.onChange((change) => this.#onOwnerChange(cache, change));
      cache.ofChildren.onChange((change) => this.#onChange(cache.ofChildren, change));
    }
  }

  begin(terms: Terms): void {
    this.owners.applied.clear();
    this.owners.sentinels.forget();
    for (const term of terms) {
      const { closing, covers } = term;
      this.#terms.set(term.slot, term);
      closing.addEventListener('abort', () => {
        this.#queue.clear(this.#ownedBy(covers));
        this.owners.host.reports.clear({ area: 'cleanup' }, ({ key }) => this.#ownedBy(covers)(key));
      });
    }
    const begun = new BySlot(terms.map((term) => [term.slot, term]));
    for (const [id, { ownerKey }] of this.#followed) if (begun.of(ownerKey)) this.#queue.add(id);
  }

  settled(term: Term | undefined): Promise<void> {
    return this.#queue.settled(this.#ownedBy(term?.covers ?? (() => true)));
  }

  get isIdle(): boolean {
    return this.#queue.isIdle;
  }

  /** A child that is no longer followed may have been anyone's. */
  #ownedBy(isMeant: (key: string) => boolean): (id: string) => boolean {
    return (id) => {
      const child = this.#followed.get(id);
      return !child || isMeant(child.ownerKey);
    };
  }

  #onOwnerChange(cache: Cache, { object, gone, previous, listed, snapshot }: CacheChange<KubeObject>): void {
    const { cascades } = this.owners;
    const { key, uid, ahead } = snapshot;
    if (isOrphaning(object)) cascades.set(uid, 'orphan');
    if (!gone && !object.metadata.deletionTimestamp) {
      if (!previous) for (const id of this.#byOwner.get(`${resourceName(cache.kind)}/${key}`)) this.#check(id);
      return;
    }
    const children = this.#byOwner.get(uid);
    // Only the very version that starts a deletion is sure to show the finalizer `orphan`.
    const isNext = children.length > 0 && !listed && !ahead && gone !== 'missing';
    if (isNext && !cascades.has(uid) && previous && !previous.content().metadata.deletionTimestamp)
      cascades.set(uid, 'delete');
    if (gone || isOrphaning(object)) for (const id of children) this.#check(id);
  }

  #onChange(cache: Cache, { object, gone, snapshot: { key } }: CacheChange<KubeObject>): void {
    const { prefix } = this.owners.host.settings;
    const { name, namespace, deletionTimestamp } = object.metadata;
    const id = `${kindKey(cache.kind)} ${key}`;
    const labelled = gone || deletionTimestamp ? undefined : ownerUidOf(object, prefix);
    if (!labelled && !this.#followed.has(id)) return;
    const isOwn = labelled !== undefined && !hasCopiedLabel(object, prefix);
    const awaited = labelled === undefined ? undefined : awaitedOwnerOf(object, prefix);
    const remote = isOwn && !awaited ? remoteOwnerOf(object, prefix)?.metadata : undefined;
    const owner = awaited ? nameOf(awaited) : remote?.uid;
    this.#byOwner.set(id, owner ? [[owner, id]] : []);
    const ownerRef = awaited ?? remote;
    if (ownerRef) this.#followed.set(id, { cache, ref: { name, namespace }, ownerKey: keyOf(ownerRef), failures: 0 });
    else this.#followed.delete(id);
    if (this.#mayTend(id)) return void this.#queue.add(id);
    this.#queue.addAt(id, Infinity);
    this.owners.host.reports.clear({ area: 'cleanup', key: id });
  }

  #check(id: string): void {
    if (this.#mayTend(id)) this.#queue.add(id);
  }

  #mayTend(id: string): boolean {
    const key = this.#followed.get(id)?.ownerKey;
    return key !== undefined && this.#terms.of(key)?.mayHandle(key) === true;
  }

  async #work(id: string): Promise<void> {
    const child = this.#followed.get(id);
    const subject = { area: 'cleanup', key: id } as const;
    let wait = Infinity;
    try {
      const [live, term] = [child?.cache.read(child.ref), child && this.#terms.of(child.ownerKey)];
      if (child && live && term && this.#mayTend(id))
        wait = await this.#tend(child.cache.kind, live, { guard: term.assertHeld, signal: term.over });
      this.owners.host.reports.recover(subject);
    } catch (error) {
      // The child has changed or gone, which its watch will tell.
      if (!hasCode(error, 409) && !isMissing(error)) {
        if (this.#mayTend(id)) this.owners.host.reports.raise(subject, messageOf(error));
        wait = backoff(child ? ++child.failures : 1, { min: 500, max: 60_000 });
      }
    }
    if (this.#mayTend(id)) this.#queue.addAt(id, Date.now() + wait);
  }

  /** Gives the time until the next look. */
  async #tend(kind: SomeKind, live: KubeObject, writes: Writes): Promise<number> {
    const { prefix } = this.owners.host.settings;
    const awaited = awaitedOwnerOf(live, prefix);
    const owner = hasCopiedLabel(live, prefix) ? undefined : remoteOwnerOf(live, prefix);
    if (owner) return this.#collect(kind, live, owner, writes);
    if (awaited) await this.#offer(kind, live, awaited, writes);
    return Infinity;
  }

  async #collect(kind: SomeKind, live: KubeObject, owner: RemoteOwner, writes: Writes): Promise<number> {
    const { owners } = this;
    const seenCascade = owners.cascades.get(owner.metadata.uid);
    const isWatched = owners.cachesWith(owner).length > 0;
    if (!isWatched || seenCascade === 'orphan') {
      // The owner's namespace may have gone with it, and the operator may post no Event about a cluster-scoped object.
      const about = live.metadata.namespace === undefined ? owner : live;
      const { evidence } = await settle({ owners, writes, about }, kind, live, { type: 'collect' }, { seenCascade });
      if (evidence.owner !== 'there') return Infinity;
    }
    if (!seenCascade && (await owners.sentinels.place(owner, writes)) === true && !owner.hasSentinel) {
      const annotations = { [remoteOwnerAnnotation(owners.host.settings.prefix)]: ownerText(owner, true) };
      await owners.patch(kind, live, annotating(live, annotations), writes);
    }
    return isWatched ? Infinity : RECHECK_OWNER;
  }

  async #offer(kind: SomeKind, live: KubeObject, awaited: Omit<Maker, 'uid'>, writes: Writes): Promise<void> {
    const { owners } = this;
    const { prefix } = owners.host.settings;
    const owner = owners.cacheNamed(awaited.resource)?.read(awaited);
    if (!owner) return;
    const maker = { ...awaited, uid: owner.metadata.uid };
    if (claimOn(live, owner, maker, prefix, false) !== 'former') return;
    const known = { isOrphaning: owners.isOrphaning, owners: { [maker.uid]: await owners.presenceOf(owner) } };
    const binding = {
      blocks: owners.blocks({ kind, owner }),
      retains: isRetained(live),
      hasSentinel: false,
    };
    const step = takeOver({ prefix, maker, owner, input: undefined }, live, known, binding);
    if (step?.type !== 'tie') return;
    await owners.tie({ kind, owner }, live, step, writes).catch((error) => {
      if (!binding.blocks || !owners.noteRefusal({ kind, owner }, error)) throw error;
      return this.#offer(kind, live, awaited, writes);
    });
  }
}
