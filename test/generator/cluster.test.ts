import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { kubernetes } from '../../generator/crd/define/index.js';
import { manifestOf } from '../../generator/crd/define/manifest.js';
import { mainVersion } from '../../generator/crd/model.js';
import { findCrds } from '../../generator/crd/read.js';
import { sourcesAt } from '../../generator/crd/sources.js';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { generateTypes } from '../../generator/project/generate.js';
import { sampleOf } from '../../generator/project/sample.js';
import { connect } from '../../runtime/connect.js';
import * as k8s from '../../runtime/k8s/index.js';
import { createApi } from '../../runtime/kube/api.js';
import { startControlPlane } from '../../runtime/testing/index.js';
import { applyManifests } from '../../runtime/tooling/manifests.js';
import { documentsOf } from '../../runtime/tooling/yaml/documents.js';
import { kubectl } from '../support/kubectl.js';
import { sized } from '../support/size.js';
import { awkwardKinds } from './awkward-kinds.js';
import { pruningCases, STRAY } from './pruning-cases.js';
import {
  checked,
  crd,
  folder,
  hasShared,
  object,
  opgen,
  read,
  repository,
  shared,
  source,
  string,
  typeErrors,
  write,
} from './support.js';

const plane = await startControlPlane();
const client = await connect({ kubeconfig: plane.kubeconfig });
const api = createApi(client, { fieldManager: 'test' });
afterAll(() => {
  client.close();
  return plane.stop();
});

describe('YAML', () => {
  const scalars =
    `y N yes NO On off oN true TRUE tRUE ~ null Null = =~ 0755 0o755 0x1F 0b11 089 1_000 +1 -0x1 1e3 1.10 .5 1_0.5 1. e1 .
    1:30 2001-01-01 2001-01-01T00:00:00Z 0O7 1__0 _1 0x 1e 1E+3 -.5 0_7 v1.0`.split(/\s+/);
  const head = 'apiVersion: example.com/v1\nkind: Data\nmetadata: {name: a}\n';
  const viaKubectl = async (text) =>
    JSON.parse(await kubectl(plane, ['patch', '--local', '--type=merge', '-p={}', '-f-', '-ojson'], text));

  test('is read as kubectl reads it', async () => {
    const text = `${head}scalars:\n${scalars.map((scalar) => `- - '${scalar}'\n  - ${scalar}\n`).join('')}
keys: {on: 1, n: 2, 0x10: 3}
repeated: {a: 1, a: 2}
one: &one {a: 1, b: 1}
two: &two {a: 2, c: 2}
mergeFirst: {<<: *one, a: 3}
mergeLast: {a: 3, <<: *one}
mergeList: {<<: [*one, *two, {c: 4, d: 4}]}
nested:
  flow: [
    1,
2
  ]
  quoted: "one
two"
`;
    expect(documentsOf(source(text))[0].value).toEqual(await viaKubectl(text));
  });

  test('is written so that kubectl reads the same', async () => {
    const texts = [...scalars, '', ' a', 'a: b', '<<', 'a\n---\nb\n', '\n a\n\n', '#', '\u0085\u2028\t'];
    const value = {
      ...documentsOf(source(head))[0].value,
      texts,
      keys: Object.fromEntries(texts.map((text) => [text, 1e21])),
    };
    expect(await viaKubectl(toYaml(value))).toEqual(value);
    expect(documentsOf(source(toYaml(value))).map((document) => document.value)).toEqual([value]);
  });
});

