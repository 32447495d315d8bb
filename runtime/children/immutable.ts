// The server has no one way to say that a field cannot be changed. Any other refusal is no cause to delete a child.
import { covers } from '../diff/covers.js';
import { isObject, own } from '../diff/json.js';
import { valueAt } from '../diff/path.js';
import { type ApiErrorCause, hasCode } from '../kube/api-error.js';
import type { KubeObject } from '../kube/object.js';
import type { Input } from './child.js';

const IMMUTABLE =
  /\b(is|are) immutable|updates to .* are forbidden|may not (change|be changed)|can ?not (change|be changed)\b/i;

// The value that it quotes is the user's text.
const isImmutable = ({ field, message }: ApiErrorCause): boolean =>
  !field.startsWith('metadata') &&
  (message.endsWith(': field is immutable') || IMMUTABLE.test(message.replace(/"(?:[^"\\]|\\.)*"/g, '')));

/** The fields that the server will not let an apply change, if that is why it has refused one. */
export function immutableFields(error: unknown, live: KubeObject, { spec }: Input): string[] {
  const fields = (hasCode(error, 422) ? error.causes : []).filter(isImmutable).flatMap(({ field, message }) => {
    if (field !== 'spec' || !isObject(spec)) return field;
    // Of a StatefulSet it names only the fields that may change.
    const differing = Object.keys(spec).filter(
      (name) => !message.includes(`'${name}'`) && !covers(valueAt(live, ['spec', name]), own(spec, name)),
    );
    return differing.length > 0 ? differing.map((name) => `spec.${name}`) : field;
  });
  return [...new Set(fields)];
}

/** What the server objects to. It quotes the whole of an immutable field, and a Pod template would fill a screen. */
export const objections = (causes: readonly ApiErrorCause[]): string =>
  causes
    .map(({ field, message }) => `${field}: ${message.replace(/^Invalid value: .{80,}: (?=field is immutable$)/s, '')}`)
    .join('; ');
