// Every decision about one object. The first rule that gives an action wins.
import { restoreOf } from '../state/copies.js';
import { StateError, type Steps } from '../state/state.js';
import { lacksResults } from '../state/withheld.js';
import { isAtRest } from './changes.js';
import { addFinalizer, removeFinalizer } from './finalizers.js';
import { countTurn, mayRepair, noteForeignChange, pacedUntil } from './pacing.js';
import { areReconcilesWhole, nextDue } from './reconcile.js';
import { commitOfRun, noteEdits, writeResult } from './results.js';
import {
  hasFinalizer,
  isOvertaken,
  mayStart,
  once,
  type Present,
  phaseOf,
  readIfStale,
  resting,
  soon,
} from './situation.js';
import { runHandler, waitForTasks } from './starts.js';
import { commitOf, forgetThrough, openState, storedOf, trackState } from './stored-state.js';
import type { Action, Commit, Decision, Input, Plan, Rest } from './types.js';

/** A backup tool makes an object first, and gives it its status in a second request. */
const RESTORE_WAIT = 5000;

const finished: Rest = { ...resting, dropsEntry: true };

/** Pure, as far as the user's filters are. */
export const nextAction = (input: Input): Decision => decide(input, actionOf);

/** What to store when a step has finished, in the middle of a run. */
export const afterStep = (input: Input, steps: Steps): Decision<Commit | undefined> =>
  decide(input, (plan) => {
    const [{ running }, { version }] = [plan.turn, input];
    return running && version && commitOfRun(plan, running, { type: 'unfinished', steps }, version);
  });

function decide<A>(input: Input, rules: (plan: Plan) => A): Decision<A> {
  const plan: Plan = { input, turn: { ...input.turn }, memory: { ...input.memory }, notices: [] };
  const { turn, memory, notices } = plan;
  if (turn.running) noteEdits(plan, turn.running);
  if (turn.savedVersion !== undefined) {
    forgetThrough(plan, turn.savedVersion);
    memory.isFirstMetHere ||= !turn.wasMet;
  }
  if (storedOf(turn)) memory.unmatched = undefined;
  return { action: rules(plan), turn, memory, notices };
}

function actionOf(plan: Plan): Action {
  const { input, turn } = plan;
  const { version } = input;
  if (input.may === 'nothing') return resting;
  const opening =
    (turn.running && version && writeResult(plan, turn.running, version)) ?? findObject(plan) ?? loadState(plan);
  if (opening) return opening;
  if (!version) return tellUnreadable(plan) ? finished : (once(plan, 'removeState') ?? finished);

  // One cache may be ahead of the other, which is no loss of a Secret.
  const stored = storedOf(turn)?.state;
  const reading = input.mayBeStale && stored && lacksResults(stored) && readIfStale(plan);
  if (reading) return reading;
  openState(plan, version);
  const situation = turn.wasMet === undefined ? undefined : trackState(plan, version);
  const present = { version, situation, phase: phaseOf(plan, version) };
  return (
    leaveHandledElsewhere(plan, present) ??
    awaitRestore(plan, present) ??
    addFinalizer(plan, present) ??
    (input.isHeldBack && present.phase === 'live' ? resting : undefined) ??
    showDeletion(plan, present) ??
    waitForTasks(plan, present.phase !== 'live') ??
    runHandler(plan, present) ??
    removeLeftovers(plan, present) ??
    // Reconcile handlers need no state, so they have run. All else waits until it can be read.
    (tellUnreadable(plan) ? rest(plan, present) : undefined) ??
    forgetGone(plan, present) ??
    leaveUntouched(plan, present) ??
    saveState(plan, present) ??
    removeOldSecret(plan, present) ??
    removeFinalizer(plan, present) ??
    rest(plan, present)
  );
}

