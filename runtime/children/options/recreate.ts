import type { JsonObject } from '../../diff/json.js';
import { TemporaryError } from '../../handlers/failure.js';
import { type Api, resourceOf } from '../../kube/api.js';
import { ApiError, hasCode } from '../../kube/api-error.js';
import type { Client } from '../../kube/client.js';
import { type KubeObject, keyOf } from '../../kube/object.js';
import type { Child, Input } from '../child.js';
import type { OwnerIndex } from '../owners.js';
import { isCurrent } from '../prune.js';
import type { Author } from '../wanted.js';

interface Replacement {
  readonly child: Child;
  readonly live: KubeObject;
  readonly manifest: Input;
  /** Those that cannot be changed. */
  readonly fields: readonly string[];
}

/** Deletes a child so that it can be made anew. Nothing is stored: a run that finds it missing makes it. */
export async function deleteToRecreate(
  {
    client,
    api,
    owners,
    ownPatches,
  }: { client: Client; api: Api; owners: OwnerIndex; ownPatches: readonly JsonObject[] },
  { handler, object }: Author,
  { child, live, manifest, fields }: Replacement,
): Promise<void> {
  const { kind, ref, recreate } = child;
  const [title, why] = [`${live.kind} ${keyOf(ref)}`, `its ${fields.join(', ')} cannot be changed`];
  // The server finds that the name is taken only after validation and admission.
  await resourceOf(client, kind)
    .create(ref.namespace, manifest, { query: { dryRun: 'All', fieldValidation: 'Strict' } })
    .catch((error) => {
      if (hasCode(error, 409) && error.reason === 'AlreadyExists') return;
      if (!hasCode(error, 400, 403, 422)) throw error;
      const message = `${title} stays although ${why}, since the server would refuse a new one: ${error.message}`;
      throw new ApiError(message, error.code, error.reason, undefined, error.causes);
    });
  // Other handlers run only for a version that the server has confirmed, or for none in particular.
  if (handler.type === 'reconcile' && !(await isCurrent(owners, object, ownPatches)))
    throw new TemporaryError(`${title} is not made anew yet, since the ${object.kind} has changed during this run`);
  const propagation = recreate === 'orphan' ? recreate : undefined;
  const target = { ...ref, uid: live.metadata.uid };
  await owners.ownership.delete(api, kind, target, object, `${why}, and it is made anew`, propagation);
}
