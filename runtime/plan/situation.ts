// What the rules share: how the object stands in a turn, and what may be done about it now.
import type { JsonObject } from '../diff/json.js';
import type { KubeObject } from '../kube/object.js';
import type { Phase, Situation } from './track.js';
import type { Action, KindPlan, Plan, Rest } from './types.js';
import type { Version } from './version.js';

/** The object as the rules see it. `situation` is there if it has change handlers, and state that can be read. */
export interface Present {
  readonly version: Version;
  readonly phase: Phase;
  readonly situation: Situation | undefined;
}

/** For what only the watch, or another client's pause, can settle. */
const SHORT_WAIT = 250;

export const resting: Rest = { type: 'rest', retryAt: Infinity, requeueAt: Infinity };

export const hasFinalizer = ({ metadata }: KubeObject, { finalizers }: Pick<KindPlan, 'finalizers'>): boolean =>
  metadata.finalizers?.some((name) => finalizers.includes(name)) ?? false;

/** Takes off `ours`, but for the one that is `wanted`. It touches no other client's finalizer. */
export function finalizerPatch(
  { metadata }: KubeObject,
  ours: readonly string[],
  wanted: string | undefined,
): JsonObject {
  // None can be added to a terminating object, so Kopf's stands in for ours.
  if (wanted && metadata.deletionTimestamp) return {};
  const next = metadata.finalizers?.filter((name) => name === wanted || !ours.includes(name)) ?? [];
  if (wanted && !next.includes(wanted)) next.push(wanted);
  return { metadata: { finalizers: next.length > 0 ? next : null } };
}

export function phaseOf({ input, turn }: Plan, { object }: Version): Phase {
  if (turn.found === 'gone') return 'gone';
  const isTerminating = object.metadata.deletionTimestamp !== undefined;
  // Out of scope and still held, it cannot be told which came first, and to skip a cleanup is the worse mistake.
  if (turn.found === 'outOfScope') return isTerminating && hasFinalizer(object, input.kind) ? 'terminating' : 'left';
  return isTerminating ? 'terminating' : 'live';
}

/** The object has gone, left or come back since the turn began, and the next turn will see to that. */
export const isOvertaken = ({ input: { presence }, turn }: Plan): boolean =>
  (turn.found === 'inScope') !== (presence === 'cached');

export const mayStart = (plan: Plan): boolean => plan.input.may === 'handle' && !isOvertaken(plan);

/** The action, unless it was taken since the last run. This is why every turn ends. */
export function once<Type extends Action['type']>({ turn }: Plan, type: Type): { type: Type } | undefined {
  if (turn.tried.includes(type)) return undefined;
  turn.tried = [...turn.tried, type];
  return { type };
}

export const soon = ({ input }: Plan): Rest => ({ ...resting, retryAt: input.now + SHORT_WAIT });

/** After a takeover, nothing is run or written on the cache's word alone. */
export function readIfStale(plan: Plan): Action | undefined {
  if (!plan.input.mayBeStale || plan.turn.found !== 'inScope') return undefined;
  return isOvertaken(plan) ? resting : { type: 'readLive' };
}

export function situationOf(plan: Plan, version: Version, written: readonly KubeObject[] = []): Situation {
  const { kind, now } = plan.input;
  const { unmatched } = plan.memory;
  return {
    object: version.object,
    form: version.form,
    phase: phaseOf(plan, version),
    written: written.map((object) => (object === version.object ? version.form : kind.forms.of(object))),
    unmatched: unmatched === undefined ? undefined : kind.forms.of(JSON.parse(unmatched)),
    hasFinalizer: hasFinalizer(version.object, kind),
    retryToken: version.retryToken,
    handlers: kind.changes,
    forms: kind.forms,
    now,
  };
}
