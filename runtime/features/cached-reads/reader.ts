import { parseSelector } from '../../common/label-selector.js';
import { sleep } from '../../common/time.js';
import { isLater, type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import type { Resource, Selectors } from '../../kube/resource.js';
import type { Cache } from '../../watch/cache.js';
import type { Snapshot } from '../../watch/snapshot.js';
import { LabelIndex } from './label-index.js';

type Kept = Pick<Snapshot, 'uid' | 'resourceVersion' | 'json'>;

const isAsNew = (kept: Kept | undefined, { uid, resourceVersion }: Omit<Kept, 'json'>): boolean =>
  kept?.uid === uid && !isLater(resourceVersion, kept.resourceVersion);

/** How long a read waits for one watch to deliver what another has. */
const CATCH_UP = 250;

/**
 * Waits a moment for the changes that the cache's siblings have delivered. A handler that one of them has woken would
 * otherwise read the version before, and never run again. False if it lacks some, or has not listed.
 */
async function catchUp(cache: Cache): Promise<boolean> {
  const others = cache.siblings.filter((other) => other !== cache);
  const marks = others.flatMap((other) =>
    other.watchedNamespaces.map((name) => ({ name, changedAt: other.reflectorOf(name)?.changedAt ?? '0' })),
  );
  const isListed = (): boolean =>
    cache.isSynced && cache.isServed !== false && cache.watchedNamespaces.every((name) => cache.positionOf(name));
  const lags = (): boolean => marks.some(({ name, changedAt }) => isLater(changedAt, cache.positionOf(name) ?? '0'));
  for (const end = performance.now() + CATCH_UP; isListed() && lags() && performance.now() < end; ) await sleep(2);
  return isListed() && !lags();
}

/**
 * Cached reads of one kind, from a cache without selectors. Whatever that cannot tell is asked of the server. If it has
 * metadata alone, the rest of an object is fetched when it is read, and kept until it changes.
 */
export class Reader {
  readonly #fetched = new Map<string, Kept>();
  readonly #index: LabelIndex;

  constructor(
    private readonly cache: Cache,
    private readonly isWatching: () => boolean,
  ) {
    this.#index = new LabelIndex(cache);
    cache.onChange(({ snapshot, gone }) => {
      if (gone || !isAsNew(this.#fetched.get(snapshot.key), snapshot)) this.#fetched.delete(snapshot.key);
    });
  }

  async get(live: Resource, { name, namespace: given }: ObjectRef): Promise<KubeObject | undefined> {
    const { cache } = this;
    const { namespaced } = await live.resolve();
    const ref = { name, namespace: namespaced ? given : undefined };
    // The request says what is wrong with a reference.
    if (name && (given || !namespaced) && (await this.#knows(ref.namespace))) {
      const snapshot = cache.snapshot(keyOf(ref));
      const object = snapshot && this.#whole(snapshot.content());
      if (!snapshot || object) return object;
    }
    const found = await live.get(ref);
    return found && this.#keep(found);
  }

  /** Without a namespace, the objects in those that the operator serves. */
  async list(live: Resource, given: string | undefined, selectors: Selectors): Promise<KubeObject[]> {
    const { cache } = this;
    const { namespaced } = await live.resolve();
    const namespace = namespaced ? given : undefined;
    const terms = selectors.fieldSelector || namespace === '' ? undefined : parseSelector(selectors.labelSelector);
    if (terms && (await this.#knows(namespace))) {
      const objects = this.#index.find(namespace, terms).map((object) => this.#whole(object));
      if (objects.every((object) => object !== undefined)) return objects;
    }
    const namespaces = (namespaced && namespace === undefined && cache.namespaces.names) || [namespace];
    const lists = await Promise.all(namespaces.map((each) => live.list(each, selectors)));
    const selected = namespace === undefined && namespaced ? await cache.scope.selection?.ask() : undefined;
    const isServed = (name: string | undefined): boolean =>
      !name || (cache.namespaces.includes(name) && (selected?.includes(name) ?? true));
    return lists
      .flat()
      .filter(({ metadata }) => namespace !== undefined || isServed(metadata.namespace))
      .map((object) => this.#keep(object));
  }

  async #knows(namespace: string | undefined): Promise<boolean> {
    const { cache } = this;
    if (!this.isWatching() || !cache.serves(namespace)) return false;
    await cache.tried;
    return (await catchUp(cache)) && (namespace ? cache.serves(namespace) : cache.hasEnteredAll);
  }

  /** Undefined if only the server can say. */
  #whole(cached: KubeObject): KubeObject | undefined {
    const { cache } = this;
    const { metadata } = cached;
    if (cache.wasDeleted(metadata) && !metadata.deletionTimestamp) return undefined;
    if (!cache.scope.metadataOnly) return cached;
    const key = keyOf(metadata);
    const elsewhere = cache.siblings.filter(({ scope }) => !scope.metadataOnly).map((other) => other.snapshot(key));
    const kept = [this.#fetched.get(key), ...elsewhere].find((each) => isAsNew(each, metadata));
    return kept && JSON.parse(kept.json);
  }

  #keep(live: KubeObject): KubeObject {
    const { cache } = this;
    const object = cache.scope.transform?.(live) ?? live;
    const [key, { uid, resourceVersion }] = [keyOf(live.metadata), live.metadata];
    if (cache.scope.metadataOnly && cache.snapshot(key)?.uid === uid)
      this.#fetched.set(key, { uid, resourceVersion, json: JSON.stringify(object) });
    return object;
  }
}
