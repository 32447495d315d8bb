import { messageOf } from '../common/errors.js';
import { backoff, sleep } from '../common/time.js';
import { hasCode } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import { metadataAlone } from '../kube/resource.js';
import type { ExternalCache } from '../state/external-cache.js';
import type { Forms } from '../state/form.js';
import { decodeState } from '../state/state.js';
import type { Cache } from '../watch/cache.js';
import type { Entry } from './entries.js';
import type { KindContext } from './kind-context.js';

export function refOf(key: string): ObjectRef {
  const [name = '', namespace] = key.split('/').reverse();
  return { name, namespace };
}

type Existence = { readonly is: 'gone' } | { readonly is: 'inScope' | 'outOfScope'; readonly object: KubeObject };

/** The object of this name, if the server finds it and its namespace within the selectors. */
async function selectedAs(cache: Cache, object: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
  const { name, namespace } = object.metadata;
  if (namespace && (await cache.scope.selection?.ask(namespace))?.length === 0) return undefined;
  if (!cache.hasSelectors) return object;
  const fieldSelector = [cache.scope.fieldSelector, `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`]
    .filter(Boolean)
    .join(',');
  return (await cache.resource.list(namespace, { ...cache.scope, fieldSelector }, { signal }))[0];
}

/** Asks the server about an object that the cache does not have. Being out of sight is never taken for being gone. */
export async function locate(cache: Cache, { key, uid }: Entry, signal: AbortSignal): Promise<Existence> {
  const ref = refOf(key);
  const object = await cache.resource.get(ref, { signal });
  if (object?.metadata.uid !== uid) return { is: 'gone' };
  const selected = await selectedAs(cache, object, signal);
  if (selected?.metadata.uid === uid) return { is: 'inScope', object: selected };
  // It may have been deleted between the two reads.
  const again = await cache.resource.get(ref, { signal });
  return again?.metadata.uid === uid ? { is: 'outOfScope', object: again } : { is: 'gone' };
}

/** An object of which only the external state is left, as its delete handlers last saw it. */
export async function objectFromState(
  cache: Cache,
  { key, uid }: Entry,
  text: string,
  forms: Forms,
): Promise<KubeObject | undefined> {
  const owed = Object.values(decodeState(text, uid)?.handlers ?? {}).find(
    ({ cause, from }) => cause === 'delete' && from,
  );
  if (!owed?.from) return undefined;
  const { apiVersion, kind } = await cache.resource.resolve();
  const object = forms.handled(owed.from, {
    apiVersion,
    kind,
    metadata: { ...refOf(key), uid, resourceVersion: '', creationTimestamp: '' },
  });
  return { ...object, metadata: { ...object.metadata, resourceVersion: '' } };
}

/** The objects that hold one of these finalizers and that the selectors hide. */
async function* listOutOfScope(
  cache: Cache,
  finalizers: readonly string[],
  signal: AbortSignal,
): AsyncGenerator<KubeObject> {
  for (const namespace of cache.watchedNamespaces) {
    for await (const { items } of cache.resource.pages(namespace, {}, { accept: metadataAlone.list, signal })) {
      yield* items.filter(
        ({ metadata }) =>
          (!metadata.namespace || cache.namespaces.includes(metadata.namespace)) &&
          metadata.finalizers?.some((name) => finalizers.includes(name)),
      );
    }
  }
}

/** How often to look for what no watch can tell of: objects that left the scope and were deleted out there. */
const SWEEP_EVERY = 3_600_000;

/** Gives `check` every object that has external state, or the finalizer and a place outside the selectors. */
export async function sweepOrphans(
  { cache, config, host: { health }, marks }: KindContext,
  external: ExternalCache | undefined,
  signal: AbortSignal,
  check: (object: { readonly key: string; readonly uid: string }) => void,
): Promise<void> {
  const subject = `search for finalizers on ${resourceName(config.kind)} outside the selectors`;
  if (!cache.isSynced) await cache.synced;
  for (
    let failures = 0;
    !signal.aborted;
    await sleep(failures ? backoff(failures, { min: 1000, max: 60_000 }) : SWEEP_EVERY, signal)
  ) {
    for (const orphan of external?.subjects(resourceName(config.kind)) ?? []) check(orphan);
    if (!(cache.hasSelectors || cache.scope.selection) || !config.changes.some(({ finalizer }) => finalizer)) continue;
    try {
      for await (const { metadata } of listOutOfScope(cache, [marks.finalizer], signal))
        if (!signal.aborted) check({ key: keyOf(metadata), uid: metadata.uid });
      failures = 0;
      health.recover(subject);
    } catch (error) {
      failures++;
      if (!signal.aborted && !hasCode(error, 404)) health.fail(subject, messageOf(error));
    }
  }
  health.forget(subject);
}