/** Being out of sight is never taken for being gone. */
function findObject(plan: Plan): Action | undefined {
  const { turn } = plan;
  const { presence, version, kind } = plan.input;
  if (turn.found) return turn.found === 'returning' ? soon(plan) : undefined;
  if (presence === 'vanished') return resting;
  if (presence === 'cached' && version) {
    turn.found = 'inScope';
    return void noteForeignChange(plan, version);
  }
  const mayBeHeld = !version || (presence === 'missing' && hasFinalizer(version.object, kind));
  if (kind.changes.length === 0 && !mayBeHeld) return finished;
  if (presence !== 'deleted') return { type: 'readLive' };
  turn.found = 'gone';
  return undefined;
}

/** Only external state can tell that no other replica has dealt with it. */
const mayBeHandledElsewhere = ({ input, turn }: Plan): boolean =>
  turn.found === 'gone' && input.handover !== 'unhandled';

function loadState(plan: Plan): Action | undefined {
  const { input, turn } = plan;
  if (turn.loaded || input.kind.changes.length === 0) return undefined;
  return { type: 'loadState', isLive: mayBeHandledElsewhere(plan) || (turn.found !== 'inScope' && input.mayBeStale) };
}

function leaveHandledElsewhere(plan: Plan, { situation }: Present): Action | undefined {
  const { input, turn, notices } = plan;
  if (!situation || !mayBeHandledElsewhere(plan) || turn.loaded instanceof StateError) return undefined;
  if (turn.loaded?.hasExternal) return undefined;
  const owed = Object.entries(turn.state?.handlers ?? {}).filter(([, { cause, done }]) => cause === 'delete' && !done);
  // With the external store, state that is gone is the proof of a finished cleanup.
  for (const [handler] of input.handover === 'unknown' && input.store !== 'external' ? owed : []) {
    const message = `It went, with its state, while the replicas changed over. Its delete handler ${handler} may not have run, and does not run here`;
    notices.push({ level: 'warn', reason: 'CleanupUnconfirmed', message, handler, namesHandler: true });
  }
  return finished;
}

function awaitRestore(plan: Plan, { version: { object }, phase, situation }: Present): Action | undefined {
  const { input, turn, memory } = plan;
  if (!situation || turn.wasMet || !turn.state || phase !== 'live') return undefined;
  if (restoreOf(object) === undefined) return undefined;
  memory.heldUntil ||= input.now + RESTORE_WAIT;
  if (memory.heldUntil > input.now) return { ...resting, retryAt: memory.heldUntil };
  const message = 'It was restored without its state, so it counts as new, and its create handlers run';
  if (memory.reported !== message && Object.values(turn.state.handlers).some(({ cause }) => cause === 'create'))
    plan.notices.push({ level: 'warn', reason: 'StateNotRestored', message });
  memory.reported = message;
  return undefined;
}

/** For the conditions of an object that is being deleted. Undefined while a delete handler's own result stands there. */
function deletionMessage({ input: { usage }, turn }: Plan): string | undefined {
  if (typeof usage === 'object') return usage.message;
  const hasAttempt = Object.values(turn.state?.handlers ?? {}).some((it) => it.cause === 'delete' && it.attempt);
  return hasAttempt ? undefined : 'It is being deleted';
}

function showDeletion(plan: Plan, { phase }: Present): Action | undefined {
  const message = phase === 'terminating' && mayStart(plan) ? deletionMessage(plan) : undefined;
  if (!message || !plan.input.kind.deletionConditions?.length) return undefined;
  return readIfStale(plan) ?? (once(plan, 'showDeletion') && { type: 'showDeletion', message });
}

/** What earlier handlers left on children goes only when today's have all said what they want. */
const removeLeftovers = (plan: Plan, { version, phase }: Present): Action | undefined =>
  plan.input.hasLeftovers && phase === 'live' && mayStart(plan) && areReconcilesWhole(plan, version)
    ? once(plan, 'removeLeftovers')
    : undefined;

function tellUnreadable({ turn, memory, notices }: Plan): boolean {
  if (!(turn.loaded instanceof StateError)) return false;
  const message = `No change handler runs for it, because ${turn.loaded.message}`;
  if (memory.reported !== message) notices.push({ level: 'error', reason: 'StateUnreadable', message });
  memory.reported = message;
  return true;
}

