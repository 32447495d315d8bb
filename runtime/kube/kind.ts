import { segmentsOf } from '../diff/path.js';
import type { CheckedPath, Field, FieldValue, Path } from '../diff/path-types.js';
import type { KubeObject, MetaInput, UntypedObject } from './object.js';

export interface KindDefinition {
  /** Empty for the core group. */
  readonly group: string;
  /** Such as `'v1'`. */
  readonly version: string;
  /** As in URLs and RBAC rules, such as `'widgets'`. */
  readonly plural: string;
  /** Unless this and the two facts below are all given, the API server is asked for them. */
  readonly kind?: string;
  /** False for a cluster-scoped kind. */
  readonly namespaced?: boolean;
  /** Whether its status is written apart from the rest. */
  readonly statusSubresource?: boolean;
  /** Whether the CRD is the project's own, so that deploy/ adds `status.opgen` to it. */
  readonly own?: boolean;
  /** The field that an own kind's scale subresource sets, as in `spec.replicas`. */
  readonly replicasPath?: string;
}

/** A kind at one version. `T` is an object as read, and `Input` one as written. */
export interface Kind<T extends KubeObject = KubeObject, Input = unknown> extends KindDefinition {
  readonly apiVersion: string;
  /** Checks a field path, for a filter that is kept in a constant. */
  field<const P extends Path>(path: CheckedPath<T, P>): Field<T, FieldValue<T, P>>;
  /** For the compiler only. */
  readonly types?: { readonly object: T; readonly input: Input };
}

/** A kind, whatever its types. */
export type SomeKind = KindDefinition & { readonly apiVersion: string };

/** Names a kind. Generated code gives the types; without them the kind is untyped. */
export function defineKind<
  T extends KubeObject = UntypedObject,
  Input = { metadata?: MetaInput; [field: string]: unknown },
>(definition: KindDefinition): Kind<T, Input> {
  const { group, version } = definition;
  return {
    ...definition,
    apiVersion: group ? `${group}/${version}` : version,
    field: (path) => ({ segments: segmentsOf(path as Path) }),
  };
}

/** `widgets.example.com`: the name of a kind whatever its version, as kubectl and RBAC know it. */
export const resourceName = ({ plural, group }: Pick<KindDefinition, 'plural' | 'group'>): string =>
  group ? `${plural}.${group}` : plural;

export const kindKey = (kind: KindDefinition): string => `${resourceName(kind)}/${kind.version}`;