describe('samples', () => {
  async function refusalsOf(crds) {
    await applyManifests(
      client,
      crds.map(({ manifest }) => manifest),
    );
    const refusals = await Promise.all(
      crds.map((crd) => {
        const version = mainVersion(crd);
        const { object, isValid } = sampleOf(crd, version);
        const kind = { ...crd, version: version.name, apiVersion: `${crd.group}/${version.name}` };
        return api.create(kind, object).then(
          () => (isValid ? [] : `${crd.name} was thought invalid`),
          (error) => `${crd.name}: ${error.message}`,
        );
      }),
    );
    return refusals.flat();
  }

  test('meet patterns, formats, limits and CEL rules', async () => {
    expect(await refusalsOf(awkwardKinds.map(checked))).toEqual([]);
  });

  test.skipIf(!hasShared)('of real CRDs are accepted', async () => {
    const projects = readdirSync(join(shared, 'corpus')).filter((name) => !name.endsWith('.md'));
    const sources = await Promise.all(projects.map((name) => sourcesAt(`corpus/${name}/crds`, shared)));
    const crds = findCrds(sources.flat(), () => {}).map(({ crd }) => crd);
    expect(await refusalsOf(crds.filter((_, index) => index % sized(6, 1) === 0))).toEqual([]);
  });

  test.each([
    ['cannot be met', { ...string, pattern: '^a$', minLength: 2 }],
    ['would take for ever to try', { ...string, minLength: 4000, pattern: '^(.+)+(.+)+\\b\\B$' }],
  ])('say so when a schema %s', (_, field) => {
    const impossible = checked(crd('Hard', object({ field }, { required: ['field'] })));
    expect(sampleOf(impossible, impossible.versions[0]).isValid).toBe(false);
  });
});

describe("Kubernetes' types in a CRD", () => {
  const template = {
    metadata: { labels: { app: 'a' }, annotations: { note: 'b' } },
    spec: {
      imagePullSecrets: [{ name: 'registry' }],
      containers: [
        {
          name: 'main',
          ports: [{ containerPort: 80, protocol: 'UDP' }],
          resources: { limits: { cpu: 2, memory: '1.5Gi' }, requests: { cpu: '100m' } },
          livenessProbe: { httpGet: { port: 'http' } },
          readinessProbe: { tcpSocket: { port: 80 } },
        },
      ],
    },
  };

  test('survive a round trip, merge by their list keys, and are validated', async () => {
    const batch = checked(crd('Batch', { $ref: 'k8s:JobSpec' }));
    await applyManifests(client, [batch.manifest]);
    const kind = { ...batch, version: 'v1', apiVersion: 'example.com/v1' };
    const metadata = { name: 'a', namespace: 'default' };
    expect((await api.apply(kind, { metadata, spec: { template } })).spec).toEqual({ template });

    const other = createApi(client, { fieldManager: 'other' });
    const add = (container) =>
      other.apply(kind, { metadata, spec: { template: { spec: { containers: [container] } } } });
    expect((await add({ name: 'side', ports: [{ containerPort: 81 }] })).spec.template.spec.containers).toEqual([
      ...template.spec.containers,
      { name: 'side', ports: [{ containerPort: 81, protocol: 'TCP' }] },
    ]);
    await expect(add({ name: 'side', resources: { limits: { cpu: 'lots' } } })).rejects.toThrow('should match');
    await expect(add({ name: 'side', imagePullPolicy: 'Often' })).rejects.toThrow('Unsupported value');
  });

  test('are each accepted by the server, and fit opgen/k8s both ways with no cast', async () => {
    const declared = readdirSync(join(repository, 'runtime/k8s')).flatMap((file) =>
      [...read(repository, `runtime/k8s/${file}`).matchAll(/^export interface (\w+)/gm)].map(([, name]) => name),
    );
    // A kind inside another is the kind as written.
    const all = declared.filter((name) => !declared.includes(`${name}Input`));
    const names = sized(['JobTemplateSpec', 'StatefulSetInput', 'ServiceSpec', 'Condition', 'PolicyRule'], all);
    const groups = names.flatMap((_, index) => (index % 40 === 0 ? [names.slice(index, index + 40)] : []));
    const manifests = groups.map((group, index) =>
      crd(`Holder${index}`, object(Object.fromEntries(group.map((name) => [name, { $ref: `k8s:${name}` }])))),
    );
    await applyManifests(
      client,
      manifests.map((manifest) => checked(manifest).manifest),
    );

    const dir = folder();
    await generateTypes(join(dir, 'types'), { sources: manifests.map((manifest) => source(manifest)) });
    const lines = groups.flatMap((group, index) =>
      group.map((name) => {
        const field = (form) => `NonNullable<NonNullable<own.Holder${index}${form}['spec']>['${name}']>`;
        const out = `export const read${name} = (it: ${field('')}): k8s.${name} => it;\n`;
        // These hold schemas to any depth, which a CRD can only keep as objects of unknown fields.
        if (/^(CustomResource|JSONSchemaProps)/.test(name)) return out;
        return `${out}export const write${name} = (it: k8s.${name}): ${field('Input')} => it;\n`;
      }),
    );
    const head = "import type * as k8s from 'opgen/k8s';\nimport type * as own from './types/index.js';\n";
    write(dir, { 'fit.ts': head + lines.join('') });
    expect(await typeErrors(dir)).toEqual([]);
  });
});

