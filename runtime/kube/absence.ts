// A server that answers 404 for a whole kind may still have its objects: under another version, or under none.
import { sleep } from '../common/time.js';
import { ApiError, hasCode, isMissing, unlessAbsent } from './api-error.js';
import type { Client } from './client.js';
import { resourceName, type SomeKind } from './kind.js';
import type { KubeObject, ObjectRef } from './object.js';
import { discover, type RequestOptions, type Resource } from './resource.js';

export const CRDS = { group: 'apiextensions.k8s.io', plural: 'customresourcedefinitions', namespaced: false };

/** The server's routes and its discovery follow a change of a CRD within moments. */
const SETTLING = { tries: 5, pause: 400 };

/** The group and version of each form in which the server has the kind. */
export async function servedVersions(client: Client, { group, plural }: SomeKind): Promise<string[]> {
  type Group = { versions: { groupVersion: string }[] };
  const found = group ? await client.request<Group>({ path: `/apis/${group}` }).catch(unlessAbsent) : undefined;
  const versions = group ? (found?.versions.map(({ groupVersion }) => groupVersion) ?? []) : ['v1'];
  const kinds = await Promise.all(versions.map((version) => discover(client, version).catch(unlessAbsent)));
  return versions.filter((_, position) => kinds[position]?.some((kind) => kind.plural === plural));
}

/** Why objects of a kind that the server has just denied having may still exist. Undefined if none can. */
async function doubtOfAbsence({ client, kind }: Resource, signal?: AbortSignal): Promise<string | undefined> {
  const versions = await servedVersions(client, kind);
  if (versions.length > 0) return `the server has them as ${versions.join(' and ')}`;
  try {
    await client.request({ path: `/apis/${CRDS.group}/v1/${CRDS.plural}/${resourceName(kind)}`, signal });
    return 'their CRD exists, and serves no version';
  } catch (error) {
    if (isMissing(error)) return undefined;
    if (hasCode(error, 403)) return error.message;
    throw error;
  }
}

/** Undefined only if the server confirms that the object, or its whole kind, is gone. What it cannot tell is an error. */
export async function confirmedGet<T extends KubeObject>(
  resource: Resource<T>,
  ref: ObjectRef,
  options?: RequestOptions,
): Promise<T | undefined> {
  const { apiVersion, plural } = resource.kind;
  for (let tries = 1; ; tries++) {
    try {
      return await resource.get(ref, options);
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
    }
    const doubt = await doubtOfAbsence(resource, options?.signal);
    if (!doubt) return undefined;
    if (tries === SETTLING.tries)
      throw new ApiError(`${apiVersion} ${plural} are not served, and may still exist: ${doubt}`, 404);
    await sleep(SETTLING.pause, options?.signal);
  }
}
