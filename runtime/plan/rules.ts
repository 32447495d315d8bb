// What the rules of next-action.ts, finalizers.ts and starts.ts share.
import { isOvertaken } from './situation.js';
import type { Phase, Situation } from './track.js';
import type { Action, Plan, Rest } from './types.js';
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
