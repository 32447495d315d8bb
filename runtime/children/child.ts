import type { JsonObject } from '../diff/json.js';
import type { Owner } from '../handlers/context.js';
import { type Kind, resourceName, type SomeKind } from '../kube/kind.js';
import { type KubeObject, keyOf, type MetaInput, type ObjectRef } from '../kube/object.js';

export type Input = JsonObject & { metadata?: MetaInput };
export type AnyKind = Kind<KubeObject, Input>;

/** A child that a handler has asked for. */
export interface Child {
  readonly kind: AnyKind;
  readonly ref: ObjectRef;
  readonly owner: Owner;
  readonly keep: boolean | undefined;
  readonly adopt: boolean | undefined;
  /** Undefined leaves it as it is. */
  readonly retain: boolean | undefined;
  readonly recreate: boolean | 'orphan' | undefined;
  /** The uid of the handler's object, if the handler owns the kind and has asked to wait or to make it anew. */
  readonly waiter: string | undefined;
}

/** As `configmaps/namespace/name`. */
export const idOf = (kind: SomeKind, ref: ObjectRef): string => `${resourceName(kind)}/${keyOf(ref)}`;
