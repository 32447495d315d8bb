// The API server's demands on a schema: https://kubernetes.io/docs/tasks/extend-kubernetes/custom-resources/custom-resource-definitions/#specifying-a-structural-schema
import { equal, isObject, type JsonObject, own } from '../../../runtime/diff/json.js';
import { keptAs, STANDARD_FIELDS } from '../../../runtime/tooling/schema/prune.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';
import type { Schema } from '../model.js';
import { checkDefault } from './defaults.js';
import { checkMerging } from './lists.js';
import { compilePattern } from './pattern.js';
import { fieldsAre, type Problems, refusal, warning } from './problem.js';
import { checkRules } from './rules.js';

const EMBEDDED = 'x-kubernetes-embedded-resource';
const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';
const INT_OR_STRING = 'x-kubernetes-int-or-string';
const NOT_IN_BRANCHES = /^(type|additionalProperties|default|title|description|nullable|x-kubernetes-.*)$/;
const NOT_BESIDE_STATUS =
  /^(allOf|anyOf|oneOf|not|enum|default|m(in|ax)Properties|x-kubernetes-(map-type|embedded-resource))$/;
const EITHER = [{ type: 'integer' }, { type: 'string' }];

/** What follows for a schema from those around it. */
interface Surroundings {
  readonly isRoot?: boolean;
  readonly hasOldValue: boolean;
  /** The server holds a default to its schema, except under `additionalProperties` and in an object's metadata. */
  readonly defaults: 'checked' | 'unchecked' | 'forbidden';
}

/** The keywords that say something: the server cannot tell `false`, `''` and `[]` from none. */
const keywordsOf = (schema: Schema): string[] =>
  Object.entries(schema)
    .filter(([key, value]) => key === 'default' || ![false, '', [], {}].some((empty) => equal(value, empty)))
    .map(([key]) => key);

export function* checkRoot(root: Schema, at: Location, hasStatus: boolean): Problems {
  for (const keyword of keywordsOf(root)) {
    if (keyword === 'nullable' || keyword === 'additionalProperties')
      yield refusal([...at, keyword], 'is not allowed at the top of a schema');
    else if (hasStatus && NOT_BESIDE_STATUS.test(keyword))
      yield refusal([...at, keyword], 'is not allowed at the top of a schema that has the status subresource');
  }
  const { metadata = {} } = root.properties ?? {};
  const others = Object.keys(metadata.properties ?? {}).filter((key) => key !== 'name' && key !== 'generateName');
  const keywords = keywordsOf(metadata).filter((key) => !/^(type|properties|default|example|externalDocs)$/.test(key));
  for (const steps of [...keywords.map((key) => [key]), ...others.map((key) => ['properties', key])])
    yield refusal(
      [...at, 'properties', 'metadata', ...steps],
      'is not allowed: of metadata, a CRD may only restrict name and generateName',
    );
  yield* checkDeclared(root, root, at);
  yield* check(root, at, { isRoot: true, hasOldValue: true, defaults: 'checked' });
}

function* check(schema: Schema, at: Location, { isRoot, hasOldValue, defaults }: Surroundings): Problems {
  const { properties = {}, additionalProperties: others, items } = schema;
  const isResource = isRoot || schema[EMBEDDED];
  const seen = isResource ? { ...schema, [EMBEDDED]: true } : schema;
  yield* checkValidations(schema, at, false);
  yield* checkMerging(schema, at);
  yield* checkExtensions(schema, at);
  yield* checkRules(seen, at, hasOldValue);
  if (schema.default !== undefined && defaults === 'checked')
    yield* checkDefault(schema.default, seen, [...at, 'default']);
  if (schema.default !== undefined && defaults === 'forbidden')
    yield refusal([...at, 'default'], 'is not allowed in apiVersion, kind or metadata');
  for (const [index, key] of (schema.required ?? []).entries())
    if (!keptAs(seen, key))
      yield warning(
        [...at, 'required', index],
        `names ${key}, which is no field, so no value is valid: ${fieldsAre(Object.keys(properties))}`,
      );

  const unchecked = defaults === 'forbidden' ? defaults : 'unchecked';
  for (const [key, field] of Object.entries(properties)) {
    const isStandard = isResource && STANDARD_FIELDS.includes(key);
    const type = key === 'metadata' ? 'object' : 'string';
    if (isStandard && field.type !== type) yield refusal([...at, 'properties', key], `must have type: ${type}`);
    const inside = !isStandard ? defaults : isRoot ? 'forbidden' : unchecked;
    yield* check(field, [...at, 'properties', key], { hasOldValue, defaults: inside });
  }
  if (isObject(others))
    yield* check(others as Schema, [...at, 'additionalProperties'], { hasOldValue, defaults: unchecked });
  if (items)
    yield* check(items, [...at, 'items'], {
      hasOldValue: hasOldValue && schema['x-kubernetes-list-type'] === 'map',
      defaults,
    });
}

