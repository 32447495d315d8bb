import { BoundedMap } from '../../common/bounded-map.js';
import { Multimap } from '../../common/multimap.js';
import type { HandlerHost } from '../../context/host.js';
import type { Owner } from '../../handlers/context.js';
import type { WatchedKind } from '../../handlers/definition.js';
import { kindKey, resourceName, type SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import { reportCopy } from '../../state/copies.js';
import type { Cache } from '../../watch/cache.js';
import type { CacheChange } from '../../watch/store.js';
import { asksOn, isCopiedChild, isTiedTo, isWrittenOn, ownerUidOf, type PlacedAsk, titleOfChild } from './marks.js';
import { Ownership } from './ownership.js';
import { WritePacer } from './pacing.js';

interface Made {
  readonly kind: SomeKind;
  readonly ref: ObjectRef & { readonly uid: string };
  /** The handler that has asked for it. Undefined under the uid of an owner for which none has. */
  readonly by: string | undefined;
}

const MOST_REMEMBERED = 10_000;

const isFormer = ({ queued, background, events }: WatchedKind, { by }: Made): boolean =>
  by !== undefined && ![queued, background, events].some((list) => list.some(({ id }) => id === by));

/** Also knows which cached objects are whose children. */
export class OwnerIndex extends Ownership {
  readonly pacer = new WritePacer();
  /** By child and field manager, the digest of the last apply, where admission has changed a Secret's values. */
  readonly applied = new BoundedMap<string, string>(MOST_REMEMBERED);
  /** By uid, a digest of the status that a child had when an apply last changed its spec. */
  readonly formerStatuses = new BoundedMap<string, string>(MOST_REMEMBERED);
  /** The removals of a former handler's fields that are not worth another try. */
  readonly refusedRemovals = new BoundedMap<string, true>(MOST_REMEMBERED);
  /** By the uid of the object that they were made for, or that owns them. */
  readonly #children = new Multimap<Made>();
  /** By uid, the owners of the objects that have had the owner label. A PUT may wipe it. */
  readonly #owners = new Map<string, string>();
  /** When each namespace's objects last left the caches, because it was no longer selected. */
  readonly #leftAt = new BoundedMap<string, number>(MOST_REMEMBERED);

  constructor(host: HandlerHost, caches: ReadonlyMap<string, Cache>) {
    super(host, caches);
    for (const cache of caches.values()) {
      cache.onChange((change) => this.#onChange(cache, change));
      cache.ofChildren.onChange((change) => this.#onChildChange(cache.kind, change));
    }
  }

  /** The one that has the children of this kind whole. */
  cacheOf(kind: SomeKind): Cache | undefined {
    return this.caches.get(kindKey(kind))?.ofChildren;
  }

  /** Undefined also if the operator has just deleted it. */
  read(kind: SomeKind, ref: ObjectRef): KubeObject | undefined {
    const cache = this.cacheOf(kind);
    const child = cache?.read(ref);
    return child && !cache?.wasDeleted(child.metadata) ? child : undefined;
  }

  noteDeleted(kind: SomeKind, { metadata }: KubeObject): void {
    const cache = this.cacheOf(kind);
    if (cache?.snapshot(keyOf(metadata))?.uid === metadata.uid) cache.noteDeleted(metadata);
  }

  /** Whether the watches show that there is no such object, child or not. */
  isAbsent(kind: SomeKind, ref: ObjectRef): boolean {
    const cache = this.caches.get(kindKey(kind));
    return Boolean(
      cache?.isSynced && cache.serves(ref.namespace) && !cache.hasSelectors && !cache.snapshot(keyOf(ref)),
    );
  }

  /** Whether a namespace that is selected now has been out of the caches and indexes since that time. */
  hasMissedNamespace(since: number): boolean {
    const [cache] = this.caches.values();
    return [...this.#leftAt].some(([name, at]) => at >= since && cache?.scope.selection?.names.has(name));
  }

  /** Whether a mark or an owner reference of the child has this uid. */
  names(child: KubeObject, uid: string): boolean {
    return [...asksOn(child), ...(child.metadata.ownerReferences ?? [])].some((other) => other.uid === uid);
  }

  /** Those of one kind that any handler has asked for, for the object with this uid, in the order of their keys. */
  madeFor(uid: string, kind: SomeKind): KubeObject[] {
    const { prefix } = this.host.settings;
    const made = this.#children.get(uid).filter((it) => it.by && kindKey(it.kind) === kindKey(kind));
    const refs = new Map(made.map(({ ref }) => [keyOf(ref), ref]));
    // What the object has left to another is no longer its own.
    const isOurs = (ask: PlacedAsk): boolean =>
      ask.prefix === prefix && ask.uid === uid && Boolean(!ask.dropped || ask.kept);
    const children = [...refs.values()].flatMap((ref) => this.read(kind, ref) ?? []);
    return children.filter((child) => !child.metadata.deletionTimestamp && asksOn(child).some(isOurs));
  }

  madeBy(handlerId: string, uid: string): Made[] {
    return this.#children.get(uid).filter(({ by }) => by === handlerId);
  }

  /** The children that go when the object with this uid goes. */
  ownedBy(uid: string): KubeObject[] {
    const children = this.#children.get(uid).flatMap(({ kind, ref }) => this.read(kind, ref) ?? []);
    return children.filter((child) => isTiedTo(child, uid, this.host.settings.prefix));
  }

  /** The ids of the handlers that have marked children for this object, and that its kind no longer has. */
  formerHandlers(config: WatchedKind, uid: string): string[] {
    return [...new Set(this.#children.get(uid).flatMap((it) => (isFormer(config, it) && it.by) || []))];
  }

  hasLeftovers(config: WatchedKind, uid: string): boolean {
    return (
      config.queued.some(({ type }) => type === 'reconcile') && this.#children.some(uid, (it) => isFormer(config, it))
    );
  }

  formerOwnerOf({ metadata }: Pick<Owner, 'metadata'>): string | undefined {
    return this.#owners.get(metadata.uid);
  }

  #onChange(cache: Cache, { object, gone }: CacheChange<KubeObject>): void {
    const { uid, namespace } = object.metadata;
    const ownerUid = ownerUidOf(object, this.host.settings.prefix);
    if (gone) this.#owners.delete(uid);
    else if (ownerUid) this.#owners.set(uid, ownerUid);
    if (gone && namespace && !cache.serves(namespace)) this.#leftAt.set(namespace, performance.now());
  }

  #onChildChange(kind: SomeKind, { object, gone, snapshot: { key } }: CacheChange<KubeObject>): void {
    const { prefix } = this.host.settings;
    const { name, namespace, uid, ownerReferences } = object.metadata;
    const ownerUid = ownerUidOf(object, prefix);
    if (!ownerUid && !gone && !this.#owners.has(uid)) return;

    const isCopied = !gone && isCopiedChild(object, prefix);
    if (isCopied) reportCopy(this.host, resourceName(kind), uid, titleOfChild(object, prefix), ownerReferences?.length);
    else this.host.reports.clear({ area: 'copy', uid });
    const isChild = ownerUid !== undefined && !gone && !isCopied;
    const asks = isChild ? asksOn(object).filter((ask) => ask.prefix === prefix && isWrittenOn(object, ask.mark)) : [];
    const ref = { name, namespace, uid };
    // Once for a handler that both ensures and applies it.
    const entries = new Map<string, [string, Made]>(
      asks.map(({ uid, key, mark }) => [`${uid} ${key}`, [uid, { kind, ref, by: mark.by }]]),
    );
    if (isChild && !asks.some((ask) => ask.uid === ownerUid)) entries.set('', [ownerUid, { kind, ref, by: undefined }]);
    this.#children.set(`${kindKey(kind)} ${key}`, [...entries.values()]);
  }
}
