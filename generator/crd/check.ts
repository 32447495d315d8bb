import { isObject, type JsonObject } from '../../runtime/diff/json.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import { HELM_ADVICE } from '../../runtime/tooling/yaml/documents.js';
import { type Problems, SchemaChecker } from './check-schema.js';
import type { Crd, CrdVersion } from './model.js';

export type NameRule = readonly [pattern: RegExp, expected: string];

// The API server's own rules. They are also what keeps a name from leaving its folder or its string.
export const LABEL: NameRule = [
  /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/,
  'lower-case letters, digits and hyphens, with a letter first',
];
export const KIND: NameRule = [/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/i, 'letters and digits, such as Widget'];
export const GROUP: NameRule = [
  /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$/,
  'a lower-case domain name, such as example.com',
];
const SCOPE: NameRule = [/^(Namespaced|Cluster)$/, 'Namespaced or Cluster'];

const SERVER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
  'finalizers',
  'ownerReferences',
];

const mapAt = (parent: unknown, key: string): JsonObject =>
  isObject(parent) && isObject(parent[key]) ? parent[key] : {};

/** Whether a document only amends a CRD that is defined elsewhere, as a kustomize patch does. */
export function isPatch(document: JsonObject): boolean {
  const { group, names, versions, validation } = mapAt(document, 'spec');
  if (!group && !names) return true;
  const hasSchema = validation || (Array.isArray(versions) && versions.some((version) => version?.schema));
  return !hasSchema && !(group && names);
}

/** Whether a CRD was read back from a cluster. */
export function hasServerFields(document: JsonObject): boolean {
  const { uid, resourceVersion, managedFields } = mapAt(document, 'metadata');
  return Boolean(uid || resourceVersion || managedFields);
}

export function checkCrd(document: JsonObject, problems: Problems): Omit<Crd, 'describe'> {
  function nameAt(value: unknown, location: Location, [pattern, expected]: NameRule): string {
    if (typeof value === 'string' && pattern.test(value)) return value;
    if (String(value).includes('{{')) problems.refuse(location, `is not rendered. ${HELM_ADVICE}`);
    const found = value == null ? 'missing' : typeof value === 'string' ? JSON.stringify(value) : `not a string`;
    return problems.refuse(location, `is ${found}, and must be ${expected}`);
  }

  if (document.apiVersion !== 'apiextensions.k8s.io/v1')
    problems.refuse(['apiVersion'], 'must be apiextensions.k8s.io/v1');
  const spec = mapAt(document, 'spec');
  const group = nameAt(spec.group, ['spec', 'group'], GROUP);
  const kind = nameAt(mapAt(spec, 'names').kind, ['spec', 'names', 'kind'], KIND);
  const plural = nameAt(mapAt(spec, 'names').plural, ['spec', 'names', 'plural'], LABEL);
  const namespaced = nameAt(spec.scope, ['spec', 'scope'], SCOPE) === 'Namespaced';
  const name = `${plural}.${group}`;
  const pattern = new RegExp(`^${name.replaceAll('.', '\\.')}$`);
  nameAt(mapAt(document, 'metadata').name, ['metadata', 'name'], [pattern, `${name}: the plural, then the group`]);

  const listed: unknown[] = Array.isArray(spec.versions) ? spec.versions : [];
  if (listed.length === 0) problems.refuse(['spec', 'versions'], 'must list at least one version');
  const schemas = new SchemaChecker(problems);
  const names = new Set<string>();
  const versions = listed.flatMap((entry, index): CrdVersion[] => {
    const at = ['spec', 'versions', index];
    const version = isObject(entry) ? entry : {};
    const name = nameAt(version.name, [...at, 'name'], LABEL);
    if (names.size === names.add(name).size) problems.refuse([...at, 'name'], `repeats the version ${name}`);
    for (const flag of ['served', 'storage', 'deprecated']) {
      if (typeof (version[flag] ?? false) !== 'boolean') problems.refuse([...at, flag], 'must be true or false');
    }
    const given = mapAt(version, 'schema').openAPIV3Schema;
    if (!given) problems.refuse(at, 'needs schema.openAPIV3Schema');
    const schema = schemas.check(given, [...at, 'schema', 'openAPIV3Schema']);
    if (!version.served) return [];
    const statusSubresource = isObject(mapAt(version, 'subresources').status);
    const { specReplicasPath } = mapAt(mapAt(version, 'subresources'), 'scale');
    const replicasPath = typeof specReplicasPath === 'string' ? specReplicasPath.replace(/^\./, '') : undefined;
    const deprecation = version.deprecated ? String(version.deprecationWarning ?? '') : undefined;
    return [{ name, storage: version.storage === true, statusSubresource, replicasPath, deprecation, schema }];
  });
  if (listed.filter((version) => (version as JsonObject).storage).length !== 1) {
    problems.refuse(['spec', 'versions'], 'must have exactly one version with storage: true');
  }
  if (versions.length === 0)
    problems.warn(['spec', 'versions'], 'has no version with served: true, so it gets no types');
  // A cluster may hold the copy to which deploy/ added this field.
  if (hasServerFields(document)) for (const { schema } of versions) delete schema.properties?.status?.properties?.opgen;
  return { name, group, kind, plural, namespaced, versions, manifest: withoutServerFields(document) };
}

function withoutServerFields(document: JsonObject): JsonObject {
  const { status: _, ...manifest } = document;
  const metadata = { ...mapAt(document, 'metadata') };
  const { 'kubectl.kubernetes.io/last-applied-configuration': __, ...annotations } = mapAt(metadata, 'annotations');
  for (const field of hasServerFields(document) ? SERVER_METADATA : ['creationTimestamp']) delete metadata[field];
  if (Object.keys(annotations).length > 0) metadata.annotations = annotations;
  else delete metadata.annotations;
  return { ...manifest, metadata };
}
