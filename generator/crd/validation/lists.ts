import { own } from '../../../runtime/diff/json.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';
import type { Schema } from '../model.js';
import { fieldsAre, oneOf, type Problems, refusal } from './problem.js';

const LIST_TYPE = 'x-kubernetes-list-type';
const MAP_TYPE = 'x-kubernetes-map-type';
const KEYS = 'x-kubernetes-list-map-keys';

/** Checks what a schema says of how its list or map is merged. */
export function* checkMerging(schema: Schema, at: Location): Problems {
  const { type, items = {}, [LIST_TYPE]: listType, [MAP_TYPE]: mapType, [KEYS]: keys = [] } = schema;
  yield* oneOf([...at, MAP_TYPE], mapType, ['atomic', 'granular']);
  yield* oneOf([...at, LIST_TYPE], listType, ['atomic', 'set', 'map']);
  if (mapType && type !== 'object') yield refusal([...at, MAP_TYPE], 'is only for type: object');
  if (listType && type !== 'array') return yield refusal([...at, LIST_TYPE], 'is only for type: array');
  if (keys.length > 0 && listType !== 'map') yield refusal([...at, KEYS], `needs ${LIST_TYPE}: map`);
  if (listType !== 'set' && listType !== 'map') return;

  if (items.nullable) yield refusal([...at, 'items', 'nullable'], `is not allowed with ${LIST_TYPE}: ${listType}`);
  if (listType === 'set') {
    if (items.type === 'object' && items[MAP_TYPE] !== 'atomic')
      yield refusal([...at, 'items'], `needs ${MAP_TYPE}: atomic in a set`);
    if (items.type === 'array' && (items[LIST_TYPE] ?? 'atomic') !== 'atomic')
      yield refusal([...at, 'items', LIST_TYPE], 'must be atomic in a set');
    return;
  }
  if (items.type !== 'object') return yield refusal([...at, 'items'], `needs type: object with ${LIST_TYPE}: map`);
  if (keys.length === 0) yield refusal([...at, LIST_TYPE], `is map, and so needs ${KEYS}`);
  for (const [index, key] of keys.entries()) {
    const fault = keys.indexOf(key) < index ? 'is listed twice' : faultOfKey(key, items);
    if (fault) yield refusal([...at, KEYS, index], `names ${key}, which ${fault}`);
  }
}

function faultOfKey(key: string, { properties = {}, required = [] }: Schema): string | undefined {
  const field = own(properties, key);
  if (!field) return `is no field of the items: ${fieldsAre(Object.keys(properties))}`;
  if (field.type === 'object' || field.type === 'array') return 'must be a string, a number or a boolean';
  if (field.nullable) return 'must not be nullable';
  return required.includes(key) || field.default !== undefined ? undefined : 'must be required or have a default';
}
