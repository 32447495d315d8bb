import { type ApiScope, resourceOf } from '../../kube/api.js';
import type { Client } from '../../kube/client.js';
import type { SomeKind } from '../../kube/kind.js';
import type { ObjectRef } from '../../kube/object.js';

export interface CallScope extends ApiScope {
  readonly client: Client;
}

export const located = ({ namespace }: CallScope, ref: ObjectRef): ObjectRef => ({
  name: ref.name,
  namespace: ref.namespace ?? namespace,
});

export const pathOf = async (scope: CallScope, kind: SomeKind, ref: ObjectRef, subresource: string): Promise<string> =>
  `${await resourceOf(scope.client, kind).pathOf(located(scope, ref))}/${subresource}`;
