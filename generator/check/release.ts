import { isObject, type JsonObject } from '../../runtime/diff/json.js';
import { valueAt, withValueAt } from '../../runtime/diff/path.js';
import type { CustomResourceDefinition } from '../../runtime/k8s/apiextensions.js';
import { documentsOf } from '../../runtime/tooling/yaml/documents.js';
import type { Crd, Schema } from '../crd/model.js';
import { distinct, findCrds } from '../crd/read.js';
import { References } from '../crd/references.js';
import type { Source } from '../crd/sources.js';
import type { HandlerOutline, Outline } from '../deploy/outline.js';

export interface ReleasedVersion {
  readonly name: string;
  readonly served: boolean;
  /** Without `status.opgen`, which is opgen's own business. */
  readonly schema: Schema;
  readonly subresources: readonly string[];
  /** As a field selector names them, such as `spec.color`. */
  readonly selectableFields: readonly string[];
}

export interface ReleasedCrd extends Omit<Crd, 'versions'> {
  /** Served or not. */
  readonly versions: readonly ReleasedVersion[];
  readonly storage: ReleasedVersion;
  readonly hasConversionWebhook: boolean;
  /** `status.storedVersions`, which only a cluster knows. */
  readonly storedVersions?: readonly string[] | undefined;
}

/** One release of an operator, as the checks see it. */
export interface Release {
  /** What messages call it, such as `v1.2.0` or `the cluster`. */
  readonly name: string;
  readonly crds: readonly ReleasedCrd[];
  /** Its manifests. Those of a cluster are live objects, with defaults and status. */
  readonly objects: readonly JsonObject[];
  /** Undefined if they are unknown. Of a cluster, only the change handlers that have left state are known. */
  readonly handlers: readonly HandlerOutline[] | undefined;
  /** Only its code tells. */
  readonly finalizers?: Outline['finalizers'];
  /** Why an attempt to learn the handlers failed. */
  readonly handlersProblem?: string;
}

export const objectsOf = ({ objects }: Pick<Release, 'objects'>, ...kinds: string[]): JsonObject[] =>
  objects.filter(({ kind }) => kinds.includes(String(kind)));

/** `root` is the project whose crds/ they may be from. */
export function manifestsIn(sources: readonly Source[], root?: string): Pick<Release, 'crds' | 'objects'> {
  return {
    // What is odd in a CRD is for `opgen generate` to say.
    crds: distinct(findCrds(sources, () => {}, new References(root))).map(({ crd }) => releasedCrd(crd)),
    objects: sources
      .flatMap(documentsOf)
      .map(({ value }) => value)
      .filter(isObject),
  };
}

export function liveCrd(live: CustomResourceDefinition): ReleasedCrd {
  const [crd] = manifestsIn([{ name: `${live.metadata.name} in the cluster`, text: JSON.stringify(live) }]).crds;
  return { ...(crd as ReleasedCrd), storedVersions: live.status?.storedVersions ?? undefined };
}

export function releasedCrd(crd: Crd): ReleasedCrd {
  const entries = valueAt(crd.manifest, ['spec', 'versions']) as JsonObject[];
  const versions = entries.map((entry): ReleasedVersion => {
    const schema = valueAt(entry, ['schema', 'openAPIV3Schema']);
    return {
      name: String(entry.name),
      served: entry.served === true,
      schema: withValueAt(schema, ['properties', 'status', 'properties', 'opgen'], undefined) as Schema,
      subresources: ['status', 'scale'].filter((name) => valueAt(entry, ['subresources', name])),
      selectableFields: (Array.isArray(entry.selectableFields) ? entry.selectableFields : []).map((field) =>
        String(valueAt(field, ['jsonPath'])).replace(/^\./, ''),
      ),
    };
  });
  return {
    ...crd,
    versions,
    storage: versions[entries.findIndex(({ storage }) => storage)] as ReleasedVersion,
    hasConversionWebhook: valueAt(crd.manifest, ['spec', 'conversion', 'strategy']) === 'Webhook',
  };
}
