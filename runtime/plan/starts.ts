// Which handler starts next, and what it has to wait for.
import { own } from '../diff/json.js';
import type { ChangeHandler } from '../handlers/handler.js';
import type { Attempt } from '../state/state.js';
import { planChange } from './changes.js';
import { isInUse } from './finalizers.js';
import { mayRestart, pacedUntil } from './pacing.js';
import { dueFor, isWoken, startChange, startReconcile, storesNothing } from './reconcile.js';
import { mayStart, type Present, readIfStale } from './situation.js';
import type { Action, Plan, Run } from './types.js';
import type { Version } from './version.js';

/** A handler that waits for its limit is woken. That it also has a time keeps its object from counting as done. */
const ASK_AGAIN_IN = 3_600_000;

const hasCleanup = ({ input }: Plan): boolean => input.kind.changes.some(({ type }) => type === 'delete');

export const waitForTasks = (plan: Plan, isCleanupNext: boolean): Action | undefined =>
  isCleanupNext && plan.input.hasStoppingTasks && hasCleanup(plan) ? { type: 'waitForTasks' } : undefined;

/** Each handler has its turn once, in the order written. */
export function runHandler(plan: Plan, present: Present): Action | undefined {
  const { input, turn, memory } = plan;
  const { queued } = input.kind;
  if (!mayStart(plan)) return undefined;
  // A cleanup is no part of a loop, and does not wait for one.
  const startsAt = present.phase === 'live' ? pacedUntil(memory) : memory.heldUntil;
  if (startsAt > input.now) {
    turn.wakeAt = Math.min(turn.wakeAt, startsAt);
    return undefined;
  }
  for (let handler = queued[turn.position]; handler; handler = queued[++turn.position]) {
    if (turn.limited.includes(handler.id)) {
      turn.requeueAt = Math.min(turn.requeueAt, input.now + ASK_AGAIN_IN);
      continue;
    }
    const action = storesNothing(handler)
      ? runReconcile(plan, handler, present)
      : runChange(plan, handler as ChangeHandler, present);
    if (action) return action;
  }
  return undefined;
}

function start({ turn }: Plan, run: Run, on: Version, isScheduled: boolean): Action {
  turn.running = { run, on, isScheduled };
  turn.position++;
  turn.tried = [];
  return { type: 'run', run };
}

function runReconcile(plan: Plan, handler: Run['handler'], { version, phase }: Present): Action | undefined {
  const cause = phase === 'live' ? dueFor(plan, handler, version) : undefined;
  if (!cause) return undefined;
  // After another replica's cleanup, a run would make again what that has removed.
  const reading = hasCleanup(plan) ? readIfStale(plan) : undefined;
  if (reading || (cause === 'restart' && !mayRestart(plan))) return reading;
  const run = startReconcile(plan, handler, version);
  return run && start(plan, run, version, cause === 'time');
}

/** A change of what it watches or needs ends its wait, and gives it another try after a failure. */
function mayGoOnEarly(plan: Plan, handler: ChangeHandler, last: Attempt | undefined): boolean {
  const { input, turn, memory } = plan;
  if (!last || last.withheld || (last.retryAt ?? Infinity) <= input.now || !isWoken(plan, handler, last)) return false;
  if (last.error !== undefined) return mayRestart(plan);
  if (pacedUntil(memory) > input.now) turn.wakeAt = Math.min(turn.wakeAt, pacedUntil(memory));
  return pacedUntil(memory) <= input.now;
}

function runChange(plan: Plan, handler: ChangeHandler, { version, situation, phase }: Present): Action | undefined {
  const { turn } = plan;
  if (!situation || !turn.state || (handler.type === 'delete' && isInUse(plan, phase))) return undefined;
  const last = own(turn.state.handlers, handler.id)?.attempt;
  const isEarly = mayGoOnEarly(plan, handler, last);
  const { state, run, wakeAt = Infinity } = planChange(turn.state, { ...situation, isWoken: isEarly }, handler);
  const first = run && (readIfStale(plan) ?? waitForTasks(plan, handler.type === 'delete'));
  if (first) return first;
  if (run?.failures === 0 && last?.error !== undefined && !mayRestart(plan)) return undefined;
  turn.state = state;
  const isWaiting = last?.waiting !== undefined;
  const next = isWaiting ? 'requeueAt' : 'wakeAt';
  turn[next] = Math.min(turn[next], wakeAt);
  const isRequeued = isWaiting && (last.retryAt ?? Infinity) <= plan.input.now;
  if (run) startChange(plan, handler);
  return run && start(plan, run, version, run.failures > 0 || isRequeued);
}
