export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Reads a key that came from data, so that `constructor` finds nothing on the prototype. */
export const own = <V>(object: Readonly<Record<string, V>> | undefined, key: string): V | undefined =>
  object && Object.hasOwn(object, key) ? object[key] : undefined;

/** Writes a key that came from data, so that `__proto__` is a key like any other. */
export function put<V>(object: Record<string, V>, key: string, value: V): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

export const clone = <T>(value: T): T => (value === undefined ? value : JSON.parse(JSON.stringify(value)));

/** As `clone`, several times faster, for what holds nothing but parsed JSON and undefined. */
export function cloneParsed<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => cloneParsed(item) ?? null) as T;
  const copy: JsonObject = {};
  for (const key in value) if (value[key] !== undefined) put<unknown>(copy, key, cloneParsed(value[key]));
  return copy as T;
}

export const isEmpty = (object: object | undefined): boolean => !object || Object.keys(object).length === 0;

/** Deep equality as the API server sees it: key order does not count, and null is absent. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (a == null || b == null) return a == null && b == null;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  for (const key in a) if (!equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] != null && !Object.hasOwn(a, key)) return false;
  return true;
}

/** Lays `top` over `base`: maps merge, and all else replaces. Nulls stay, so two merge patches make one. */
export function overlay(base: JsonObject, top: JsonObject): JsonObject {
  const result = { ...base };
  for (const [key, value] of Object.entries(top)) {
    const below = own(result, key);
    if (value !== undefined) put(result, key, isObject(value) && isObject(below) ? overlay(below, value) : value);
  }
  return result;
}

/** Whether applying the merge patch would leave the value as it is. */
export function isApplied(patch: unknown, value: unknown): boolean {
  if (!isObject(patch)) return equal(patch, value);
  if (!isObject(value)) return value == null && !isEmpty(patch) && Object.values(patch).every((item) => item === null);
  return Object.keys(patch).every((key) => isApplied(patch[key], own(value, key)));
}
