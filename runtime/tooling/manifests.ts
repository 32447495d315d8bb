import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, UserError } from '../common/errors.js';
import { sleep } from '../common/time.js';
import { isObject, type JsonObject } from '../diff/json.js';
import { valueAt } from '../diff/path.js';
import { resourceOf } from '../kube/api.js';
import { hasCode } from '../kube/api-error.js';
import type { Client } from '../kube/client.js';
import type { MetaInput } from '../kube/object.js';
import { discover } from '../kube/resource.js';
import { documentsIn } from './yaml/documents.js';

/** The objects in a YAML or JSON file, or in the files of a folder. A kustomization is passed over. */
export function readManifests(path: string): JsonObject[] {
  try {
    if (!statSync(path).isDirectory())
      return [...documentsIn(path, readFileSync(path))].map(({ value }) => value).filter(isObject);
  } catch (error) {
    throw error instanceof UserError ? error : new UserError(`Cannot read ${path}: ${messageOf(error)}`);
  }
  return readdirSync(path, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(ya?ml|json)$/.test(name) && !/(^|[\\/])kustomization\.ya?ml$/.test(name))
    .sort()
    .flatMap((name) => readManifests(join(path, name)));
}

/** Applies objects on the server: namespaces and CRDs first, and the rest once those CRDs are served. */
export async function applyManifests(
  client: Client,
  objects: readonly object[],
  fieldManager = 'opgen',
): Promise<void> {
  const manifests = objects as readonly JsonObject[];
  const isBasis = ({ kind }: JsonObject): boolean => kind === 'Namespace' || kind === 'CustomResourceDefinition';
  const basis = manifests.filter(isBasis);
  await Promise.all(basis.map((manifest) => applyOne(client, manifest, fieldManager)));
  for (const crd of basis.filter(({ kind }) => kind !== 'Namespace')) await untilServed(client, crd);
  for (const manifest of manifests) if (!isBasis(manifest)) await applyOne(client, manifest, fieldManager);
}

async function applyOne(client: Client, manifest: JsonObject, fieldManager: string): Promise<void> {
  const { name = '', namespace = client.target.namespace ?? 'default' } = (manifest.metadata ?? {}) as MetaInput;
  try {
    const kind = (await discover(client, String(manifest.apiVersion))).find(({ kind }) => kind === manifest.kind);
    if (!kind) throw new Error(`the server has no such kind in ${manifest.apiVersion}`);
    const query = { fieldManager, force: true, fieldValidation: 'Strict' };
    await resourceOf(client, kind).patch({ name, namespace }, manifest, { type: 'apply', query });
  } catch (error) {
    throw error instanceof UserError
      ? error
      : new UserError(`Cannot apply ${manifest.kind} ${name}: ${messageOf(error)}`);
  }
}

async function untilServed(client: Client, crd: JsonObject): Promise<void> {
  const plural = valueAt(crd, ['spec', 'names', 'plural']);
  const version = valueAt(crd, ['spec', 'versions', { served: true }, 'name']);
  if (!version) return;
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(25)) {
    const kinds = await discover(client, `${valueAt(crd, ['spec', 'group'])}/${version}`).catch((error) => {
      if (hasCode(error, 404, 503)) return [];
      throw error;
    });
    if (kinds.some((kind) => kind.plural === plural)) return;
  }
  throw new UserError(
    `The CRD ${valueAt(crd, ['metadata', 'name'])} is still not served after a minute; its status says why`,
  );
}
