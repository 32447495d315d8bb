import { equal, type JsonObject, overlay } from '../diff/json.js';
import type { ReconcileHandler } from '../handlers/handler.js';
import type { Api } from '../kube/api.js';
import { hasCode } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import type { KubeObject } from '../kube/object.js';
import { viewOfObject } from '../state/form.js';
import { type AnyKind, idOf } from './child.js';
import { verdictOn } from './former-handler.js';
import { marksOn, placeOfMark } from './marks.js';
import type { OwnerIndex } from './owners.js';
import type { Author } from './wanted.js';

/**
 * Whether the object is still served, and the server has it as the handler saw it. After a takeover the cache may be
 * behind the children.
 */
export async function isCurrent(
  { ownership }: OwnerIndex,
  object: KubeObject,
  ownPatches: readonly JsonObject[],
): Promise<boolean> {
  const cache = ownership.cachesWith(object).find(({ kind }) => kind.apiVersion === object.apiVersion);
  if (!cache) return false;
  const live = await ownership.read(object).then(
    (found) => found && cache.trim(found),
    (error) => (hasCode(error, 403) ? object : Promise.reject(error)),
  );
  if (!live || live.metadata.deletionTimestamp) return false;
  const patched = ownPatches.reduce(overlay, { ...object }) as unknown as KubeObject;
  return [object, patched].some((seen) => equal(viewOfObject(live, undefined), viewOfObject(seen, undefined)));
}

/**
 * Deletes the children of the handler's earlier runs, but for those whose `idOf` is in `applied`. False if it is put off
 * because the object has changed, which runs the handler again. A former handler has no `author`, and leaves shared children be.
 */
export async function prune(
  owners: OwnerIndex,
  api: Api,
  handler: Pick<ReconcileHandler, 'id' | 'owns'>,
  object: KubeObject,
  applied: ReadonlySet<string>,
  ownPatches: readonly JsonObject[] = [],
  author?: Author,
): Promise<boolean> {
  const owned = handler.owns.map(resourceName);
  const unwanted = owners
    .madeBy(handler.id, object.metadata.uid)
    .filter(({ kind, ref, isKept }) => !isKept && owned.includes(resourceName(kind)) && !applied.has(idOf(kind, ref)))
    .filter(({ isShared }) => author || !isShared);
  if (unwanted.length > 0 && !(await isCurrent(owners, object, ownPatches))) return false;
  for (const { kind, ref, isShared } of unwanted) {
    const shared = isShared ? owners.cacheOf(kind)?.read(ref) : undefined;
    if (author && shared && !(await isWantedByNoOther(author, shared)))
      await withdraw(api, author, kind as AnyKind, shared);
    else await owners.ownership.delete(api, kind, ref, object, `the handler ${handler.id} no longer asks for it`);
  }
  return true;
}

/** A mark outlasts the object that it was made for, and may outlast the handler's former name. */
async function isWantedByNoOther(
  { prefix, handler, object, ownership, siblings }: Author,
  live: KubeObject,
): Promise<boolean> {
  const { uid } = object.metadata;
  const isFormerSelf = (id: string): boolean => {
    const former = { prefix, resource: resourceName(handler.kind), id, uid };
    return (
      !siblings.some((other) => other.id === id) &&
      verdictOn(former, [live], [handler as ReconcileHandler], false) !== undefined
    );
  };
  for (const mark of marksOn(live, prefix)) {
    const isStale = mark.uid === uid ? mark.by === handler.id || isFormerSelf(mark.by) : await ownership.isGone(mark);
    if (mark.keep || !isStale) return false;
  }
  return true;
}

/** Takes the handler's mark off, so that the last one to give the child up deletes it. */
async function withdraw(api: Api, { prefix, handler }: Author, kind: AnyKind, live: KubeObject): Promise<void> {
  const { key } = placeOfMark(live, prefix, resourceName(handler.kind), handler.id);
  const { resourceVersion } = live.metadata;
  // The next run tries again.
  await api
    .patch(kind, live.metadata, { metadata: { resourceVersion, annotations: { [key]: null } } })
    .catch((error) => hasCode(error, 403, 404, 409) || Promise.reject(error));
}