test('the server enforces all that defineCrd says', async () => {
  const spec = z.object({
    replicas: z.int().gt(0).default(1),
    color: z.enum(['red', 'blue']),
    shade: z.enum(['dark']).nullable().optional(),
    owner: z.email().optional(),
    since: z.iso.datetime().optional(),
    port: z.union([z.int().max(65535), z.string().regex(/^[a-z]+$/)]).optional(),
    code: z.union([z.string().regex(/^a/), z.string().length(2)]).optional(),
    users: z
      .array(z.object({ name: z.string() }))
      .meta(kubernetes({ listKeys: ['name'] }))
      .optional(),
    memory: z
      .unknown()
      .meta(kubernetes({ type: 'Quantity' }))
      .optional(),
    extra: z
      .unknown()
      .meta(kubernetes({ embeddedResource: true }))
      .optional(),
  });
  const v1 = {
    storage: true,
    spec,
    status: z.object({ replicas: z.int().optional() }),
    rules: [{ rule: 'self.spec.replicas < 10', message: 'too many' }],
    printerColumns: [{ name: 'Color', type: 'string', jsonPath: '.spec.color' }],
    scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
    selectableFields: ['.spec.color'],
  };
  const definition = { group: 'example.com', kind: 'Fleet', scope: 'Cluster', names: { shortNames: ['fl'] } };
  const versions = { v1beta1: { spec, deprecated: 'Use v1.' }, v1 };
  const fleet = checked(JSON.stringify(manifestOf({ ...definition, versions })));
  await applyManifests(client, [fleet.manifest]);
  const kind = { ...fleet, version: 'v1', apiVersion: 'example.com/v1' };
  const create = (fields) => api.create(kind, { metadata: { name: 'a' }, spec: { color: 'red', ...fields } });

  const bad = {
    replicas: 0,
    color: 'green',
    shade: 'light',
    owner: 'a',
    since: 'now',
    port: 70000,
    code: 'bbb',
    memory: 'x',
  };
  for (const [field, value] of Object.entries({ ...bad, users: [{ name: 'a' }, { name: 'a' }], extra: {} }))
    await expect(create({ [field]: value })).rejects.toThrow(`spec.${field}`);
  await expect(create({ replicas: 10 })).rejects.toThrow('too many');
  const extra = { apiVersion: 'v1', kind: 'ConfigMap', data: { a: 'b' } };
  const good = { shade: null, owner: 'a@example.com', since: '2030-01-01T00:00:00Z', port: 'http', code: 'bb', extra };
  expect((await create(good)).spec).toEqual({ ...good, color: 'red', replicas: 1 });

  await kubectl(plane, ['scale', 'fl/a', '--replicas=3']);
  expect(await kubectl(plane, ['get', 'fl', '--field-selector=spec.color=red'])).toMatch(/COLOR\na +red/);
  expect((await api.get(kind, { name: 'a' })).spec.replicas).toBe(3);
});

