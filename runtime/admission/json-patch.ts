import { isObject, own } from '../diff/json.js';

export interface PatchOperation {
  readonly op: 'add' | 'replace' | 'remove';
  readonly path: string;
  readonly value?: unknown;
}

/**
 * The JSON Patch from one JSON value to another, in linear time. Lists are compared by position: the search for a
 * shortest edit is quadratic, and the client chooses their length.
 */
export function jsonPatch(from: unknown, to: unknown, path = '', patch: PatchOperation[] = []): PatchOperation[] {
  if (from === to) return patch;
  if (from === undefined) patch.push({ op: 'add', path, value: to });
  else if (to === undefined) patch.push({ op: 'remove', path });
  else if (isObject(from) && isObject(to)) {
    for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
      const [before, after] = [own(from, key), own(to, key)];
      if (before !== after)
        jsonPatch(before, after, `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`, patch);
    }
  } else if (Array.isArray(from) && Array.isArray(to) && from.length === to.length) {
    for (const [position, item] of to.entries()) jsonPatch(from[position], item, `${path}/${position}`, patch);
  } else patch.push({ op: 'replace', path, value: to });
  return patch;
}
