import { UserError } from '../common/errors.js';
import { equal, isObject, type JsonObject } from '../diff/json.js';
import type { ConditionInput } from '../handlers/context.js';

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration: number | undefined;
  /** Its generation goes into `status.observedGeneration` too. */
  readonly datesStatus?: boolean;
  /** The list is to have no entry of this type. */
  readonly isAbsent?: boolean;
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

/** What a kind's schema has room for, as learnt from the server's refusals. */
export interface ConditionSchema {
  readonly undeclared: Set<string>;
  longestMessage: number;
}

/** Stands in `undeclared` for the field of the status itself. */
export const STATUS_GENERATION = 'status.observedGeneration';

export function learnSchema(schema: ConditionSchema, refusal: string): void {
  if (refusal.includes(`unknown field "${STATUS_GENERATION}"`)) schema.undeclared.add(STATUS_GENERATION);
  const unknown = /unknown field "status\.conditions\[\d+\]\.(observedGeneration|lastTransitionTime|reason|message)"/g;
  for (const [, field = ''] of refusal.matchAll(unknown)) schema.undeclared.add(field);
  const [, longest] = /status\.conditions\[\d+\]\.message: Too long: [a-z ]+(\d+)/.exec(refusal) ?? [];
  if (longest) schema.longestMessage = Number(longest);
}

/** Servers count bytes or characters, so it is cut to fit both. */
function cut(text: string, longest: number): string {
  if (Buffer.byteLength(text) <= longest) return text;
  const mark = '...'.slice(0, longest);
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(longest - mark.length)).read) + mark;
}

/** The list with these conditions set. */
export function withConditions(
  list: unknown,
  conditions: Iterable<Condition>,
  { undeclared, longestMessage }: ConditionSchema,
  now: Date,
): JsonObject[] {
  const result = Array.isArray(list) ? list.filter(isObject) : [];
  for (const { datesStatus, isAbsent, ...condition } of conditions) {
    const position = result.findIndex(({ type }) => type === condition.type);
    if (isAbsent && position >= 0) result.splice(position, 1);
    if (isAbsent) continue;
    const before = result[position];
    const isSameStatus = before?.status === condition.status;
    const next: JsonObject = {
      ...before,
      ...condition,
      message: cut(condition.message, longestMessage),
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
