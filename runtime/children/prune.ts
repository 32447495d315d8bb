import { equal, type JsonObject, overlay } from '../diff/json.js';
import type { ReconcileHandler } from '../handlers/handler.js';
import type { Api } from '../kube/api.js';
import { hasCode } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import type { KubeObject } from '../kube/object.js';
import { viewOfObject } from '../state/form.js';
import { idOf } from './child.js';
import type { OwnerIndex } from './owners.js';

/** Whether the server still has the object as the handler saw it. After a takeover the cache may be behind the children. */
export async function isCurrent(
  { ownership }: OwnerIndex,
  object: KubeObject,
  ownPatches: readonly JsonObject[],
): Promise<boolean> {
  const live = await ownership.read(object).catch((error) => (hasCode(error, 403) ? object : Promise.reject(error)));
  if (!live || live.metadata.deletionTimestamp) return false;
  const patched = ownPatches.reduce(overlay, { ...object }) as unknown as KubeObject;
  return [object, patched].some((seen) => equal(viewOfObject(live, undefined), viewOfObject(seen, undefined)));
}

/**
 * Deletes the children of the handler's earlier runs, but for those whose `idOf` is in `applied`. False if it is put off
 * because the object has changed, which runs the handler again.
 */
export async function prune(
  owners: OwnerIndex,
  api: Api,
  handler: Pick<ReconcileHandler, 'id' | 'owns'>,
  object: KubeObject,
  applied: ReadonlySet<string>,
  ownPatches: readonly JsonObject[] = [],
): Promise<boolean> {
  const owned = handler.owns.map(resourceName);
  const unwanted = owners
    .madeBy(handler.id, object.metadata.uid)
    .filter(({ kind, ref, isKept }) => !isKept && owned.includes(resourceName(kind)) && !applied.has(idOf(kind, ref)));
  if (unwanted.length > 0 && !(await isCurrent(owners, object, ownPatches))) return false;
  for (const { kind, ref } of unwanted)
    await owners.ownership.delete(api, kind, ref, object, `the handler ${handler.id} no longer asks for it`);
  return true;
}
