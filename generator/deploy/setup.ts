import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isObject, type JsonObject } from '../../runtime/diff/json.js';
import { valueAt, withValueAt } from '../../runtime/diff/path.js';
import type { Crd } from '../crd/model.js';
import { toYaml } from '../crd/yaml-schema.js';
import { OPERATOR_FILE } from '../project/layout.js';

const STATUS = ['schema', 'openAPIV3Schema', 'properties', 'status'];
const STATE = { type: 'object', additionalProperties: { type: 'string' } };

/** The files of deploy/, by their paths from there. */
export async function deployFiles(root: string, crds: readonly Crd[]): Promise<Map<string, string>> {
  const source = readFileSync(join(root, OPERATOR_FILE), 'utf8');
  const setting = (name: string) => new RegExp(`\\b${name}:\\s*['"]([a-z0-9-]+)['"]`).exec(source)?.[1];
  return setupFiles(setting('homeNamespace') ?? `${setting('name')}-system`, crds);
}

function setupFiles(homeNamespace: string, crds: readonly Crd[]): Map<string, string> {
  const objects = new Map<string, unknown>([
    ['namespace.yaml', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: homeNamespace } }],
    ...crds.map((crd) => [`${crd.name}.yaml`, withState(crd.manifest)] as const),
  ]);
  const resources = [...objects.keys()];
  objects.set('kustomization.yaml', {
    apiVersion: 'kustomize.config.k8s.io/v1beta1',
    kind: 'Kustomization',
    resources,
  });
  return new Map([...objects].map(([name, object]) => [`setup/${name}`, toYaml(object)]));
}

/** The CRD with `status.opgen` in each version that has a status subresource. */
function withState(manifest: JsonObject): unknown {
  const versions = (valueAt(manifest, ['spec', 'versions']) as JsonObject[]).map((version) => {
    if (!isObject(valueAt(version, ['subresources', 'status']))) return version;
    const keepsUnknown = valueAt(version, ['schema', 'openAPIV3Schema', 'x-kubernetes-preserve-unknown-fields']);
    const status = (valueAt(version, STATUS) ?? (keepsUnknown ? {} : { type: 'object' })) as JsonObject;
    // A status that is a map, or may be anything, cannot have a named field as well.
    if (status.type !== 'object' || isObject(status.additionalProperties)) return version;
    return withValueAt(version, STATUS, withValueAt(status, ['properties', 'opgen'], STATE));
  });
  return withValueAt(manifest, ['spec', 'versions'], versions);
}
