import { equal, isObject, own } from './json.js';

/** One difference. Maps are compared key by key, lists whole, and null counts as absent. */
export interface Change {
  readonly op: 'add' | 'change' | 'remove';
  readonly path: readonly string[];
  readonly from: unknown;
  readonly to: unknown;
}

export function diff(from: unknown, to: unknown, path: readonly string[] = []): Change[] {
  if (isObject(from) && isObject(to)) {
    const keys = [...new Set([...Object.keys(from), ...Object.keys(to)])].sort();
    return keys.flatMap((key) => diff(own(from, key), own(to, key), [...path, key]));
  }
  if (equal(from, to)) return [];
  const op = from == null ? 'add' : to == null ? 'remove' : 'change';
  return [{ op, path, from: from ?? undefined, to: to ?? undefined }];
}
