// When the operator's finalizer goes on, and when it comes off.
import { own } from '../diff/json.js';
import { needsFinalizer } from './changes.js';
import { mayRepair } from './pacing.js';
import { hasFinalizer, isOvertaken, once, type Present, readIfStale, resting, soon } from './situation.js';
import { storedOf } from './stored-state.js';
import { isFinalizerOwed, type Phase } from './track.js';
import type { Action, Plan } from './types.js';
import type { Version } from './version.js';

/** No watch tells when an object outside the scope is no longer used. */
const RECHECK_USAGE = 10_000;

/** Whether others still use it. If so, it keeps the finalizer, and its delete handlers wait. */
export function isInUse({ input, turn }: Plan, phase: Phase): boolean {
  if (!input.usage || phase === 'gone' || phase === 'left') return false;
  if (input.presence !== 'cached') turn.requeueAt = Math.min(turn.requeueAt, input.now + RECHECK_USAGE);
  return true;
}

const isCleanupOwed = ({ input: { kind }, turn }: Plan, { version, situation }: Present): boolean =>
  situation ? needsFinalizer(turn.state, kind.changes) : isFinalizerOwed(kind.changes, version.object);

const isFinalizerNeeded = (plan: Plan, present: Present): boolean =>
  isInUse(plan, present.phase) || isCleanupOwed(plan, present);

/** Whether the object has our finalizer, and none of Kopf's that it replaces. */
function isHeld({ input: { kind } }: Plan, { object }: Version): boolean {
  const held = object.metadata.finalizers?.filter((name) => kind.finalizers.includes(name));
  return held?.length === 1 && held[0] === kind.marks.finalizer;
}

/** Kopf's finalizer is released only for an object whose handling has been taken over. */
const finalizersOf = ({ input: { kind }, turn }: Plan): readonly string[] =>
  turn.state ? kind.finalizers : [kind.marks.finalizer];

/** It goes on before any handler makes something that needs cleaning up. */
export function addFinalizer(plan: Plan, present: Present): Action | undefined {
  const { input, turn } = plan;
  const isOn = present.situation ? isHeld(plan, present.version) : hasFinalizer(present.version.object, input.kind);
  if (isOn || present.phase !== 'live' || isOvertaken(plan) || !isFinalizerNeeded(plan, present)) return undefined;
  const stored = storedOf(turn)?.state.handlers;
  const wasWiped = present.situation
    ? input.kind.changes.some(({ id, finalizer }) => finalizer && own(stored, id))
    : isCleanupOwed(plan, present);
  if (input.mayBeStale) return readIfStale(plan);
  if (wasWiped && !mayRepair(plan)) return undefined;
  if (once(plan, 'addFinalizer')) return { type: 'addFinalizer', ours: finalizersOf(plan) };
  const problem = `its finalizer ${input.kind.marks.finalizer} does not stay on. Does a mutating webhook remove it?`;
  return input.isUndisturbed ? { ...resting, problem } : soon(plan);
}

/** After the state is stored: that is what keeps a completed delete handler from running again. */
export function removeFinalizer(plan: Plan, present: Present): Action | undefined {
  const finalizers = finalizersOf(plan);
  if (present.phase === 'gone' || isOvertaken(plan) || !hasFinalizer(present.version.object, { finalizers }))
    return undefined;
  if (isFinalizerNeeded(plan, present)) return undefined;
  const removal = (): Action =>
    once(plan, 'removeFinalizer') ? { type: 'removeFinalizer', ours: finalizers } : soon(plan);
  return readIfStale(plan) ?? removal();
}
