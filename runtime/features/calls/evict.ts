import { Pod } from '../../k8s/core.js';
import { resourceOf } from '../../kube/api.js';
import { ApiError, budgetCause, isMissing, isReplaced } from '../../kube/api-error.js';
import { keyOf, type ObjectRef } from '../../kube/object.js';
import { type CallScope, located, pathOf } from './scope.js';

export async function evict(scope: CallScope, pod: ObjectRef & { uid?: string }): Promise<boolean> {
  const metadata = located(scope, pod);
  const deleteOptions = pod.uid ? { preconditions: { uid: pod.uid } } : undefined;
  if (pod.uid) {
    // The server turns to the budget before the uid. So it would refuse for a namesake's sake, or use up its disruption.
    const found = await resourceOf(scope.client, Pod).get(metadata, { signal: scope.writes?.signal });
    if (found?.metadata.uid !== pod.uid) return false;
  }
  try {
    await scope.client.request({
      ...scope.writes,
      method: 'POST',
      path: await pathOf(scope, Pod, pod, 'eviction'),
      body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions },
    });
  } catch (error) {
    if (isMissing(error) || isReplaced(error)) return false;
    const cause = budgetCause(error);
    if (!cause || !(error instanceof ApiError)) throw error;
    // The server's own message names neither the Pod nor the budget.
    const message = `The Pod ${keyOf(metadata)} cannot be evicted now. ${cause.message}`;
    throw new ApiError(message, error.code, error.reason, error.retryAfter, error.causes);
  }
  scope.observer?.deleted(Pod, metadata);
  return true;
}
