import { isObject, type JsonObject, own, put } from '../../runtime/diff/json.js';
import { valueAt, withValueAt } from '../../runtime/diff/path.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import { LIMITS } from './limits.js';
import { type Place, type References, valueIn } from './references.js';

type Refuse = (place: Place, message: string) => never;

/** Where shared parts are kept, at the top of a CRD or of a version's schema. */
const STORES = ['definitions', '$defs'];
const ONE_SCHEMA = ['items', 'additionalProperties', 'not'];
const LISTS_OF_SCHEMAS = ['allOf', 'anyOf', 'oneOf'];
const ANY_OBJECT = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

const k8sTypes = new WeakMap<object, string>();

/** The type of Kubernetes that an expanded schema was a reference to. */
export const k8sTypeOf = (schema: object): string | undefined => k8sTypes.get(schema);

const below = ({ document, location }: Place, ...steps: Location): Place => ({
  document,
  location: [...location, ...steps],
});

function withoutStores<T>(value: T): T {
  if (!isObject(value) || !STORES.some((key) => key in value)) return value;
  return Object.fromEntries(Object.entries(value).filter(([key]) => !STORES.includes(key))) as T;
}

/** A CRD with each `$ref` replaced by what it names. What is malformed stays, for the checks to refuse. */
export function expandCrd(crd: JsonObject, place: Place, references: References, refuse: Refuse): JsonObject {
  let nodes = 0;

  /** `open` has the references that are being expanded, and `at` stays at the reference to one of Kubernetes' types. */
  function expand(node: unknown, at: Place, open: readonly unknown[], isK8s: boolean): unknown {
    if (!isObject(node)) return node;
    if (++nodes > 2 * LIMITS.schemaNodes) refuse(at, `expands past the limit of ${LIMITS.schemaNodes} fields in a CRD`);
    const inner = (child: unknown, ...steps: Location) => expand(child, isK8s ? at : below(at, ...steps), open, isK8s);
    const { $ref, ...schema } = node;
    if (isObject(schema.properties))
      schema.properties = Object.fromEntries(
        Object.entries(schema.properties).map(([key, field]) => [key, inner(field, 'properties', key)]),
      );
    for (const keyword of ONE_SCHEMA) if (keyword in schema) schema[keyword] = inner(schema[keyword], keyword);
    for (const keyword of LISTS_OF_SCHEMAS) {
      const list = schema[keyword];
      if (Array.isArray(list)) schema[keyword] = list.map((branch, index) => inner(branch, keyword, index));
    }
    if ($ref === undefined) return schema;

    const site = isK8s ? at : below(at, '$ref');
    if (typeof $ref !== 'string') refuse(site, 'must be a string. In YAML, put quotes around one that starts with #');
    const quoted = JSON.stringify($ref);
    const target = references.resolve($ref, at);
    if ('problem' in target) refuse(site, `${quoted} ${target.problem}`);
    if (!isObject(target.schema)) refuse(site, `${quoted} names something that is no schema`);
    const identity = target.place ? target.schema : $ref;
    // The schema in a CustomResourceDefinition holds schemas.
    if (open.includes(identity) && isK8s) return merged(ANY_OBJECT, schema);
    if (open.includes(identity)) refuse(site, `${quoted} leads back to itself, and a CRD cannot hold such a cycle`);
    if (open.length > LIMITS.schemaDepth) refuse(site, `is nested deeper than the limit of ${LIMITS.schemaDepth}`);
    const base = expand(withoutStores(target.schema), target.place ?? site, [...open, identity], !target.place);
    const result = merged(base, schema) as JsonObject;
    const name = target.place ? k8sTypeOf(base as object) : $ref.slice('k8s:'.length).trim();
    if (name && !schema.properties) k8sTypes.set(result, name);
    return result;
  }

  const versions = valueAt(crd, ['spec', 'versions']);
  let expanded: unknown = withoutStores(crd);
  for (const index of Array.isArray(versions) ? versions.keys() : []) {
    const path = ['spec', 'versions', index, 'schema', 'openAPIV3Schema'];
    expanded = withValueAt(expanded, path, expand(withoutStores(valueAt(crd, path)), below(place, ...path), [], false));
  }
  return expanded as JsonObject;
}

/** What stands beside a `$ref` adds to its fields, required fields and rules, and replaces any other keyword. */
function merged(base: unknown, beside: unknown): unknown {
  if (!isObject(base) || !isObject(beside)) return beside;
  const result = { ...base, ...beside };
  for (const [keyword, added] of Object.entries(beside)) {
    const present = own(base, keyword);
    if (keyword === 'items' || keyword === 'additionalProperties') result[keyword] = merged(present, added);
    else if (keyword === 'properties' && isObject(present) && isObject(added)) {
      const fields = { ...present };
      for (const key of Object.keys(added)) put(fields, key, merged(own(present, key), added[key]));
      result.properties = fields;
    } else if (['required', 'x-kubernetes-validations'].includes(keyword) && [present, added].every(Array.isArray))
      result[keyword] = [...new Set([present, added].flat())];
  }
  return result;
}

/** Where the value at `steps` below an expanded place was written. One in Kubernetes' types is at the reference. */
export function originOf(place: Place, steps: Location, references: References | false): Place {
  const node = valueIn(place);
  const [step, ...rest] = steps;
  if (step === undefined) return place;
  if (!references || !isObject(node) || typeof node.$ref !== 'string' || valueAt(node, steps) !== undefined)
    return originOf(below(place, step), rest, references);
  const target = references.resolve(node.$ref, place);
  return 'schema' in target && target.place ? originOf(target.place, steps, references) : below(place, '$ref');
}

/** Whether `expandCrd` could change the CRDs in a text. Most have nothing to expand, and some run to megabytes. */
export const mayNeedExpanding = (text: string): boolean => /\$ref|\$defs|\bdefinitions["']? *:/.test(text);
