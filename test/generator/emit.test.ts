import fc from 'fast-check';
import { expect, test } from 'vitest';
import { indexModule } from '../../generator/emit/index-module.js';
import { checked, crd, integer, list, moduleOf, object, string, version } from './support.js';

const namesIn = (module) => [...module.matchAll(/^export (?:interface|type) (\w+)/gm)].map(([, name]) => name);

test('a module reads as if written by hand', async () => {
  const probe = object({ path: string });
  const spec = object(
    {
      replicas: { ...integer, description: 'How many.', default: 1, minimum: 0, maximum: 10, exclusiveMaximum: true },
      hosts: list({ ...string, pattern: '^[a-z]+$' }, { maxItems: 4 }),
      legacy: { ...string, description: 'The old way.\n\nDeprecated: use hosts.' },
      liveness: probe,
      readiness: probe,
    },
    { required: ['hosts'], 'x-kubernetes-validations': [{ rule: 'self.replicas != 3', message: 'not three' }] },
  );
  const module = await moduleOf(crd('App', spec, { deprecated: true, deprecationWarning: 'Use v2.' }));
  expect(module).toContain('/** @deprecated Use v2. */\nexport const App =');
  expect(module).toContain('  /** @rule not three */\n  spec?: AppSpecInput;');
  expect(module.slice(module.indexOf('export interface AppSpec '))).toBe(`export interface AppSpec {
  /**
   * How many.
   * @default 1
   * @minimum 0
   * @exclusiveMaximum 10
   */
  replicas: number;
  /**
   * @maxItems 4
   * @items pattern ^[a-z]+$
   */
  hosts: string[];
  /**
   * The old way.
   *
   * Deprecated: use hosts.
   * @deprecated
   */
  legacy?: string;
  liveness?: AppSpecLiveness;
  readiness?: AppSpecReadiness;
}

export interface AppSpecInput extends Omit<AppSpec, 'replicas'> {
  /**
   * How many.
   * @default 1
   * @minimum 0
   * @exclusiveMaximum 10
   */
  replicas?: number;
}

export interface AppSpecLiveness {
  path?: string;
}

// A shape that repeats is written once. These are its other names.
export type AppSpecReadiness = AppSpecLiveness;
`);
});

test('a deep type has a short name', async () => {
  const path = [
    'template',
    'spec',
    'affinity',
    'requiredDuringSchedulingIgnoredDuringExecution',
    'terms',
    'matchFields',
  ];
  const spec = path.reduceRight((schema, key) => object({ [key]: schema }), object({ key: string }));
  expect(namesIn(await moduleOf(crd('App', spec)))).toContainEqual(
    expect.stringMatching(/^AppTermsMatchFields_\w{4}$/),
  );
});

test('a name stays with its path when another field is added, even one of the same shape or with the same field names', async () => {
  const key = fc.constantFrom('tls', 'input', 'secretRef', 'requiredDuringSchedulingIgnored');
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      fc.constant(object({ name: string })),
      fc.dictionary(key, tie('tree'), { minKeys: 1 }).map((fields) => object({ ...fields })),
    ),
  }));
  /** The lines that say which type each field of each interface has. */
  const usesIn = (module) =>
    [...module.matchAll(/^export interface (\w+) \{\n([^}]*)\}/gm)].flatMap(([, name, body]) =>
      body.split('\n').map((line) => [`${name}.${line.split(':')[0]}`, line]),
    );
  await fc.assert(
    fc.asyncProperty(tree, tree, fc.boolean(), async (main, other, isCopy) => {
      const before = await moduleOf(crd('App', object({ main })));
      const after = await moduleOf(crd('App', object({ added: isCopy ? main : other, main })));
      expect(namesIn(after)).toEqual(expect.arrayContaining(namesIn(before)));
      const uses = new Map(usesIn(after));
      for (const [field, line] of usesIn(before)) expect(uses.get(field) ?? line).toBe(line);
    }),
    { seed: 7, numRuns: 60 },
  );
});

test('the index has storage versions, and the own kind keeps a shared name', () => {
  const schema = object({});
  const versions = [
    version('v1', schema, { storage: false }),
    version('v2', schema),
    version('v3', schema, { storage: false }),
  ];
  const ours = checked(crd('Gateway', undefined, { versions }));
  const theirs = checked(crd('Gateway', undefined, { group: 'mesh.io' }));
  expect(indexModule([ours, theirs], new Set([ours])).split('\n')).toEqual([
    "export { Gateway, type GatewayFilter, type GatewayInput } from './example.com/v2/gateway.js';",
    expect.stringMatching(/^export \{ Gateway as MeshIoGateway, .* from '.\/mesh.io\/v1\/gateway.js';$/),
    '',
  ]);
});
