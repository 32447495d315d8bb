import { clone, isObject, type JsonObject, own, put } from '../../diff/json.js';
import { faultsOf, fieldOf, withDefaults } from './faults.js';
import { ANYTHING, STRING } from './prune.js';
import { itemsOf, requiredOf, type Schema } from './schema.js';
import { take, valuesFor } from './values.js';

const ATTEMPTS = 6;
/** What code that moves values about tends to get wrong. */
const EDGES = ['', 'a b,c:d/é', 0, -1, 0.5, 2 ** 31 - 1, false];
const UNKNOWN_VALUES = ['text', 0, false, [1, 'a'], { nested: { deep: true } }];

/** Whether an object as read is sure to have the field. */
const isPresent = (schema: Schema, key: string): boolean =>
  requiredOf(schema).includes(key) ||
  own(schema.properties, key)?.default !== undefined ||
  Boolean(schema['x-kubernetes-embedded-resource'] && (key === 'apiVersion' || key === 'kind'));

/** Random values that meet their schemas, with defaults filled in. The same seed gives the same values. */
export class RandomValues {
  readonly #known = new WeakMap<Schema, unknown[]>();
  #state: number;

  constructor(seed: number) {
    this.#state = (Math.abs(Math.trunc(seed)) % 2147483646) + 1;
  }

  /** `fullness` is the chance of each optional field. Undefined if no valid value was found. */
  next(schema: Schema, fullness: number, key = ''): unknown {
    if (schema.nullable && !schema.enum && this.#chance(0.1)) return null;
    if (schema.enum || (schema.type !== 'object' && schema.type !== 'array')) return this.#pickKnown(schema, key);
    if (this.#known.get(schema)?.length === 0) return undefined;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      // Rules mostly forbid fields in combination.
      const chance = fullness / (1 + attempt);
      const value = schema.type === 'array' ? this.#list(schema, chance, key) : this.#object(schema, chance);
      if (faultsOf(value, schema) === 0) return value;
    }
    return this.#pickKnown(schema, key);
  }

  #list(schema: Schema, fullness: number, key: string): unknown[] {
    const length = Math.max(Number(schema.minItems ?? 0), this.#chance(fullness) ? this.#pick([1, 1, 2]) : 0);
    const items = Array.from({ length }, () => this.next(itemsOf(schema), fullness, key));
    const keys = schema['x-kubernetes-list-map-keys'];
    const identify = (item: unknown) => JSON.stringify(keys?.map((key) => (item as JsonObject | null)?.[key]) ?? item);
    return [...new Map(items.filter((item) => item !== undefined).map((item) => [identify(item), item])).values()];
  }

  #object(schema: Schema, fullness: number): JsonObject {
    const { properties, additionalProperties } = schema;
    const object: JsonObject = {};
    const isEmbedded = schema['x-kubernetes-embedded-resource'];
    const standard: Record<string, Schema> = isEmbedded ? { apiVersion: STRING, kind: STRING } : {};
    const isOpen = additionalProperties ?? schema['x-kubernetes-preserve-unknown-fields'];
    const other = isObject(additionalProperties) ? additionalProperties : additionalProperties ? STRING : ANYTHING;
    const fields = { ...(isOpen ? { key1: other, key2: other } : {}), ...standard, ...properties };
    for (const [key, field] of Object.entries(fields)) {
      const value = isPresent(schema, key) || this.#chance(fullness) ? this.next(field, fullness, key) : undefined;
      if (value !== undefined) put<unknown>(object, key, value);
    }
    return object;
  }

  #pickKnown(schema: Schema, key: string): unknown {
    let known = this.#known.get(schema);
    if (!known) {
      const isUntyped = !schema.type && !schema['x-kubernetes-int-or-string'];
      const candidates = [...take(valuesFor(schema, key), 8), ...(isUntyped ? UNKNOWN_VALUES : EDGES)];
      known = candidates.filter((value) => value !== undefined && faultsOf(value, schema) === 0);
      this.#known.set(schema, known);
    }
    return withAllDefaults(clone(this.#pick(known)), schema);
  }

  #pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.#fraction() * items.length)] as T;
  }

  #chance(probability: number): boolean {
    return this.#fraction() < probability;
  }

  #fraction(): number {
    this.#state = (this.#state * 48271) % 2147483647;
    return this.#state / 2147483647;
  }
}

function withAllDefaults(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => withAllDefaults(item, itemsOf(schema)));
  if (!isObject(value)) return value;
  const entries = Object.entries(withDefaults(value, schema));
  return Object.fromEntries(entries.map(([key, item]) => [key, withAllDefaults(item, fieldOf(schema, key))]));
}

/** Takes every field and item out of a value without which it is still valid and still `fails`. */
export async function shrink(root: unknown, rootSchema: Schema, fails: () => Promise<boolean>): Promise<void> {
  const mayGo = async (): Promise<boolean> => faultsOf(root, rootSchema) === 0 && (await fails());
  async function visit(value: unknown, schema: Schema): Promise<void> {
    if (Array.isArray(value)) {
      for (let index = value.length - 1; index >= 0; index--) {
        const [item] = value.splice(index, 1);
        if (await mayGo()) continue;
        value.splice(index, 0, item);
        await visit(item, itemsOf(schema));
      }
    } else if (isObject(value)) {
      for (const [key, item] of Object.entries(value)) {
        delete value[key];
        if (!isPresent(schema, key) && (await mayGo())) continue;
        put(value, key, item);
        await visit(item, fieldOf(schema, key));
      }
    }
  }
  await visit(root, rootSchema);
}
