import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { generateTypes } from '../../generator/project/generate.js';
import {
  compilers,
  crd,
  folder,
  integer,
  list,
  literalModule,
  object,
  source,
  string,
  typeErrors,
  write,
} from '../generator/support.js';

const preserve = { 'x-kubernetes-preserve-unknown-fields': true };
const intOrString = { 'x-kubernetes-int-or-string': true };
const tight = (items) => list(items, { minItems: 1, maxItems: 64 });

/** The schema of a field, the values that it takes, and those that it does not. */
const traps = {
  typo: [object({ name: string }), [{ name: 'a' }, {}], [{ nmae: 'a' }, { name: 1 }]],
  intOrString: [intOrString, [1, '50%'], [true, {}]],
  intOrStringWithAnyOf: [{ ...intOrString, anyOf: [integer, string] }, [1, 'http'], [[]]],
  anyValue: [preserve, [1, 'a', [1], { a: 1 }, null], []],
  anyObject: [{ type: 'object', ...preserve }, [{ a: { b: 1 } }], ['a']],
  openObject: [object({ a: string }, preserve), [{ a: 'a', b: 1 }], [{ a: 1 }]],
  openWithDefault: [object({ a: { ...string, default: 'a' }, b: string }, preserve), [{ c: 1 }], [{ b: 1 }]],
  emptyObject: [{ type: 'object' }, [{}], [{ a: 1 }, 'a']],
  embedded: [
    object({ spec: object({ a: string }) }, { 'x-kubernetes-embedded-resource': true }),
    [{ apiVersion: 'v1', kind: 'Pod', metadata: { labels: { a: 'b' } }, spec: { a: 'a' } }],
    [{ spec: {} }, { apiVersion: 'v1', kind: 'Pod', metadata: { label: {} } }],
  ],
  nullable: [
    object({ a: { ...string, nullable: true }, b: string }, { nullable: true }),
    [null, { a: null }],
    [{ b: null }],
  ],
  nullableItems: [list({ ...string, enum: ['a', 'b'], nullable: true }), [['a', null]], [null, ['c']]],
  oneOf: [
    object({ a: string, b: integer }, { oneOf: [{ required: ['a'] }, { required: ['b'], properties: { b: {} } }] }),
    [{ a: 'a' }, { b: 1 }],
    [{ a: 1 }, { a: 'a', c: 1 }],
  ],
  anyOfFormats: [{ ...string, anyOf: [{ format: 'ipv4' }, { format: 'ipv6' }] }, ['::1'], [1]],
  required: [
    object({ a: string, b: { ...string, default: 'b' } }, { required: ['a', 'b'] }),
    [{ a: 'a' }],
    [{ b: 'b' }],
  ],
  bounded: [
    tight(object({ a: tight(object({ b: tight(string) })) })),
    [[{ a: [{ b: ['b'] }] }]],
    [[{ a: [{ b: [1] }] }]],
  ],
  enums: [
    { ...string, enum: ['', 'Keep', 'keep', "it's", '"', '\\', ' | ', 'Shape'] },
    ['', 'keep', "it's", '"', '\\'],
    ['KEEP'],
  ],
  longEnum: [{ ...string, enum: ['a | b', "'", 'c'.repeat(120)] }, ['a | b', "'"], ['a']],
  numberEnum: [{ ...integer, enum: [-1, 301] }, [-1, 301], [302]],
  maps: [
    { type: 'object', additionalProperties: list({ type: 'object', additionalProperties: intOrString }) },
    [{ a: [{ b: 1 }] }],
    [{ a: [1] }],
  ],
  keywords: [
    object({ $ref: string, type: string, properties: object({ type: string }), length: integer }),
    [{ $ref: 'a', length: 1 }],
    [{ $ref: 1 }],
  ],
  inherited: [
    object({ constructor: string, toString: integer, valueOf: string }),
    [{}, { toString: 1 }],
    [{ toString: 'a' }],
  ],
  oddKeys: [
    object({ 'a.b/c': string, '1st': string, '': string, 名前: object({ a: string }) }),
    [{ '': 'a', 名前: {} }],
    [{ '1st': 1 }],
  ],
  alikePaths: [
    object({
      fooBar: object({ a: string }),
      foo: object({ bar: object({ a: integer }) }),
      foo_bar: object({ b: string }),
    }),
    [{ fooBar: { a: 'a' }, foo: { bar: { a: 1 } }, foo_bar: { b: 'b' } }],
    [{ foo: { bar: { a: 'a' } } }],
  ],
};

