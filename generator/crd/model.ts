import type { JsonObject } from '../../runtime/diff/json.js';
import type { Schema } from '../../runtime/tooling/schema/schema.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';

export { hasType, type Schema } from '../../runtime/tooling/schema/schema.js';

export interface CrdVersion {
  readonly name: string;
  readonly storage: boolean;
  readonly statusSubresource: boolean;
  /** The field that its scale subresource sets, as in `spec.replicas`. */
  readonly replicasPath: string | undefined;
  /** Present, if only as an empty string, where the version is deprecated. */
  readonly deprecation: string | undefined;
  readonly schema: Schema;
}

/** A checked CRD. Its names have passed the API server's rules, so they are safe in paths and code. */
export interface Crd {
  /** `widgets.example.com` */
  readonly name: string;
  readonly group: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** The served versions. */
  readonly versions: readonly CrdVersion[];
  /** The whole CRD, without the fields that a server sets. */
  readonly manifest: JsonObject;
  /** A sentence about a place in the manifest, with the file and line at which that was written. */
  describe(location: Location, message: string): string;
}

/** The version that stubs and the index use: the storage version, or the last served one if that is not served. */
export const mainVersion = ({ versions }: Crd): CrdVersion | undefined =>
  versions.find((version) => version.storage) ?? versions.at(-1);
