import { isObject, own } from '../../diff/json.js';
import { itemsOf, type Schema } from './schema.js';

export const STANDARD_FIELDS: readonly string[] = ['apiVersion', 'kind', 'metadata'];

/** What stands under a key that `x-kubernetes-preserve-unknown-fields` keeps. */
export const ANYTHING: Schema = { 'x-kubernetes-preserve-unknown-fields': true };
/** What stands under a key that `additionalProperties: true` keeps: any value, but nothing in an object. */
export const NO_FIELDS: Schema = {};

export const STRING: Schema = { type: 'string' };
const each = (keys: string, schema: Schema): [string, Schema][] => keys.split(' ').map((key) => [key, schema]);

/** All that a resource keeps in its metadata, whatever its schema says. */
export const METADATA: Schema = {
  type: 'object',
  properties: Object.fromEntries([
    ...each('name generateName namespace selfLink uid resourceVersion creationTimestamp deletionTimestamp', STRING),
    ...each('generation deletionGracePeriodSeconds', { type: 'integer' }),
    ...each('labels annotations', { type: 'object', additionalProperties: STRING }),
    ...each('finalizers', { type: 'array', items: STRING }),
    ...each('ownerReferences managedFields', { type: 'array', items: { type: 'object', ...ANYTHING } }),
  ]),
};

/** The schema of the keys that an object does not name; undefined if the API server drops them. */
export function otherKeysOf(schema: Schema): Schema | undefined {
  const { additionalProperties } = schema;
  if (additionalProperties !== undefined) return isObject(additionalProperties) ? additionalProperties : NO_FIELDS;
  return schema['x-kubernetes-preserve-unknown-fields'] ? ANYTHING : undefined;
}

/** The schema by which the value of a key is pruned; undefined if the API server drops the key. */
export function keptAs(schema: Schema, key: string): Schema | undefined {
  if (schema['x-kubernetes-embedded-resource'] && STANDARD_FIELDS.includes(key))
    return key === 'metadata' ? METADATA : STRING;
  return own(schema.properties, key) ?? otherKeysOf(schema);
}

/** A value as the API server keeps it: without the fields that its schema has no room for. */
export function prune(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => prune(item, itemsOf(schema)));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) => {
      const field = keptAs(schema, key);
      return field ? [[key, prune(item, field)]] : [];
    }),
  );
}