const defaulted = object({ mode: { ...string, default: 'a' }, name: string, input: object({ a: string }) });
const awkwardKinds = [
  'Function',
  'Object',
  'Omit',
  'Record',
  'Kind',
  'Filter',
  'Meta',
  'postgresql',
  'K8sGPT',
  'my-kind',
  'Index',
];

const crds = [
  ...Object.entries(traps).map(([name, [schema]]) => crd(`Trap${name}`, object({ field: schema }))),
  ...awkwardKinds.map((kind) =>
    crd(kind, undefined, { schema: object({ spec: defaulted, filter: defaulted, input: defaulted }) }),
  ),
  crd('Gateway', object({ a: string }), { group: 'a.example.com' }),
  crd('Gateway', object({ b: string }), { group: '2b.example.com', scope: 'Cluster' }),
  crd('Route'),
  crd('RouteFilter'),
  crd('Loose', undefined, { schema: { type: 'object', ...preserve } }),
];

const readForms = `import { Deployment, type NetworkPolicyInput, type PodInput, type ServiceInput } from 'opgen/k8s';
import { type AExampleComGateway, _2bExampleComGateway, Function, K8sGPT, type Loose, MyKind, Postgresql, type PostgresqlInput, RouteFilter } from './types/index.js';
export const kinds = [Function, K8sGPT, MyKind, Postgresql, RouteFilter, _2bExampleComGateway, Deployment].map((kind) => kind.plural);
export const present = (it: Postgresql): string[] => [it.metadata.uid, it.metadata.namespace, it.spec ? it.spec.mode : ''];
export const kind = (it: Postgresql): 'postgresql' => it.kind;
export const writable = (it: Postgresql): PostgresqlInput => it;
export const fields = (a: AExampleComGateway, b: _2bExampleComGateway, c: Loose) => [a.spec?.a, b.spec?.b, c.anything];
// @ts-expect-error: a cluster-scoped object has no namespace
export const namespace = (it: _2bExampleComGateway): string => it.metadata.namespace;
// @ts-expect-error: a default is not there until the server has read the object
export const absent = (it: PostgresqlInput): string => (it.spec ? it.spec.mode : '');

export const replicas = (it: Deployment): number | undefined => it.spec.replicas ?? it.status.readyReplicas;
export const policy: NetworkPolicyInput = { spec: { ingress: [{ from: [{ podSelector: {} }], ports: [{ port: 'http' }] }] } };
export const pod: PodInput = { spec: { containers: [{ name: 'a', resources: { limits: { cpu: 1, memory: '1Gi' } } }] } };
// @ts-expect-error: Go's zero value is no default
export const nameless: PodInput = { spec: { containers: [{ image: 'a' }] } };
// @ts-expect-error: not one of the enum
export const service: ServiceInput = { spec: { type: 'Loadbalancer' } };
`;

const cases = Object.entries(traps).flatMap(([name, [, good, bad]]) =>
  [...good, ...bad].map((value, index) => ({ name, value, file: `${name}-${index}.ts` })),
);

describe.each(Object.entries(compilers))('models in TypeScript %s', (_, compiler) => {
  let errors = [];

  beforeAll(async () => {
    const dir = folder({ 'read-forms.ts': readForms });
    await generateTypes(join(dir, 'types'), { sources: crds.map((manifest) => source(manifest)) });
    for (const { name, value, file } of cases) {
      write(dir, {
        [file]: literalModule({ apiVersion: 'example.com/v1', kind: `Trap${name}`, spec: { field: value } }),
      });
    }
    errors = await typeErrors(dir, compiler);
  });

  test('the generated code compiles, with awkward kinds, read forms and built-in kinds', () => {
    expect(errors.filter(({ file, line }) => line !== 2 || !cases.some((each) => each.file === file))).toEqual([]);
  });

  test.each(Object.keys(traps))('%s', (trap) => {
    const its = cases.filter(({ name }) => name === trap);
    const compiling = its.filter(({ file }) => !errors.some((error) => error.file === file));
    expect(compiling.map(({ value }) => value)).toEqual(traps[trap][1]);
  });
});
