import { expect, test } from 'vitest';
import { compilers, folder, typeErrors } from '../generator/support.js';
import { sized } from '../support/size.js';

const source = `
import { defineKind, type MutateContext, type NamespacedMeta, on } from 'opgen';
import { ConfigMap, Deployment, Pod } from 'opgen/k8s';

type Equal<A, B> = (<X>() => X extends A ? 1 : 2) extends <X>() => X extends B ? 1 : 2 ? true : false;
const is = <Expected>() => <Actual>(_value: Actual, _same: Equal<Actual, Expected>) => {};

on.validate(ConfigMap, ({ operation, object, old }) => {
  is<'CREATE' | 'UPDATE'>()(operation, true);
  is<string>()(object.metadata.name, true);
  is<string | undefined>()(object.metadata.resourceVersion, true);
  is<ConfigMap | undefined>()(old, true);
  if (operation === 'UPDATE') is<ConfigMap>()(old, true);
});
on.validate(ConfigMap, { operations: ['DELETE'], when: ({ old }) => old.immutable === true }, ({ object, old }) => {
  is<undefined>()(object, true);
  is<ConfigMap>()(old, true);
});
on.validate(ConfigMap, { operations: ['UPDATE', 'DELETE'] }, ({ operation, object }) => {
  // @ts-expect-error a deletion carries none
  object.data;
  if (operation !== 'DELETE') object.data;
});
on.validate(Deployment, { field: 'spec.replicas', value: (n) => (n ?? 0) > 1 }, ({ operation, warn }) => warn(operation));
on.validate(Deployment, { subresource: 'status' }, ({ object }) => is<number | undefined>()(object.status?.readyReplicas, true));
on.validate(Deployment, { subresource: 'scale' }, ({ object }) => is<'Scale'>()(object.kind, true));
on.validate(Pod, { subresource: 'exec' }, ({ operation, object }) => {
  if (operation === 'CONNECT') is<unknown>()(object.command, true);
});
// @ts-expect-error a refusal is thrown
on.validate(ConfigMap, ({ object }) => object.immutable === true);
// @ts-expect-error no such field
on.validate(Deployment, { field: 'spec.replica' }, () => {});

const label = ({ object }: MutateContext<Deployment>) => {
  is<string | undefined>()(object.metadata.name, true);
  is<string | undefined>()(object.metadata.uid, true);
  is<string>()(object.metadata.namespace, true);
  object.metadata.labels = { a: 'b' };
};
on.mutate(Deployment, label);
on.mutate(Deployment, { labels: { a: 'b' }, reinvoke: true }, label);
on.mutate(Deployment, { operations: ['CREATE'] }, label);
// @ts-expect-error there is nothing to edit
on.mutate(ConfigMap, { operations: ['DELETE'] }, () => {});
// @ts-expect-error it edits in place
on.mutate(ConfigMap, ({ object }) => ({ ...object }));

type Of<Version, Spec> = { apiVersion: Version; kind: 'Gadget'; metadata: NamespacedMeta; spec: Spec };
type V1 = Of<'a.io/v1', { count: number }>;
type V2 = Of<'a.io/v2', { size: number }>;
const names = { group: 'a.io', plural: 'gadgets' };
const V1 = defineKind<V1, V1>({ ...names, version: 'v1' });
const V2 = defineKind<V2, V2>({ ...names, version: 'v2' });
on.convert(V1, V2, {
  up: (object) => ({ ...object, spec: { size: object.spec.count } }),
  down: async ({ spec }) => ({ spec: { count: spec.size } }),
});
on.convert(V1, V2, {
  // @ts-expect-error that is the older form
  up: ({ spec }) => ({ spec }),
  // @ts-expect-error the spec differs, so it cannot carry over
  down: () => ({}),
});
`;

const tried = [compilers[7], compilers['5.9'], compilers[6]].slice(0, sized(1, 3));

test.each(tried)('%s types handlers for what arrives', async (compiler) => {
  expect(await typeErrors(folder({ 'handlers.ts': source }), compiler)).toEqual([]);
});
