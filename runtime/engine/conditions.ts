import { UserError } from '../common/errors.js';
import { equal, isObject, type JsonObject } from '../diff/json.js';
import type { ConditionInput } from '../handlers/context.js';

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration: number | undefined;
}

export function conditionOf(
  { type, status, reason, message = '' }: ConditionInput,
  observedGeneration: number | undefined,
): Condition {
  const word = typeof status === 'boolean' ? (status ? 'True' : 'False') : status;
  if (!type || !reason || !['True', 'False', 'Unknown'].includes(word)) {
    throw new UserError("setCondition needs a type, a reason, and a status of true, false or 'Unknown'");
  }
  return { type, status: word, reason, message, observedGeneration };
}

/** The list with these conditions set. `undeclared` are the fields that the kind's schema has no room for. */
export function withConditions(
  list: unknown,
  conditions: Iterable<Condition>,
  undeclared: ReadonlySet<string>,
  now: Date,
): JsonObject[] {
  const result = Array.isArray(list) ? list.filter(isObject) : [];
  for (const condition of conditions) {
    const position = result.findIndex(({ type }) => type === condition.type);
    const before = result[position];
    const isSameStatus = before?.status === condition.status;
    const next: JsonObject = {
      ...before,
      ...condition,
      lastTransitionTime: (isSameStatus && before.lastTransitionTime) || now.toISOString().replace(/\.\d+Z$/, 'Z'),
    };
    for (const field of undeclared) delete next[field];
    // What the server left out last time, it would leave out again.
    const isKept = (field: string): boolean =>
      equal(next[field], before?.[field]) || (before?.[field] === undefined && (field !== 'message' || !next.message));
    if (before && isSameStatus && Object.keys(next).every(isKept)) continue;
    result[position < 0 ? result.length : position] = next;
  }
  return result;
}