function* checkExtensions(schema: Schema, at: Location): Problems {
  const hasFields = Object.keys(schema.properties ?? {}).length > 0;
  if (hasFields && (schema.additionalProperties ?? true) !== true)
    yield refusal(
      [...at, 'additionalProperties'],
      'is not allowed beside properties. The server drops unknown fields without it',
    );
  if (schema[KEEPS_UNKNOWN] === false) yield refusal([...at, KEEPS_UNKNOWN], 'must be true or left out');
  for (const keyword of [KEEPS_UNKNOWN, EMBEDDED] as const)
    if (schema[INT_OR_STRING] && schema[keyword])
      yield refusal([...at, keyword], `is not allowed beside ${INT_OR_STRING}`);
  if (!schema[EMBEDDED]) return;
  if (schema.type !== 'object') yield refusal([...at, EMBEDDED], 'is only for type: object');
  if (!hasFields && !schema[KEEPS_UNKNOWN])
    yield refusal([...at, EMBEDDED], `needs properties, or ${KEEPS_UNKNOWN}: true`);
  if (schema.additionalProperties !== undefined)
    yield refusal([...at, 'additionalProperties'], `is not allowed beside ${EMBEDDED}`);
}

function* branchesOf(schema: Schema, at: Location): Iterable<[Schema, Location]> {
  if (schema.not) yield [schema.not, [...at, 'not']];
  for (const keyword of ['allOf', 'anyOf', 'oneOf'] as const)
    for (const [index, branch] of schema[keyword]?.entries() ?? []) yield [branch, [...at, keyword, index]];
}

/** Checks the keywords that only validate. A branch, as of `oneOf`, may have no others. */
function* checkValidations(schema: Schema, at: Location, isBranch: boolean): Problems {
  const pattern = schema.pattern && compilePattern(schema.pattern);
  if (pattern && typeof pattern === 'string')
    yield refusal([...at, 'pattern'], `is not RE2, which has no lookaround and no backreference: ${pattern}`);
  if ((schema as JsonObject).uniqueItems)
    yield refusal([...at, 'uniqueItems'], 'is not allowed in a CRD: use x-kubernetes-list-type: set');
  if (isBranch) {
    for (const keyword of keywordsOf(schema).filter((keyword) => NOT_IN_BRANCHES.test(keyword)))
      yield refusal([...at, keyword], 'is not allowed under allOf, anyOf, oneOf or not: say it outside them');
    for (const [key, field] of Object.entries(schema.properties ?? {}))
      yield* checkValidations(field, [...at, 'properties', key], true);
    if (schema.items) yield* checkValidations(schema.items, [...at, 'items'], true);
  }
  // Two ways to spell out int-or-string are the only branches that may have a type.
  const withoutEither = (it: Schema): Schema => (!isBranch && equal(it.anyOf, EITHER) ? { ...it, anyOf: [] } : it);
  const allOf = (schema.allOf ?? []).map((branch, index) => (index === 0 ? withoutEither(branch) : branch));
  for (const [branch, place] of branchesOf({ ...withoutEither(schema), allOf }, at))
    yield* checkValidations(branch, place, true);
}

/** The fields that the branches at the top of a schema name must be declared outside them too. */
function* checkDeclared(schema: Schema, declared: Schema, at: Location): Problems {
  for (const [branch, place] of branchesOf(schema, at)) yield* checkDeclared(branch, declared, place);
  if (schema === declared || isObject(declared.additionalProperties)) return;
  for (const [key, field] of Object.entries(schema.properties ?? {})) {
    const place = [...at, 'properties', key];
    const known = own(declared.properties, key);
    if (known) yield* checkDeclared(field, known, place);
    else yield refusal(place, 'must be declared outside allOf, anyOf, oneOf and not as well');
  }
}
