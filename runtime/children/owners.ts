import { BoundedMap } from '../common/bounded-map.js';
import type { Queue } from '../common/queue.js';
import type { WatchedKind } from '../handlers/definition.js';
import type { Host } from '../handlers/host.js';
import { Multimap } from '../indexing/multimap.js';
import { kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import type { Term, Terms } from '../peering/gate.js';
import type { EventRecorder } from '../telemetry/events.js';
import type { Cache } from '../watch/cache.js';
import type { CacheChange } from '../watch/store.js';
import { Collector } from './collector.js';
import { type ChildMark, isCopiedChild, isRetained, marksOn, ownerLabel, titleOfChild } from './marks.js';
import { Ownership } from './ownership.js';
import { WritePacer } from './pacing.js';

interface Made {
  readonly kind: SomeKind;
  readonly ref: ObjectRef & { readonly uid: string };
  /** It is marked `keep`, is retained, or is on its way out. */
  readonly isKept: boolean;
  /** It has the mark of another handler too. */
  readonly isShared: boolean;
}

const MOST_APPLIES = 10_000;

/** Knows which cached objects are whose children. */
export class OwnerIndex {
  readonly ownership: Ownership;
  readonly pacer = new WritePacer();
  /** By child and field manager, the digest of the last apply, where admission has changed a Secret's values. */
  readonly applied = new BoundedMap<string, string>(MOST_APPLIES);
  /** By uid, the children that a handler has ensured and that another one has marked, with the mark to give them. */
  readonly ensured = new Map<string, ChildMark>();
  /** By uid, a digest of the status that a child had when an apply last changed its spec. */
  readonly formerStatuses = new BoundedMap<string, string>(MOST_APPLIES);
  /** The removals of a former handler's fields that are not worth another try. */
  readonly refusedRemovals = new BoundedMap<string, true>(MOST_APPLIES);
  readonly #made = new Multimap<Made>();
  /** By the uid of an object, the ids of the handlers that have marked children for it. */
  readonly #makers = new Multimap<string>();
  /** By uid, the owners of children whose marks a PUT may wipe. */
  readonly #owners = new Map<string, string>();
  /** The uids of the objects that have, or have had, the owner label. */
  readonly #marked = new Set<string>();
  readonly #collector: Collector;

  constructor(
    private readonly host: Host,
    private readonly caches: ReadonlyMap<string, Cache>,
    events: EventRecorder,
  ) {
    this.ownership = new Ownership(host, caches, events);
    this.#collector = new Collector(host, caches, this.ownership);
    for (const cache of caches.values()) {
      cache.onChange((change) => this.#noteOwner(change));
      cache.whole.onChange((change) => this.#onChange(cache.kind, change));
    }
  }

  get queue(): Queue {
    return this.#collector.queue;
  }

  begin(terms: Terms): void {
    for (const term of terms) this.ownership.terms.set(term.slot, term);
    this.#collector.begin(terms);
    this.applied.clear();
  }

  /** Once its handlers have ended. Event handlers go on, and need no term. */
  end(term: Term): void {
    if (this.ownership.terms.get(term.slot) === term) this.ownership.terms.delete(term.slot);
  }

  /** Resolves when the collector is at work on no child of these owners. */
  settled(isMeant: (key: string) => boolean): Promise<void> {
    return this.#collector.settled(isMeant);
  }

  /** The one that has the children of this kind whole. */
  cacheOf(kind: SomeKind): Cache | undefined {
    return this.caches.get(kindKey(kind))?.whole;
  }

  /** Whether the watches show that there is no such object, child or not. */
  isAbsent(kind: SomeKind, ref: ObjectRef): boolean {
    const cache = this.caches.get(kindKey(kind));
    return Boolean(
      cache?.isSynced && cache.serves(ref.namespace) && !cache.hasSelectors && !cache.snapshot(keyOf(ref)),
    );
  }

  /** Whether a mark or an owner reference of the child has this uid. */
  names(child: KubeObject, uid: string): boolean {
    const named = [...marksOn(child, this.host.settings.prefix), ...(child.metadata.ownerReferences ?? [])];
    return named.some((other) => other.uid === uid);
  }

  madeBy(handlerId: string, uid: string): Made[] {
    return this.#made.get(`${uid} ${handlerId}`);
  }

  /** The ids of the handlers that have marked children for this object, and that its kind no longer has. */
  formerHandlers({ queued, background, events }: WatchedKind, uid: string): string[] {
    const has = (id: string): boolean => [queued, background, events].some((list) => list.some((it) => it.id === id));
    return [...new Set(this.#makers.get(uid))].filter((id) => !has(id));
  }

  hasLeftovers(config: WatchedKind, uid: string): boolean {
    return config.queued.some(({ type }) => type === 'reconcile') && this.formerHandlers(config, uid).length > 0;
  }

  formerOwnerOf({ metadata }: KubeObject): string | undefined {
    return this.#owners.get(metadata.uid);
  }

  #noteOwner({ object: { metadata }, gone }: CacheChange<KubeObject>): void {
    const ownerUid = metadata.labels?.[ownerLabel(this.host.settings.prefix)];
    if (gone) this.#owners.delete(metadata.uid);
    else if (ownerUid) this.#owners.set(metadata.uid, ownerUid);
  }

  #onChange(kind: SomeKind, { object, gone }: CacheChange<KubeObject>): void {
    const { prefix } = this.host.settings;
    const { name, namespace, uid, labels, deletionTimestamp } = object.metadata;
    if (gone) this.ensured.delete(uid);
    if (labels?.[ownerLabel(prefix)]) this.#marked.add(uid);
    if (!this.#marked.has(uid)) return;
    if (gone) this.#marked.delete(uid);

    const id = `${kindKey(kind)} ${keyOf(object.metadata)}`;
    const ref = { name, namespace, uid };
    const isCopied = !gone && isCopiedChild(object, prefix);
    if (isCopied)
      this.host.copies.add(
        resourceName(kind),
        uid,
        titleOfChild(object, prefix),
        Boolean(object.metadata.ownerReferences?.length),
      );
    else this.host.copies.delete(resourceName(kind), uid);
    const marks = gone || isCopied ? [] : marksOn(object, prefix);
    this.#made.set(
      id,
      marks.map((mark) => [
        `${mark.uid} ${mark.by}`,
        {
          kind,
          ref,
          isShared: marks.length > 1,
          isKept: Boolean(mark.keep || deletionTimestamp || isRetained(object, prefix)),
        },
      ]),
    );
    this.#makers.set(
      id,
      marks.map(({ uid, by }) => [uid, by]),
    );
  }
}