describe('pruning', () => {
  test('keeps just the fields that the types have room for', async () => {
    const cases = pruningCases(sized(120, 600));
    const manifests = cases
      .map((_, index) => index)
      .filter((index) => index % 60 === 0)
      .map((start) => {
        const fields = cases.slice(start, start + 60).map(({ schema }, index) => [`f${start + index}`, schema]);
        return crd(`Pruned${start / 60}`, object(Object.fromEntries(fields)));
      });
    await applyManifests(client, manifests);
    const dir = folder();
    await generateTypes(join(dir, 'types'), { sources: manifests.map((manifest) => source(manifest)) });

    const lines: { code: string; compiles: boolean; about: unknown }[] = [];
    for (const [index, { schema, values }] of cases.entries()) {
      const { kind, plural } = manifests[Math.floor(index / 60)]?.spec.names ?? {};
      const path = `/apis/example.com/v1/namespaces/default/${plural}`;
      const add = (form, value, compiles) => {
        const type = `NonNullable<kinds.${kind}${form}['spec']>['f${index}']`;
        const code = `export const v${lines.length}: ${type} = ${JSON.stringify(value)};`;
        lines.push({ code, compiles, about: JSON.stringify({ form, schema, value }) });
      };
      for (const { value, isTyped } of values) {
        const body = { apiVersion: 'example.com/v1', kind, metadata: { name: 'a' }, spec: { [`f${index}`]: value } };
        const answer = await client.request<typeof body>({ method: 'POST', path, query: { dryRun: 'All' }, body });
        const stored = answer.spec[`f${index}`];
        add('', stored, true);
        const isKept = JSON.stringify(stored).includes(STRAY) === JSON.stringify(value).includes(STRAY);
        if (isKept || isTyped) add('Input', value, isKept);
      }
    }
    const head = "import type * as kinds from './types/index.js';";
    const errors = await typeErrors(write(dir, { 'values.ts': [head, ...lines.map(({ code }) => code)].join('\n') }));
    expect(errors.filter(({ file }) => file !== 'values.ts')).toEqual([]);
    const refused = new Set(errors.map(({ line }) => line - 2));
    expect(lines.filter(({ compiles }, index) => compiles === refused.has(index)).map(({ about }) => about)).toEqual(
      [],
    );
    expect(refused.size).toBeGreaterThan(cases.length / 4);
  });
});

describe('--from-cluster', () => {
  const generate = (dir, name) =>
    opgen(['generate', '--external', '--kubeconfig', plane.kubeconfig, '--from-cluster', name], dir);

  test('copies a CRD without what the server added', async () => {
    await applyManifests(client, [crd('Remote')]);
    const dir = folder();
    expect(await generate(dir, 'remotes.example.com')).toMatchObject({ status: 0 });
    const [{ value }] = documentsOf(source(read(dir, 'crds/external/remotes.example.com.yaml')));
    expect(value).toEqual({
      ...crd('Remote'),
      spec: expect.objectContaining({ versions: crd('Remote').spec.versions }),
    });
    expect(read(dir, 'src/generated/example.com/v1/remote.ts')).toContain('size?: number;');
  });

  test('names the server that lacks the CRD', async () => {
    expect(await generate(folder(), 'nothing')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(`${plane.url} has no CRD named nothing`),
    });
  });
});

describe('built-in kinds', () => {
  const kinds = new Map(Object.entries(k8s));

  test("are the server's own, and have the types of what it sends", async () => {
    const metadata = { name: 'wire', namespace: 'default' };
    const labels = { app: 'wire' };
    const resources = { limits: { cpu: 1 } };
    const spec = { containers: [{ name: 'a', image: 'a', resources }], volumes: [{ name: 'a', projected: {} }] };
    const template = { metadata: { labels }, spec };
    const inputs = {
      Pod: { spec },
      Deployment: { spec: { selector: { matchLabels: labels }, template } },
      StatefulSet: { spec: { selector: { matchLabels: labels }, template } },
      DaemonSet: { spec: { selector: { matchLabels: labels }, template } },
      CronJob: {
        spec: {
          schedule: '@daily',
          jobTemplate: { spec: { template: { spec: { ...spec, restartPolicy: 'Never' } } } },
        },
      },
      HorizontalPodAutoscaler: {
        spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'wire' } },
      },
      NetworkPolicy: { spec: { ingress: [{ from: [{ podSelector: {} }] }] } },
      EndpointSlice: { addressType: 'IPv4' },
      Event: { involvedObject: metadata },
      CSINode: { spec: { drivers: [] } },
      Node: {},
      Role: {},
      Secret: {},
      PodDisruptionBudget: {},
    };
    for (const [name, input] of Object.entries(inputs)) await api.create(kinds.get(name), { metadata, ...input });

    const modules = {};
    for (const [name, kind] of [...kinds].filter(([name]) => !/Review$|^Binding$|^ComponentStatus$/.test(name))) {
      const objects = (await api.list(kind))
        .slice(0, 5)
        .map((object) => ({ ...object, metadata: { ...object.metadata, managedFields: undefined } }));
      if (inputs[name]) expect(objects).not.toEqual([]);
      modules[`${name}.ts`] =
        `import type { ${name} } from 'opgen/k8s';\nexport const all: ${name}[] = ${JSON.stringify(objects)};`;
    }
    expect(await typeErrors(folder(modules))).toEqual([]);
  });
});
