import { isObject, own } from '../../diff/json.js';
import type { KubeObject } from '../../kube/object.js';

export interface PatchOperation {
  readonly op: 'add' | 'replace' | 'remove';
  readonly path: string;
  readonly value?: unknown;
}

const childPath = (path: string, key: string): string =>
  `${path}/${/[~/]/.test(key) ? key.replaceAll('~', '~0').replaceAll('/', '~1') : key}`;

/**
 * The JSON Patch from a JSON value to what `to` is as JSON, in linear time. Lists are compared by position: the search
 * for a shortest edit is quadratic, and the client chooses their length.
 */
export function jsonPatch(from: unknown, to: unknown, path = '', patch: PatchOperation[] = []): PatchOperation[] {
  if (from === to) return patch;
  if (from === undefined) patch.push({ op: 'add', path, value: to });
  else if (to === undefined) patch.push({ op: 'remove', path });
  else if (isObject(from) && isObject(to) && typeof to.toJSON !== 'function') {
    for (const key of Object.keys(from)) {
      const after = own(to, key);
      if (from[key] !== after) jsonPatch(from[key], after, childPath(path, key), patch);
    }
    for (const key of Object.keys(to))
      if (!Object.hasOwn(from, key)) jsonPatch(undefined, to[key], childPath(path, key), patch);
  } else if (Array.isArray(from) && Array.isArray(to) && from.length === to.length) {
    for (const [position, item] of to.entries()) jsonPatch(from[position], item ?? null, `${path}/${position}`, patch);
  } else patch.push({ op: 'replace', path, value: to });
  return patch;
}

/** The patch that makes `desired` of this very version of an object, and conflicts with any other. */
export const patchOfVersion = (live: KubeObject, desired: unknown): PatchOperation[] => [
  { op: 'replace', path: '/metadata/resourceVersion', value: live.metadata.resourceVersion },
  ...jsonPatch(live, desired),
];
