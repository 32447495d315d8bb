import type { JsonObject } from '../../../runtime/diff/json.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';
import type { Schema } from '../model.js';
import { readExpression } from './cel.js';
import { declaredField } from './field-path.js';
import { oneOf, type Problems, refusal } from './problem.js';

const REASONS = ['FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate'];
const hasLineBreak = (text: string): boolean => /[\r\n]/.test(text.trim());

/** Checks a schema's own CEL rules. `hasOldValue` is false inside a list whose items have no keys. */
export function* checkRules(schema: Schema, location: Location, hasOldValue: boolean): Problems {
  for (const [index, entry] of (schema['x-kubernetes-validations'] ?? []).entries()) {
    const at = (key: string): Location => [...location, 'x-kubernetes-validations', index, key];
    const { messageExpression, fieldPath, reason, optionalOldSelf } = entry as JsonObject;
    const [rule, message] = [entry.rule, entry.message ?? ''];
    const read = (text: string) => readExpression(text, schema, optionalOldSelf === true);

    if (!schema.type && !schema['x-kubernetes-int-or-string'])
      yield refusal(at('rule'), 'needs its field to have a type');
    const { faults, kind, usesOldSelf } = read(rule);
    for (const fault of faults) yield refusal(at('rule'), fault);
    if (kind && kind !== 'boolean') yield refusal(at('rule'), 'must give true or false');
    if (usesOldSelf && !hasOldValue)
      yield refusal(at('rule'), 'uses oldSelf inside a list, which needs x-kubernetes-list-type: map for that');
    if (usesOldSelf === false && optionalOldSelf != null)
      yield refusal(at('optionalOldSelf'), 'is only for a rule that uses oldSelf');

    if (hasLineBreak(message) || (message && !message.trim())) yield refusal(at('message'), 'must be one line of text');
    if (hasLineBreak(rule) && !message) yield refusal(at('rule'), 'has several lines, and so needs a message');
    if (typeof messageExpression === 'string' && messageExpression) {
      const { faults, kind } = read(messageExpression);
      for (const fault of faults) yield refusal(at('messageExpression'), fault);
      if (kind && kind !== 'string') yield refusal(at('messageExpression'), 'must give a string');
    }
    yield* oneOf(at('reason'), reason, REASONS);
    if (typeof fieldPath === 'string' && fieldPath) {
      const field = /^\w/.test(fieldPath) ? 'must start with a dot' : declaredField(fieldPath, schema);
      if (typeof field === 'string') yield refusal(at('fieldPath'), field);
    }
  }
}
