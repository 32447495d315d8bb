import { isObject, own } from '../../runtime/diff/json.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import { LIMITS } from './limits.js';
import { hasType, type Schema } from './model.js';

/** Where the problems of a CRD go. */
export interface Problems {
  refuse(location: Location, message: string): never;
  warn(location: Location, message: string): void;
}

type Rule = readonly [expected: string, test: (value: unknown) => boolean];

const TYPES = ['string', 'integer', 'number', 'boolean', 'array', 'object'];
const isString = (value: unknown) => typeof value === 'string';
const listOf = (test: (item: unknown) => boolean) => (value: unknown) => Array.isArray(value) && value.every(test);
const each = (rule: Rule, keywords: string) =>
  Object.fromEntries(keywords.split(' ').map((keyword) => [keyword, rule]));

const KEYWORDS: Record<string, Rule> = {
  type: [`one of ${TYPES.join(', ')}`, (value) => TYPES.includes(value as string)],
  enum: ['a list', Array.isArray],
  additionalProperties: ['a schema, true or false', (value) => isObject(value) || typeof value === 'boolean'],
  'x-kubernetes-validations': [
    'a list of rules',
    listOf((item) => isObject(item) && isString(item.rule) && isString(item.message ?? '')),
  ],
  ...each(['a map', isObject], 'properties items not externalDocs'),
  ...each(['a list', Array.isArray], 'allOf anyOf oneOf'),
  ...each(
    ['a list of strings (quote a name such as on, y or 1)', listOf(isString)],
    'required x-kubernetes-list-map-keys',
  ),
  ...each(['a string', isString], 'description title format pattern x-kubernetes-list-type x-kubernetes-map-type'),
  ...each(
    ['a number', (value) => Number.isFinite(value) || typeof value === 'bigint'],
    'minimum maximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties',
  ),
  ...each(
    ['true or false', (value) => typeof value === 'boolean'],
    'nullable uniqueItems exclusiveMinimum exclusiveMaximum x-kubernetes-int-or-string ' +
      'x-kubernetes-preserve-unknown-fields x-kubernetes-embedded-resource',
  ),
  ...each(['anything', () => true], 'default example'),
};
const UNSUPPORTED = ['$ref', 'definitions', 'dependencies', 'patternProperties', 'additionalItems'];

/** Checks the schemas of one CRD, so that all later steps can trust the type `Schema`. */
export class SchemaChecker {
  #nodes = 0;

  constructor(private readonly problems: Problems) {}

  check(schema: unknown, location: Location): Schema {
    this.#check(schema, [...location], 0, true);
    if ((schema as Schema).type !== 'object' && !(schema as Schema)['x-kubernetes-preserve-unknown-fields']) {
      this.problems.refuse(location, 'must have type: object');
    }
    return schema as Schema;
  }

  /** `at` is one array for the whole walk. A schema under `oneOf` and its like only validates, and needs no type. */
  #check(node: unknown, at: (string | number)[], depth: number, needsType: boolean): void {
    const problems: Problems = this.problems;
    if (depth > LIMITS.schemaDepth) problems.refuse(at, `is nested deeper than the limit of ${LIMITS.schemaDepth}`);
    if (++this.#nodes > LIMITS.schemaNodes)
      problems.refuse(at, `is past the limit of ${LIMITS.schemaNodes} fields in a CRD`);
    if (!isObject(node)) problems.refuse(at, 'must be a schema, such as { type: string }');
    for (const keyword in node) {
      const rule = own(KEYWORDS, keyword);
      if (node[keyword] === null) delete node[keyword];
      else if (UNSUPPORTED.includes(keyword)) {
        problems.refuse([...at, keyword], 'is not allowed in a CRD: write each schema out in its place');
      } else if (!rule) problems.warn([...at, keyword], 'is no keyword of a CRD schema, and kubectl will refuse it');
      else if (!rule[1](node[keyword])) problems.refuse([...at, keyword], `must be ${rule[0]}`);
    }

    const schema = node as Schema;
    const isUntyped = schema['x-kubernetes-int-or-string'] || schema['x-kubernetes-preserve-unknown-fields'];
    if (needsType && !schema.type && !isUntyped) {
      if ('ref' in node) problems.refuse([...at, 'ref'], 'must be spelt $ref');
      problems.refuse(at, 'needs a type, or x-kubernetes-preserve-unknown-fields: true to take any value');
    }
    if (needsType && schema.type === 'array' && !schema.items) problems.refuse(at, 'is an array, and needs items');
    const stray = schema.enum?.findIndex((value) => value !== null && !hasType(value, schema)) ?? -1;
    if (stray >= 0)
      problems.warn([...at, 'enum', stray], `is not of type ${schema.type}, so no object can have this value`);
    if (schema.default !== undefined && !hasType(schema.default, schema))
      problems.warn(
        [...at, 'default'],
        `is not of type ${schema.type ?? 'int-or-string'}, so the API server refuses this CRD`,
      );

    const visit = (child: unknown, typed: boolean, ...steps: (string | number)[]) => {
      at.push(...steps);
      this.#check(child, at, depth + 1, typed);
      at.length -= steps.length;
    };
    for (const key in schema.properties) visit(schema.properties[key], needsType, 'properties', key);
    if (schema.items) visit(schema.items, needsType, 'items');
    if (isObject(schema.additionalProperties)) visit(schema.additionalProperties, needsType, 'additionalProperties');
    if (schema.not) visit(schema.not, false, 'not');
    for (const keyword of ['allOf', 'anyOf', 'oneOf'] as const) {
      for (const [index, branch] of schema[keyword]?.entries() ?? []) visit(branch, false, keyword, index);
    }
  }
}
