import { confirmedGet } from '../kube/absence.js';
import { hasCode } from '../kube/api-error.js';
import type { SomeKind } from '../kube/kind.js';
import type { KubeObject, ObjectRef } from '../kube/object.js';
import type { Forms } from '../state/form.js';
import { decodeState, type Progress } from '../state/state.js';
import type { Cache } from '../watch/cache.js';
import type { Entry } from './entries.js';

export function refOf(key: string): ObjectRef {
  const [name = '', namespace] = key.split('/').reverse();
  return { name, namespace };
}

type Existence = { readonly is: 'gone' } | { readonly is: 'inScope' | 'outOfScope'; readonly object: KubeObject };

/** The object of this name, if the server finds it and its namespace within the selectors. */
async function selectedAs(cache: Cache, object: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
  const { name, namespace, resourceVersion } = object.metadata;
  if (namespace && (await cache.scope.selection?.ask(namespace))?.length === 0) return undefined;
  if (!cache.hasSelectors) return object;
  const fieldSelector = [cache.scope.fieldSelector, `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`]
    .filter(Boolean)
    .join(',');
  // A list from before that version would make it seem out of the selectors.
  const query = { resourceVersion, resourceVersionMatch: 'NotOlderThan', limit: undefined };
  return (await cache.resource.list(namespace, { ...cache.scope, fieldSelector }, { signal, query }))[0];
}

/** Asks the server about an object that the cache does not have. Being out of sight is never taken for being gone. */
export async function locate(cache: Cache, { key, uid }: Entry, signal: AbortSignal): Promise<Existence> {
  const ref = refOf(key);
  const object = await confirmedGet(cache.resource, ref, { signal });
  if (object?.metadata.uid !== uid) return { is: 'gone' };
  const selected = await selectedAs(cache, object, signal);
  if (selected?.metadata.uid === uid) return { is: 'inScope', object: selected };
  // It may have been deleted between the two reads.
  const again = await confirmedGet(cache.resource, ref, { signal });
  return again?.metadata.uid === uid ? { is: 'outOfScope', object: again } : { is: 'gone' };
}

/** What discovery says of the kind, or if its CRD has gone before that was asked, what its definition does. */
export const factsOf = ({ resource }: Cache): Promise<SomeKind> =>
  resource.resolve().catch((error) => (hasCode(error, 404) ? resource.kind : Promise.reject(error)));

/** Where the delete handlers stand in a state's text. */
export const cleanupsIn = (text: string, uid: string): Progress[] =>
  Object.values(decodeState(text, uid)?.handlers ?? {}).filter(({ cause }) => cause === 'delete');

/** An object of which only the external state is left, as its delete handlers last saw it. */
export function objectFromState(
  { apiVersion, kind = '' }: Pick<SomeKind, 'apiVersion' | 'kind'>,
  { key, uid }: Entry,
  text: string,
  forms: Forms,
): KubeObject | undefined {
  const owed = cleanupsIn(text, uid).find(({ from }) => from);
  if (!owed?.from) return undefined;
  const object = forms.handled(owed.from, {
    apiVersion,
    kind,
    metadata: { ...refOf(key), uid, resourceVersion: '', creationTimestamp: '' },
  });
  return { ...object, metadata: { ...object.metadata, resourceVersion: '' } };
}
