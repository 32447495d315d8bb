import { parseSelector } from '../../common/label-selector.js';
import { sleep } from '../../common/time.js';
import type { CachePlugins } from '../../controller/caches.js';
import type { CachedReads } from '../../kube/api.js';
import { isLater, type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import type { Resource, Selectors } from '../../kube/resource.js';
import type { Cache } from '../../watch/cache.js';
import type { Snapshot } from '../../watch/snapshot.js';
import { labelIndex } from './label-index.js';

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
function reader(cache: Cache, isWatching: () => boolean): Pick<CachedReads, 'get' | 'list'> {
  const fetched = new Map<string, Kept>();
  const find = labelIndex(cache);
  cache.onChange(({ snapshot, gone }) => {
    if (gone || !isAsNew(fetched.get(snapshot.key), snapshot)) fetched.delete(snapshot.key);
  });

  async function get(live: Resource, { name, namespace: given }: ObjectRef): Promise<KubeObject | undefined> {
    const { namespaced } = await live.resolve();
    const ref = { name, namespace: namespaced ? given : undefined };
    // The request says what is wrong with a reference.
    if (name && (given || !namespaced) && (await knows(ref.namespace))) {
      const snapshot = cache.snapshot(keyOf(ref));
      const object = snapshot && whole(snapshot.content());
      if (!snapshot || object) return object;
    }
    const found = await live.get(ref);
    return found && keep(found);
  }

  /** Without a namespace, the objects in those that the operator serves. */
  async function list(live: Resource, given: string | undefined, selectors: Selectors): Promise<KubeObject[]> {
    const { namespaced } = await live.resolve();
    const namespace = namespaced ? given : undefined;
    const terms = selectors.fieldSelector || namespace === '' ? undefined : parseSelector(selectors.labelSelector);
    if (terms && (await knows(namespace))) {
      const objects = find(namespace, terms).map((object) => whole(object));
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
      .map((object) => keep(object));
  }

  async function knows(namespace: string | undefined): Promise<boolean> {
    if (!isWatching() || !cache.serves(namespace)) return false;
    await cache.tried;
    return (await catchUp(cache)) && (namespace ? cache.serves(namespace) : cache.hasEnteredAll);
  }

  /** Undefined if only the server can say. */
  function whole(cached: KubeObject): KubeObject | undefined {
    const { metadata } = cached;
    if (cache.wasDeleted(metadata) && !metadata.deletionTimestamp) return undefined;
    if (!cache.scope.metadataOnly) return cached;
    const key = keyOf(metadata);
    const elsewhere = cache.siblings.filter(({ scope }) => !scope.metadataOnly).map((other) => other.snapshot(key));
    const kept = [fetched.get(key), ...elsewhere].find((each) => isAsNew(each, metadata));
    return kept && JSON.parse(kept.json);
  }

  function keep(live: KubeObject): KubeObject {
    const object = cache.scope.transform?.(live) ?? live;
    const [key, { uid, resourceVersion }] = [keyOf(live.metadata), live.metadata];
    if (cache.scope.metadataOnly && cache.snapshot(key)?.uid === uid)
      fetched.set(key, { uid, resourceVersion, json: JSON.stringify(object) });
    return object;
  }

  return { get, list };
}

export const caches: CachePlugins = { reader };
