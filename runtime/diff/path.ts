import { UserError } from '../common/errors.js';
import { isObject, type JsonObject, own, put } from './json.js';
import type { Path, Segment } from './path-types.js';

export function segmentsOf(path: Path): readonly Segment[] {
  if (typeof path !== 'string') return 'segments' in path ? path.segments : path;
  const [, map, key] = /^metadata\.(labels|annotations)\.(.+)$/s.exec(path) ?? [];
  const segments = map && key ? ['metadata', map, key] : path.split('.');
  if (segments.includes('')) throw new UserError(`The field path ${JSON.stringify(path)} has an empty part`);
  return segments;
}

function childOf(node: unknown, segment: Segment): unknown {
  if (typeof segment === 'string') return isObject(node) ? own(node, segment) : undefined;
  if (!Array.isArray(node)) return undefined;
  if (typeof segment === 'number') return node[segment];
  return node.find((item) => isObject(item) && Object.keys(segment).every((key) => item[key] === segment[key]));
}

/** The value at a path; undefined where it is absent or null. */
export const valueAt = (root: unknown, path: readonly Segment[]): unknown => path.reduce(childOf, root) ?? undefined;

/** A copy of `node` in which the path leads to `value`, or to nothing if that is undefined. */
export function withValueAt(node: unknown, [segment, ...rest]: readonly Segment[], value: unknown): unknown {
  if (segment === undefined) return value;
  const child = childOf(node, segment);
  if (child === undefined && value === undefined) return node;
  if (typeof segment === 'string') {
    const map: JsonObject = isObject(node) ? { ...node } : {};
    const next = withValueAt(child, rest, value);
    if (next === undefined) delete map[segment];
    else put<unknown>(map, segment, next);
    return map;
  }
  const list: unknown[] = Array.isArray(node) ? [...node] : [];
  if (typeof segment === 'number') list[segment] = withValueAt(child, rest, value);
  else {
    const next = withValueAt(child ?? segment, rest, value);
    list.splice(child === undefined ? list.length : list.indexOf(child), 1, ...(next === undefined ? [] : [next]));
  }
  return list;
}
