import { UserError } from '../../common/errors.js';
import { clone, isObject } from '../../diff/json.js';
import type { ChildOptions } from '../../handlers/context.js';
import { WaitingError } from '../../handlers/failure.js';
import { resourceOf } from '../../kube/api.js';
import { resourceName } from '../../kube/kind.js';
import { managedFieldsOf } from '../../kube/managed-fields.js';
import { type KubeObject, keyOf } from '../../kube/object.js';
import { NotReadyError, UnwatchedNotReadyError } from './calls.js';
import type { Child } from './child.js';
import type { OwnerIndex } from './owners.js';
import { conditionOf, failsIn, isStale, type Judged, type Readiness, readiness, unseen, waiting } from './readiness.js';
import { digestOf } from './wanted.js';

type Test = Exclude<ChildOptions['wait'], boolean | undefined>;

export const RECHECK_UNWATCHED = 10_000;

/** Whether it has a `Ready` condition, and nothing that says for which generation. A Pod's is of its containers. */
export function hasUndatedStatus(object: Judged): boolean {
  const ready = conditionOf(object, 'Ready');
  const observed = ready?.observedGeneration ?? object.status?.observedGeneration;
  return Boolean(ready) && object.apiVersion !== 'v1' && !/^-?\d+$/.test(String(observed));
}

/** With the times of its writes, since a status may change and come back to what it was. */
export const digestOfStatus = (object: Judged): string =>
  digestOf([
    object.status,
    managedFieldsOf(object)?.flatMap(({ subresource, time }) => (subresource === 'status' ? time : [])),
  ]);

/** How soon to look at a child again, which is never if its next change wakes the handler for this object. */
function recheckOf(owners: OwnerIndex, { kind, ref, waiter }: Child, live: KubeObject): number {
  // A selector or the operator's namespaces may leave it out, and a shared one names only one of its objects.
  const isWatched = owners.cacheOf(kind)?.snapshot(keyOf(ref))?.uid === live.metadata.uid;
  return isWatched && waiter && owners.names(live, waiter) ? Infinity : RECHECK_UNWATCHED;
}

export const waitingFor = (
  owners: OwnerIndex,
  child: Child,
  live: KubeObject,
  why: string,
  atMost = Infinity,
): WaitingError =>
  new WaitingError(`for ${live.kind} ${keyOf(child.ref)}: ${why}`, Math.min(atMost, recheckOf(owners, child, live)));

/** Gives the child that `write` makes if it is ready, and otherwise throws what ends the run. */
export async function wait(
  owners: OwnerIndex,
  child: Child,
  until: true | Test,
  write: () => Promise<KubeObject>,
): Promise<KubeObject> {
  const place = `wait for ${resourceName(child.kind)} ${keyOf(child.ref)}`;
  if (until !== true && typeof until !== 'function') throw new UserError(`${place} must be true or a function`);
  if (!child.waiter)
    throw new UserError(`${place} needs on.reconcile with that kind in owns, or nothing would run the handler again`);
  const { statusSubresource } = await resourceOf(owners.host.client, child.kind).resolve();
  const live = await write();
  const patience = failsIn(live, Date.now());
  const { ready, failed, message } =
    until === true
      ? byStatus(live, statusSubresource, owners.formerStatuses.get(live.metadata.uid))
      : byTest(live, until, place);
  if (ready) return live;
  if (!failed) throw waitingFor(owners, child, live, message, patience);
  const [why, recheck] = [`${live.kind} ${keyOf(child.ref)} has failed: ${message}`, recheckOf(owners, child, live)];
  throw recheck === Infinity ? new NotReadyError(why) : new UnwatchedNotReadyError(why, { delay: `${recheck}ms` });
}

function byStatus(live: Judged, hasSubresource: boolean, formerStatus: string | undefined): Readiness {
  if (formerStatus !== undefined && formerStatus === digestOfStatus(live))
    return waiting('its status has not changed since its spec did');
  return readinessOfLive(live, hasSubresource);
}

export function readinessOfLive(live: Judged, hasSubresource: boolean): Readiness {
  const judged = readiness(live);
  // A built-in kind always has a status, if only an empty one. An operator's own state says nothing.
  const isBlank = !isObject(live.status) || Object.keys(live.status).join() === 'opgen';
  return judged.ready && hasSubresource && isBlank ? waiting('it has no status yet') : judged;
}

function byTest(live: Judged, test: Test, place: string): Readiness {
  if (isStale(live, live.status) || isStale(live, conditionOf(live, 'Ready'))) return unseen();
  const passes: unknown = test(clone(live));
  if (passes instanceof Promise) throw new UserError(`The function of ${place} must not be async`);
  if (isObject(passes) && 'ready' in passes)
    throw new UserError(`The function of ${place} must return a boolean. To go by readiness(), write wait: true`);
  if (passes) return { ready: true, failed: false, message: '' };
  const judged = readiness(live);
  return judged.ready ? waiting("it does not pass the handler's test yet") : judged;
}
