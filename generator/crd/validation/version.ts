import { isObject, type JsonObject } from '../../../runtime/diff/json.js';
import { valueAt } from '../../../runtime/diff/path.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';
import type { Schema } from '../model.js';
import { declaredField, storedField } from './field-path.js';
import { oneOf, type Problems, refusal, warning } from './problem.js';
import { checkRoot } from './schema.js';

const COLUMN_TYPES = ['integer', 'number', 'string', 'boolean', 'date'];
const COLUMN_FORMATS = ['int32', 'int64', 'float', 'double', 'byte', 'date', 'date-time', 'password'];
const SCALE_PATHS = {
  specReplicasPath: ['.spec.'],
  statusReplicasPath: ['.status.'],
  labelSelectorPath: ['.spec.', '.status.'],
};
const MOST_SELECTABLE_FIELDS = 8;

const entriesOf = (list: unknown): [number, JsonObject][] =>
  Array.isArray(list) ? list.map((item, index) => [index, isObject(item) ? item : {}]) : [];

/** Checks one entry of `spec.versions`. */
export function* checkVersion(version: JsonObject, at: Location): Problems {
  const root = valueAt(version, ['schema', 'openAPIV3Schema']) as Schema;
  const hasStatus = isObject(valueAt(version, ['subresources', 'status']));
  yield* checkRoot(root, [...at, 'schema', 'openAPIV3Schema'], hasStatus);
  if (version.deprecationWarning != null && !version.deprecated)
    yield refusal([...at, 'deprecationWarning'], 'needs deprecated: true');
  for (const key of ['additionalPrinterColumns', 'selectableFields'])
    if (!Array.isArray(version[key] ?? [])) yield refusal([...at, key], 'must be a list');

  function* checkPath(path: unknown, place: Location, starts: readonly string[]): Problems {
    if (typeof path !== 'string' || !starts.some((start) => path.startsWith(start)))
      return yield refusal(
        place,
        `must be a path that starts with ${starts.map((start) => `"${start}"`).join(' or ')}`,
      );
    const field = storedField(path, { ...root, 'x-kubernetes-embedded-resource': true });
    if (typeof field === 'string') yield warning(place, field);
  }

  for (const [index, column] of entriesOf(version.additionalPrinterColumns)) {
    const place = [...at, 'additionalPrinterColumns', index];
    if (!column.name) yield refusal(place, 'needs a name');
    yield* oneOf([...place, 'type'], column.type ?? '', COLUMN_TYPES);
    yield* oneOf([...place, 'format'], column.format || undefined, COLUMN_FORMATS);
    yield* checkPath(column.jsonPath, [...place, 'jsonPath'], ['.']);
  }

  const scale = valueAt(version, ['subresources', 'scale']);
  for (const [key, starts] of Object.entries(SCALE_PATHS))
    if (isObject(scale) && (scale[key] || key !== 'labelSelectorPath'))
      yield* checkPath(scale[key], [...at, 'subresources', 'scale', key], starts);

  const paths = entriesOf(version.selectableFields).map(([, { jsonPath }]) => String(jsonPath));
  if (paths.length > MOST_SELECTABLE_FIELDS)
    yield refusal([...at, 'selectableFields'], `has more than ${MOST_SELECTABLE_FIELDS} entries`);
  for (const [index, path] of paths.entries()) {
    const fault = paths.indexOf(path) < index ? 'is listed twice' : faultOfSelectable(path, root);
    if (fault) yield refusal([...at, 'selectableFields', index, 'jsonPath'], fault);
  }
}

function faultOfSelectable(path: string, root: Schema): string | undefined {
  if (!/^\.(?!metadata(\.|$))[^[]+$/.test(path))
    return 'must be a path such as .spec.color, outside metadata and lists';
  const field = declaredField(path, root);
  if (typeof field !== 'object') return field;
  return /^(string|integer|boolean)$/.test(field.type ?? '')
    ? undefined
    : 'must name a string, an integer or a boolean';
}
