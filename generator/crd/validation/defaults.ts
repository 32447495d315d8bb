import { isIPv4 } from 'node:net';
import { isObject } from '../../../runtime/diff/json.js';
import { breaks, faultsOf } from '../../../runtime/tooling/schema/faults.js';
import { keptAs, STANDARD_FIELDS } from '../../../runtime/tooling/schema/prune.js';
import { itemsOf, json } from '../../../runtime/tooling/schema/schema.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';
import { hasType, type Schema } from '../model.js';
import { compilePattern } from './pattern.js';
import { fieldsAre, type Problems, refusal } from './problem.js';

const LIMITS = [
  'minimum',
  'maximum',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'minProperties',
  'maxProperties',
] as const;

/** Each takes at least what the server does. The other formats are left to it. */
const FORMATS = new Map<unknown, (text: string) => boolean>([
  ['date', (text) => /^\d{4}-\d\d-\d\d$/.test(text)],
  ['date-time', (text) => /^\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d/i.test(text)],
  ['duration', (text) => /\d/.test(text)],
  ['email', (text) => text.includes('@')],
  ['ipv4', (text) => text.includes(':') || isIPv4(text.replace(/\b0+\B/g, ''))],
  ['uri', (text) => /^[/*]|:/.test(text)],
  ['uuid', (text) => /^[\da-f]{32}$/i.test(text.replaceAll('-', ''))],
]);

/** A rule made of these means the same to the CEL library here as to the server's. */
const PLAIN_RULE =
  /^(?:self|has|size|true|false|in|\.[a-z][a-z\d]*\b(?!\()|'[\w -]*'|\d+(?![\w.])|[\s()[\],<>=!&|])*$/i;

/** Where a default, or a part of one, fails its schema. The server fills no other default into it first. */
export function* checkDefault(value: unknown, schema: Schema, at: Location, isBranch = false): Problems {
  if (value === null && schema.nullable) return;
  if (schema.type && !hasType(value, schema)) return yield refusal(at, `must be of type ${schema.type}`);
  if (value === null) return;

  const { enum: values, exclusiveMinimum, exclusiveMaximum, multipleOf, pattern, format } = schema;
  // The server cuts off a fraction to compare it with an integer.
  const spellings = [value, typeof value === 'number' ? Math.trunc(value) : value].map(json);
  if (values?.length && !values.some((each) => (each && typeof each === 'object') || spellings.includes(json(each))))
    yield refusal(at, `is ${json(value)}, which is not in its enum: ${values.map(json).join(', ')}`);
  for (const limit of LIMITS) {
    const isExclusive = limit === 'minimum' ? exclusiveMinimum : limit === 'maximum' && exclusiveMaximum;
    const alone = { [limit]: schema[limit], exclusiveMinimum: isExclusive, exclusiveMaximum: isExclusive };
    if (schema[limit] !== undefined && faultsOf(value, alone as Schema) > 0)
      yield refusal(at, `breaks its ${isExclusive ? 'exclusive ' : ''}${limit} of ${schema[limit]}`);
  }
  if (Number.isInteger(value) && Number.isInteger(multipleOf) && Number(value) % Number(multipleOf) !== 0)
    yield refusal(at, `is no multiple of ${multipleOf}`);
  if (typeof value === 'string') {
    const compiled = compilePattern(pattern ?? '');
    if (typeof compiled === 'object' && !compiled.matcher(value).find())
      yield refusal(at, `does not match its pattern ${pattern}`);
    if (schema.type && FORMATS.get(format)?.(value) === false) yield refusal(at, `is not in the format ${format}`);
  }
  for (const { rule } of schema['x-kubernetes-validations'] ?? [])
    if (PLAIN_RULE.test(rule) && !hasFormat(schema) && breaks(rule, value, withoutDefaults(schema)))
      yield refusal(at, `fails the rule ${json(rule)}`);

  for (const branch of schema.allOf ?? []) yield* checkDefault(value, branch, at, true);
  for (const keyword of ['anyOf', 'oneOf'] as const)
    if (
      schema[keyword]?.length &&
      schema[keyword].every((branch) => [...checkDefault(value, branch, at, true)].length > 0)
    )
      yield refusal(at, `fits no branch of its ${keyword}`);

  if (Array.isArray(value))
    for (const [index, item] of value.entries()) yield* checkDefault(item, itemsOf(schema), [...at, index], isBranch);
  if (!isObject(value)) return;
  for (const key of [
    ...(schema.required ?? []),
    ...(schema['x-kubernetes-embedded-resource'] ? ['apiVersion', 'kind'] : []),
  ])
    if (!Object.hasOwn(value, key)) yield refusal(at, `lacks ${key}, which is required`);
  for (const [key, item] of Object.entries(value)) {
    if (schema['x-kubernetes-embedded-resource'] && STANDARD_FIELDS.includes(key)) continue;
    const field = keptAs(schema, key);
    if (field) yield* checkDefault(item, field, [...at, key], isBranch);
    else if (!isBranch) yield refusal([...at, key], `is no field: ${fieldsAre(Object.keys(schema.properties ?? {}))}`);
  }
}

/** CEL takes a string that has a format for a time or a duration. */
const hasFormat = (schema: Schema): boolean => json(schema).includes('"format":');

const withoutDefaults = (schema: Schema): Schema =>
  JSON.parse(json(schema), (_, node) =>
    isObject(node) && typeof node.type === 'string' ? { ...node, default: undefined } : node,
  );
