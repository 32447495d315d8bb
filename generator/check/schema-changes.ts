// What changes between two schemas of the same objects. Descriptions, examples and all that only loosens are left out.
import { equal, isObject, own } from '../../runtime/diff/json.js';
import { itemsOf, json, requiredOf, type Schema } from '../../runtime/schema/schema.js';
import { STANDARD_FIELDS } from '../emit/kind.js';
import { listed } from './finding.js';

export interface SchemaChange {
  readonly type:
    | 'field-removed'
    | 'type-changed'
    | 'field-required'
    | 'list-key-changed'
    | 'limit-tightened'
    | 'default-changed';
  /** As in `spec.ports[].name`, with `*` for the keys of a map. */
  readonly path: string;
  /** Completes a sentence that starts with the path. */
  readonly detail: string;
}

const ANYTHING: Schema = { 'x-kubernetes-preserve-unknown-fields': true };
const MAXIMA = ['maximum', 'maxLength', 'maxItems', 'maxProperties'] as const;
const MINIMA = ['minimum', 'minLength', 'minItems', 'minProperties'] as const;

export const typeOf = (schema: Schema): string =>
  schema['x-kubernetes-int-or-string'] ? 'int-or-string' : (schema.type ?? 'any');

/** The schema of the keys that an object does not name; undefined if the API server prunes them. */
function otherKeysOf(schema: Schema): Schema | undefined {
  if (isObject(schema.additionalProperties)) return schema.additionalProperties;
  return schema.additionalProperties || schema['x-kubernetes-preserve-unknown-fields'] ? ANYTHING : undefined;
}

export const pathTo = (path: string, key: string): string =>
  /^[\w$-]+$/.test(key) ? `${path}${path && '.'}${key}` : `${path}[${JSON.stringify(key)}]`;

export function* schemaChanges(before: Schema, after: Schema, path = ''): Generator<SchemaChange> {
  if (before === after) return;
  const change = (type: SchemaChange['type'], detail: string): SchemaChange => ({ type, path: path || '.', detail });
  if (path && typeOf(before) !== typeOf(after))
    return yield change('type-changed', `changes its type from ${typeOf(before)} to ${typeOf(after)}`);

  const limits = [...tighterLimits(before, after)];
  if (limits.length > 0) yield change('limit-tightened', `is stricter: ${limits.join('; ')}`);
  if (!equal(plain(before.default), plain(after.default)))
    yield change('default-changed', `changes its default from ${shown(before.default)} to ${shown(after.default)}`);
  if (mergingOf(before) !== mergingOf(after))
    yield change('list-key-changed', `changes from ${mergingOf(before)} to ${mergingOf(after)}`);

  if (before.items && after.items) yield* schemaChanges(itemsOf(before), itemsOf(after), `${path}[]`);
  else yield* fieldChanges(before, after, path);
}

function* fieldChanges(before: Schema, after: Schema, path: string): Generator<SchemaChange> {
  // The API server keeps these whether or not a resource's schema names them.
  const isImplied = (schema: Schema, key: string): boolean =>
    (!path || Boolean(schema['x-kubernetes-embedded-resource'])) && STANDARD_FIELDS.includes(key);
  const fieldOf = (schema: Schema, key: string): Schema | undefined =>
    own(schema.properties, key) ??
    (isImplied(schema, key) ? { type: key === 'metadata' ? 'object' : 'string' } : otherKeysOf(schema));

  const implied = STANDARD_FIELDS.filter((key) => isImplied(before, key));
  for (const key of new Set([...Object.keys({ ...before.properties, ...after.properties }), ...implied])) {
    const [old, next, at] = [fieldOf(before, key), fieldOf(after, key), pathTo(path, key)];
    if (next && isImplied(after, key) && key === 'metadata' && old) yield* metadataChanges(old, next, at);
    else yield* valueChanges(old, next, at);
  }
  yield* valueChanges(otherKeysOf(before), otherKeysOf(after), `${path}${path && '.'}*`);

  // A default is filled in whenever an object is read.
  const neededIn = (schema: Schema): string[] =>
    requiredOf(schema).filter((key) => !isImplied(schema, key) && own(schema.properties, key)?.default === undefined);
  const wasNeeded = neededIn(before);
  for (const key of new Set(neededIn(after)))
    if (!wasNeeded.includes(key)) yield { type: 'field-required', path: pathTo(path, key), detail: 'becomes required' };
}

