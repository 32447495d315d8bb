import type { Outcome } from '../plan/types.js';
import type { Condition } from './conditions.js';

/** What they say from the start of a deletion, unless a delete handler waits or has failed. */
export const deletingConditions = (types: readonly string[], reason: string, generation?: number): Condition[] =>
  types
    .flatMap((type) => keptConditions(type, { type: 'waiting', reason }, generation, () => undefined, 0))
    .map((condition) => ({ ...condition, reason: 'Deleting' }));

type Shown = Exclude<Outcome, { type: 'waiting' }> | { readonly type: 'waiting'; readonly reason: string };

function verdictOn(outcome: Exclude<Shown, { type: 'unfinished' }>): Pick<Condition, 'status' | 'reason' | 'message'> {
  if (outcome.type === 'failure') return { status: 'False', reason: 'Failed', message: outcome.error };
  if (outcome.type === 'waiting') return { status: 'False', reason: 'Waiting', message: outcome.reason };
  return { status: 'True', reason: 'Reconciled', message: 'Reconciled' };
}

/**
 * What the option `condition` makes of a run's outcome. `own` gives what the handler has set itself. `refusals` counts
 * how often the server has refused the run's edits: the first time may be for the handler's, the second for `Stalled`.
 */
export function keptConditions(
  type: string,
  outcome: Shown,
  observedGeneration: number | undefined,
  own: (type: string) => Condition | undefined,
  refusals: number,
): Condition[] {
  if (outcome.type === 'unfinished' || refusals > 2) return [];
  const verdict = { type, ...verdictOn(outcome), observedGeneration };
  const its = own(type);
  const isFailure = outcome.type === 'failure';
  const kept = !isFailure && its && (its.status !== 'True' || verdict.status === 'True') ? its : verdict;
  // Tools take an object for ready once its generation is observed, unless this very condition says otherwise.
  if (type !== 'Ready') return [kept];
  const ready = { ...kept, datesStatus: true };
  const hasGivenUp = isFailure && outcome.retryAt === undefined;
  if (refusals === 2 || (!hasGivenUp && own('Stalled'))) return [ready];
  return [ready, { ...verdict, type: 'Stalled', status: 'True', isAbsent: !hasGivenUp }];
}
