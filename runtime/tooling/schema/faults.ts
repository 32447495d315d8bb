import { Environment } from '@marcbachmann/cel-js';
import { equal, isObject, type JsonObject, own } from '../../diff/json.js';
import { hasType, type Schema } from './schema.js';
import { FORMATS, toRegExp } from './strings.js';

const cel = new Environment({
  unlistedVariablesAreDyn: true,
  homogeneousAggregateLiterals: false,
  enableOptionalTypes: true,
});
const programs = new Map<string, (variables: object) => unknown>();

const count = (...faults: unknown[]): number => faults.reduce<number>((sum, fault) => sum + Number(fault ?? 0), 0);
const outside = (size: number, min?: number | bigint, max?: number | bigint) =>
  size < (min ?? size) || size > (max ?? size);

/** How many of its schema's demands a value fails, as far as that can be told without an API server. */
export function faultsOf(value: unknown, schema: Schema): number {
  if (value === null && schema.nullable) return 0;
  if (!hasType(value, schema)) return 1;
  const passing = (branches: Schema[]) => branches.filter((branch) => faultsOf(value, branch) === 0).length;
  return count(
    schema.enum && !schema.enum.some((item) => equal(item, value)),
    ...(schema.allOf ?? []).map((branch) => faultsOf(value, branch)),
    schema.anyOf && passing(schema.anyOf) === 0,
    schema.oneOf && passing(schema.oneOf) !== 1,
    schema.not && passing([schema.not]) === 1,
    ...(schema['x-kubernetes-validations'] ?? []).map(({ rule }) => breaks(rule, value, schema)),
    ownFaultsOf(value, schema),
  );
}

function ownFaultsOf(value: unknown, schema: Schema): number {
  if (typeof value === 'string') {
    return count(
      outside([...value].length, schema.minLength, schema.maxLength),
      toRegExp(schema.pattern)?.test(value) === false,
      own(FORMATS, schema.format ?? '')?.includes(value) === false && value !== schema.default && !schema.enum,
    );
  }
  if (typeof value === 'number') {
    return count(
      outside(value, schema.minimum, schema.maximum),
      schema.exclusiveMinimum && value === schema.minimum,
      schema.exclusiveMaximum && value === schema.maximum,
      schema.multipleOf && !Number.isInteger(value / Number(schema.multipleOf)),
    );
  }
  if (Array.isArray(value)) {
    const items = value.map((item) => faultsOf(item, schema.items ?? {}));
    return count(outside(value.length, schema.minItems, schema.maxItems), ...items);
  }
  if (!isObject(value)) return 0;
  const full = withDefaults(value, schema);
  return count(
    outside(Object.keys(full).length, schema.minProperties, schema.maxProperties),
    ...(schema.required ?? []).map((key) => !Object.hasOwn(full, key)),
    ...Object.entries(value).map(([key, item]) => faultsOf(item, fieldOf(schema, key))),
  );
}

export const fieldOf = (schema: Schema, key: string): Schema =>
  own(schema.properties, key) ?? (isObject(schema.additionalProperties) ? schema.additionalProperties : {});

/** With the defaults of its own fields, and not of those below. */
export function withDefaults(value: JsonObject, schema: Schema): JsonObject {
  const defaults = Object.entries(schema.properties ?? {}).map(([key, field]) => [key, field.default]);
  return { ...Object.fromEntries(defaults.filter(([, item]) => item !== undefined)), ...value };
}

/** A rule that needs the old object, or a function that only Kubernetes has, is taken to hold. */
export function breaks(rule: string, value: unknown, schema: Schema): boolean {
  if (rule.includes('oldSelf')) return false;
  try {
    const program = programs.get(rule) ?? cel.parse(rule);
    programs.set(rule, program);
    return program({ self: toCel(value, schema) }) === false;
  } catch (error) {
    return (error as { code?: string }).code === 'no_such_key';
  }
}

function toCel(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => toCel(item, schema.items ?? {}));
  if (!isObject(value)) return Number.isInteger(value) && schema.type !== 'number' ? BigInt(value as number) : value;
  return new Map(
    Object.entries(withDefaults(value, schema)).flatMap(([key, item]) => {
      const converted = toCel(item, fieldOf(schema, key));
      // Rules spell a field that is a CEL keyword as `__namespace__`.
      const names = key === 'namespace' && schema.properties ? [key, `__${key}__`] : [key];
      return names.map((name) => [name, converted] as const);
    }),
  );
}