/** Handlers have run, and another turn must see whether that has made one due. */
const goesOn = ({ turn }: Plan, { phase, situation }: Present): boolean =>
  turn.hasActed && (phase !== 'live' || (situation !== undefined && !isAtRest(turn.state, situation)));

function forgetGone(plan: Plan, present: Present): Action | undefined {
  const { turn, notices } = plan;
  const runsAgain = Math.min(turn.wakeAt, turn.requeueAt) < Infinity;
  // With its state removed, an entry that stayed for a handover would tell the next replica to clean up again.
  const mayEnd = mayStart(plan) || turn.tried.includes('removeState');
  if (present.phase !== 'gone' || goesOn(plan, present) || runsAgain || !mayEnd) return undefined;
  const action = once(plan, 'removeState');
  for (const [handler, { cause, done }] of Object.entries((action && turn.state?.handlers) ?? {})) {
    const message = 'The object is gone, so its cleanup is abandoned';
    if (cause === 'delete' && !done) notices.push({ level: 'error', message, handler });
  }
  return action ?? finished;
}

/** A new object that no handler has seen is left as if it were still in the queue, so that a move writes nothing. */
function leaveUntouched({ input, turn, memory }: Plan, { phase }: Present): Action | undefined {
  const isUntouched = !turn.wasMet && turn.position === 0 && !memory.unmatched && memory.ownWrites.length === 0;
  return input.may === 'finish' && phase === 'live' && isUntouched ? resting : undefined;
}

/** After the handlers, so that a handler costs one write. */
function saveState(plan: Plan, { version, phase }: Present): Action | undefined {
  const { input, turn } = plan;
  const place = storedOf(turn)?.place ?? input.store;
  // External state moves with its next change: it may be a fallback.
  const isElsewhere = storedOf(turn)?.isCopy || (place !== input.store && place !== 'external');
  const isExposed = storedOf(turn)?.isExposed && phase !== 'gone';
  const isMisplaced = input.store !== 'memory' && ((isElsewhere && phase === 'live') || isExposed);
  const commit = commitOf(plan, turn.state, version);
  if (!commit.toStore && !isMisplaced) return undefined;
  const reading = readIfStale(plan);
  if (reading || !(commit.toStore || mayRepair(plan))) return reading;
  return once(plan, 'saveState') ? { type: 'saveState', ...commitOf(plan, turn.state, version, true) } : soon(plan);
}

/** A crash or an error may have left it. If it outlasted the object, it would have a finished cleanup run again. */
function removeOldSecret(plan: Plan, { phase }: Present): Action | undefined {
  const stored = storedOf(plan.turn);
  const isOnObject = stored?.place === 'status' || stored?.place === 'annotations';
  if (!isOnObject || !stored.hasOldSecret || lacksResults(stored.state) || phase === 'gone') return undefined;
  return isOvertaken(plan) ? undefined : (readIfStale(plan) ?? once(plan, 'removeState'));
}

function rest(plan: Plan, present: Present): Rest {
  const { input, turn, memory } = plan;
  const { version, phase, situation } = present;
  const { resourceVersion } = version.object.metadata;
  forgetThrough(plan, resourceVersion);
  countTurn(plan, version);
  const due = phase === 'live' ? nextDue(plan, version) : resting;
  const wanted = goesOn(plan, present) ? 0 : Math.min(turn.wakeAt, due.retryAt);
  const pause = phase === 'live' && pacedUntil(memory) > input.now ? pacedUntil(memory) : 0;
  const retryAt = Math.max(wanted, pause);
  const isDone = retryAt === Infinity && turn.requeueAt === Infinity && mayStart(plan);
  const isSettled = isDone && phase === 'live' && (!situation || isAtRest(turn.state, situation));
  return {
    type: 'rest',
    retryAt,
    requeueAt: Math.max(Math.min(due.requeueAt, turn.requeueAt), pause),
    atVersion: isSettled && input.isEchoHarmless && due.requeueAt === Infinity ? resourceVersion : undefined,
    dropsEntry: isDone && input.presence !== 'cached',
  };
}
