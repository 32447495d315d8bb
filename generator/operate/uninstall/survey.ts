// Reads all that an uninstall is decided on, and changes nothing.

import { remoteOwnerOf } from '../../../runtime/children/marks.js';
import { limiter } from '../../../runtime/common/async.js';
import { messageOf } from '../../../runtime/common/errors.js';
import { CustomResourceDefinition, Namespace } from '../../../runtime/k8s/index.js';
import { resourceOf } from '../../../runtime/kube/api.js';
import { ApiError } from '../../../runtime/kube/api-error.js';
import type { Client } from '../../../runtime/kube/client.js';
import { resourceName } from '../../../runtime/kube/kind.js';
import type { KubeObject } from '../../../runtime/kube/object.js';
import { INSTALLED_WITH } from '../../chart/marks.js';
import { isConvertedBy } from '../lost-conversion.js';
import { isHeld } from '../mend.js';
import type { Found } from '../objects.js';
import type { Deployed } from '../operator.js';
import { atStorageVersion, listMetadata, type ServedKind, servedKinds } from '../served-kinds.js';
import { findInstallation, type Installation } from './installation.js';

/** What a list of one kind gave. */
export interface Listed {
  readonly kind: ServedKind;
  readonly objects: readonly Found[];
  /** Why it could not be listed. */
  readonly problem?: string;
}

/** A CRD that is the operator's own, or that it converts. */
export interface SurveyedCrd {
  readonly crd: CustomResourceDefinition;
  readonly isOwn: boolean;
  /** Undefined if no version is served. */
  readonly listed: Listed | undefined;
}

export interface Survey extends Installation {
  readonly crds: readonly SurveyedCrd[];
  /** Of every kind in the cluster, since an earlier release may have handled others: what holds the finalizer or is a child. */
  readonly marked: readonly Listed[];
  readonly home: Found | undefined;
  /** The namespaces that pass the operator's `namespaceSelector`, if it has one. */
  readonly selected?: readonly string[] | undefined;
}

/** Lists many kinds. One that cannot be listed need not be the operator's, so it does not end the others. */
export function listAll(
  client: Client,
  kinds: readonly ServedKind[],
  namespace?: string,
  test?: (object: KubeObject) => boolean,
): Promise<Listed[]> {
  const inTurn = limiter(8);
  const list = (kind: ServedKind): Promise<Listed> =>
    listMetadata(client, kind, namespace, test).then(
      (objects) => ({ kind, objects }),
      (error) => (error instanceof ApiError ? { kind, objects: [], problem: messageOf(error) } : Promise.reject(error)),
    );
  // Not by `patch`, which discovery leaves out for a CRD that is being deleted, although it works.
  const stored = kinds.filter(
    ({ verbs, kind }) => verbs.includes('list') && verbs.includes('delete') && kind !== 'Event',
  );
  return Promise.all(stored.map((kind) => inTurn(() => list(kind))));
}

/** `projectCrds` are the names of the project's own. */
export async function survey(operator: Deployed, projectCrds: readonly string[]): Promise<Survey> {
  const { client, marks, homeNamespace } = operator;
  const crds = new Map<string, CustomResourceDefinition>();
  const storedKinds = new Map((await servedKinds(client)).map((kind) => [resourceName(kind), kind]));
  const isOwn = ({ metadata }: CustomResourceDefinition): boolean =>
    projectCrds.includes(metadata.name) || metadata.annotations?.[INSTALLED_WITH] === `${homeNamespace}/${marks.name}`;
  // Page by page, since a cluster's CRDs can take hundreds of megabytes.
  for await (const { items } of resourceOf(client, CustomResourceDefinition).pages(
    undefined,
    {},
    { query: { limit: 50 } },
  )) {
    for (const crd of items) {
      const { name } = crd.metadata;
      const kind = storedKinds.get(name);
      if (kind) storedKinds.set(name, atStorageVersion(kind, crd));
      if (isOwn(crd) || isConvertedBy(operator, crd)) crds.set(name, crd);
    }
  }

  const kinds = [...storedKinds.values()];
  const isMarked = (object: KubeObject): boolean =>
    isHeld(operator, object) || remoteOwnerOf(object, marks.prefix) !== undefined;
  const [installation, whole, others, [home]] = await Promise.all([
    findInstallation(operator, kinds),
    listAll(
      client,
      kinds.filter((kind) => crds.has(resourceName(kind))),
    ),
    listAll(
      client,
      kinds.filter((kind) => !crds.has(resourceName(kind))),
      undefined,
      isMarked,
    ),
    listMetadata(client, Namespace, undefined, ({ metadata }) => metadata.name === homeNamespace),
  ]);
  const selector = operator.inProject?.namespaceSelector;
  const selected = selector ? await listMetadata(client, Namespace, undefined, undefined, selector) : undefined;
  return {
    ...installation,
    selected: selected?.map(({ object }) => object.metadata.name),
    crds: [...crds].map(([name, crd]) => ({
      crd,
      isOwn: isOwn(crd),
      listed: whole.find(({ kind }) => resourceName(kind) === name),
    })),
    marked: [
      ...whole.map((listed) => ({ ...listed, objects: listed.objects.filter(({ object }) => isMarked(object)) })),
      ...others,
    ],
    home,
  };
}