/** Nothing in metadata is pruned, so its schema can only restrict. */
const metadataChanges = (before: Schema, after: Schema, path: string): Generator<SchemaChange> =>
  schemaChanges({ ...before, ...ANYTHING }, { ...after, ...ANYTHING }, path);

function* valueChanges(before: Schema | undefined, after: Schema | undefined, path: string): Generator<SchemaChange> {
  if (after === ANYTHING) return;
  if (before === ANYTHING && after) {
    if (typeOf(after) === 'object' && !otherKeysOf(after))
      yield { type: 'field-removed', path: `${path}.*`, detail: 'is no longer kept' };
    else if (typeOf(after) !== 'any')
      yield { type: 'limit-tightened', path, detail: `took any value, and now has a schema of type ${typeOf(after)}` };
  } else if (before && after) yield* schemaChanges(before, after, path);
  else if (before)
    yield { type: 'field-removed', path, detail: path.endsWith('*') ? 'is no longer kept' : 'is removed' };
  else if (after?.default !== undefined)
    yield { type: 'default-changed', path, detail: `is new, with the default ${shown(after.default)}` };
}

/** A cluster's answer has no bigints. */
const plain = (value: unknown): unknown => (value === undefined ? value : JSON.parse(json(value)));
const shown = (value: unknown): string => (value === undefined ? 'none' : json(value));

/** How server-side apply tells the parts of a list or an object apart. */
function mergingOf(schema: Schema): string {
  if (schema.type !== 'array') return schema['x-kubernetes-map-type'] === 'atomic' ? 'an atomic map' : 'a granular map';
  const type = schema['x-kubernetes-list-type'];
  if (type === 'map') return `a list keyed by ${schema['x-kubernetes-list-map-keys']?.toSorted().join(' and ')}`;
  return type === 'set' ? 'a set' : 'an atomic list';
}

function* tighterLimits(before: Schema, after: Schema): Generator<string> {
  const moved = (keyword: keyof Schema): string => `${keyword} ${shown(after[keyword])}, was ${shown(before[keyword])}`;
  for (const keyword of MAXIMA)
    if (Number(after[keyword] ?? Infinity) < Number(before[keyword] ?? Infinity)) yield moved(keyword);
  for (const keyword of MINIMA) {
    const least = keyword === 'minimum' ? -Infinity : 0;
    if (Number(after[keyword] ?? least) > Number(before[keyword] ?? least)) yield moved(keyword);
  }
  for (const [flag, limit] of [
    ['exclusiveMaximum', 'maximum'],
    ['exclusiveMinimum', 'minimum'],
  ] as const)
    if (after[flag] && !before[flag] && Number(after[limit]) === Number(before[limit])) yield moved(flag);
  if (after.multipleOf && !Number.isInteger(Number(before.multipleOf) / Number(after.multipleOf)))
    yield moved('multipleOf');
  if (after.pattern && after.pattern !== before.pattern) yield moved('pattern');
  const isWider = after.format === 'int64' || after.format === 'double';
  if (after.format && after.format !== before.format && !isWider) yield moved('format');
  if (before.nullable && !after.nullable) yield 'null is no longer kept';
  if (after['x-kubernetes-embedded-resource'] && !before['x-kubernetes-embedded-resource'])
    yield 'it must have an apiVersion and a kind';

  if (after.enum && !before.enum) yield `only ${listed(after.enum.map(shown))}`;
  const dropped =
    after.enum && before.enum?.filter((value) => !after.enum?.some((it) => equal(plain(it), plain(value))));
  if (dropped?.length) yield `no longer ${listed(dropped.map(shown))}`;

  const rulesOf = (schema: Schema): string[] =>
    (schema['x-kubernetes-validations'] ?? []).map(({ rule }) => rule.replace(/\s+/g, ' ').trim());
  for (const rule of rulesOf(after)) if (!rulesOf(before).includes(rule)) yield `the new rule ${rule}`;
  for (const keyword of ['allOf', 'anyOf', 'oneOf', 'not'] as const)
    if (after[keyword] && !equal(plain(after[keyword]), plain(before[keyword]))) yield `another ${keyword}`;
}
