import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../generator/crd/limits.js';
import { distinct, findCrds, textOf } from '../../generator/crd/read.js';
import { sourcesAt } from '../../generator/crd/sources.js';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { documentsOf } from '../../runtime/tooling/yaml/documents.js';
import { closedAddress, serve } from '../support/scratch.js';
import { crd, folder, object, source, string, version } from './support.js';

const manifest = crd('Thing', object({ name: { ...string, description: 'Größe {{ .Values.x }}' } }));
const yaml = toYaml(manifest);
const utf16 = (text) => Buffer.from(text, 'utf16le');
const patch =
  'apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: things.example.com}\n';
const v1beta1 = `${patch.replace('/v1', '/v1beta1')}spec: {group: example.com, version: v1, names: {kind: Thing}}\n`;

async function readFiles(files, argument = '.') {
  const warnings = [];
  const found = distinct(findCrds(await sourcesAt(argument, folder(files)), (warning) => warnings.push(warning)));
  return { found, warnings };
}

const refusalOf = (content) => () => findCrds([source(content)], () => {});

test('a patch that would change a CRD is not passed by in silence', async () => {
  const served = `${patch}spec: {versions: [{name: v1, served: false}]}`;
  const { found, warnings } = await readFiles({ 'a.yaml': yaml, 'served.yaml': served });
  expect(found.map(({ crd }) => crd.manifest)).toEqual([manifest]);
  expect(warnings).toEqual([expect.stringContaining('served.yaml:1: this patch is not applied')]);
});

describe('one CRD, however it was saved', () => {
  const fromServer = {
    ...manifest,
    metadata: {
      ...manifest.metadata,
      uid: 'u',
      resourceVersion: '1',
      managedFields: [],
      annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
    },
    status: { storedVersions: ['v1'] },
  };

  test.each(
    Object.entries({
      'with a byte order mark': { 'a.yaml': `\ufeff${yaml}` },
      'with CRLF': { 'a.yaml': `---\n${yaml}---\n`.replaceAll('\n', '\r\n') },
      'with CR': { 'a.yaml': yaml.replaceAll('\n', '\r') },
      'as UTF-16': { 'a.yaml': utf16(`\ufeff${yaml}`) },
      'as big-endian UTF-16': { 'a.yaml': utf16(`\ufeff${yaml}`).swap16() },
      'as UTF-16 with no mark': { 'a.YML': utf16(yaml) },
      'as JSON with tabs': { 'a.json': JSON.stringify(manifest, undefined, '\t') },
      'as a JSON array': { 'a.json': JSON.stringify([manifest]) },
      'in a List from a cluster': { 'a.yaml': toYaml({ apiVersion: 'v1', kind: 'List', items: [fromServer] }) },
      'among other documents': {
        'a.yaml': `%YAML 1.1\n---\n# none\n--- # one\nkind: Role\n...\n---\n\ufeff${yaml}---\ntext`,
      },
      'twice, alike': { 'a.yaml': yaml, 'b/c/d.json': JSON.stringify(manifest) },
      'beside kustomize files': {
        'bases/a.yaml': yaml,
        'patches/webhook.yaml': `${patch}spec: {conversion: {strategy: Webhook}}`,
        'config.yaml': 'varReference:\n- kind: CustomResourceDefinition\n  path: metadata',
      },
      'beside files that are no YAML': {
        'a.yaml': yaml,
        'tsconfig.json': '{ // no',
        'node_modules/b.yaml': v1beta1.replace('things', 'x'),
      },
      'beside its v1beta1 form': { 'a.yaml': v1beta1, 'b.yaml': yaml },
    }),
  )('%s', async (_, files) => {
    const { found, warnings } = await readFiles(files);
    expect(found.map(({ crd }) => crd.manifest)).toEqual([manifest]);
    expect(documentsOf(source(textOf(found[0]))).map(({ value }) => value)).toEqual([manifest]);
    expect(warnings).toEqual([]);
  });

  test('in a folder that links to itself', async () => {
    const dir = folder({ 'a.yaml': yaml });
    symlinkSync(dir, join(dir, 'loop'));
    expect((await sourcesAt('.', dir)).map(({ name }) => name)).toEqual(['a.yaml']);
  });

  test('at a URL that redirects', async () => {
    const host = await serve(({ url }, response) =>
      url === '/crd' ? response.end(yaml) : response.writeHead(302, { location: '/crd' }).end(),
    );
    expect(await sourcesAt(`http://${host}/latest?token=secret`, '.')).toEqual([
      { name: `http://${host}/latest`, text: yaml },
    ]);
  });
});

describe('warnings', () => {
  const withSpec = (spec) => yaml.replace(/ {12}spec:.*/s, `            spec: ${spec}\n`);
  const line = withSpec('').split('\n').length - 1;

  test.each([
    ['{type: object, properties: {on: {type: string}}}', 'kubectl reads the key on as "true"'],
    ['{type: string, example: No}', 'kubectl reads No as false'],
    ['{type: number, default: n/a}', 'default is not of type number'],
    ['{type: string, type: string}', 'the key "type" is repeated'],
    ['{type: string, enum: [1.10]}', 'enum[0] is not of type string'],
    ['{type: object, requried: [a]}', 'requried is no keyword'],
  ])('%s', async (spec, message) => {
    const { warnings } = await readFiles({ 'a.yaml': withSpec(spec) });
    expect(warnings).toEqual([expect.stringContaining(message)]);
    expect(warnings[0]).toContain(`a.yaml:${line}: `);
  });

  test('none for a quoted word, or where a boolean is meant', async () => {
    const { warnings } = await readFiles({ 'a.yaml': withSpec("{type: string, enum: ['on'], nullable: yes}") });
    expect(warnings).toEqual([]);
  });
});

describe('refusals name the cause and the place', () => {
  const lineOf = (text) => yaml.split('\n').findIndex((line) => line.includes(text)) + 1;

  test.each([
    ['scope: Namespaced', 'scope: namespaced', 'spec.scope is "namespaced", and must be Namespaced or Cluster'],
    ['group: example.com', 'group: ../../outside.com', 'spec.group is "../../outside.com"'],
    ['kind: Thing', 'kind: "A\'); evil(\'"', 'spec.names.kind is'],
    ['- name: v1', '- name: ../v1', 'spec.versions[0].name is "../v1"'],
    ['name: things.example.com', 'name: thing.example.com', 'must be things.example.com'],
    ['name: things.example.com', 'name: "{{ .Values.name }}"', 'helm template'],
    ['group: example.com', 'group: {{ .Values.group }}', 'helm template'],
    ['served: true', 'served: "true"', 'served must be true or false'],
    ['type: string', 'type: str', 'spec.properties.name.type must be one of'],
    ['type: string', '$ref: file:///etc/passwd', '$ref "file:///etc/passwd" is a URL'],
    ['type: string', 'required: [on]', 'required must be a list of strings'],
    ['scope: Namespaced', 'scope: a: b', 'cannot read this YAML'],
    ['scope: Namespaced', 'scope: *nowhere', 'the alias *nowhere has no anchor'],
    ['scope: Namespaced', 'scope: &a [*a]', 'is inside its own anchor'],
    ['scope: Namespaced', 'scope: !!js/function x', 'unknown'],
  ])('%s as %s', (from, to, message) => {
    const refusal = refusalOf(`kind: Role\n---\n${yaml.replace(from, to)}`);
    expect(refusal).toThrow(message);
    expect(refusal).toThrow(`input.yaml:${lineOf(from) + 2}:`);
  });

  test.each([
    [crd('Thing', object({ a: { description: 'x' } })), 'a needs a type'],
    [crd('Thing', object({ a: { ref: 'k8s:JobSpec' } })), 'a.ref must be spelt $ref'],
    [crd('Thing', { type: 'array' }), 'spec is an array, and needs items'],
    [crd('Thing', object({ a: 'string' })), 'a must be a schema'],
    [crd('Thing', undefined, { storage: false }), 'exactly one version with storage: true'],
    [crd('Thing', undefined, { versions: [{ name: 'v1' }] }), 'needs schema.openAPIV3Schema'],
    [
      crd('Thing', undefined, { versions: [version('v1', object({})), version('v1', object({}))] }),
      'repeats the version v1',
    ],
    [v1beta1, 'To convert it'],
    [`\`\`\`yaml\n${yaml}\`\`\``, 'Remove the Markdown fence'],
    [yaml.replace(': ', ':\u00a0'), 'There is a no-break space'],
    [JSON.stringify(manifest, undefined, 2).replace('\n', '\n  // mine\n'), 'Neither JSON nor YAML has //'],
    [`// mine\n${JSON.stringify(manifest, undefined, 2)}`, 'Neither JSON nor YAML has //'],
    ['kind: Secret\nstringData:\n  password: a: b', /cannot read this YAML: [^\n]*$/],
    [`{{- if .Values.crds }}\n${yaml}{{- end }}`, 'helm template CHART --include-crds | opgen generate -'],
  ])('%#', (content, message) => expect(refusalOf(content)).toThrow(message));

  test('two definitions of one CRD, or of one kind', async () => {
    await expect(readFiles({ 'a.yaml': yaml, 'b.yaml': `---\n${toYaml(crd('Thing'))}` })).rejects.toThrow(
      'things.example.com has two different definitions, at a.yaml:1 and b.yaml:2',
    );
    await expect(readFiles({ 'a.yaml': yaml, 'b.yaml': yaml.replaceAll('things', 'items') })).rejects.toThrow(
      'The kind Thing in example.com has two different definitions',
    );
  });

  test('text in another encoding', () =>
    expect(readFiles({ 'a.yaml': Buffer.from(yaml, 'latin1') })).rejects.toThrow(
      `a.yaml:${lineOf('Größe')}: this is neither UTF-8`,
    ));

  test('a URL that gives no CRD', async () => {
    const host = await serve(({ url }, response) =>
      response.writeHead(url === '/page' ? 200 : 404).end('<!DOCTYPE html>'),
    );
    await expect(sourcesAt(`http://${host}/a`, '.')).rejects.toThrow(`http://${host}/a: the server answered 404`);
    await expect(sourcesAt(`http://${host}/page`, '.')).rejects.toThrow('is a web page');
    await expect(sourcesAt(`http://me:secret@${host}/a`, '.')).rejects.toThrow(
      `Cannot fetch http://${host}/a with a password`,
    );
    await expect(sourcesAt(`http://${await closedAddress()}/a`, '.')).rejects.toThrow('ECONNREFUSED');
  });
});

describe('limits', () => {
  const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
  const nested = (depth) => times(depth, () => 0).reduce((schema) => object({ a: schema }), string);

  test('size', async () => {
    const dir = folder({ 'a.yaml': '' });
    truncateSync(join(dir, 'a.yaml'), LIMITS.bytes + 1);
    await expect(sourcesAt('a.yaml', dir)).rejects.toThrow('a.yaml is larger than the limit of 64 MiB');
    const host = await serve((_, response) => response.end(Buffer.alloc(LIMITS.bytes + 1)));
    await expect(sourcesAt(`http://${host}/`, dir)).rejects.toThrow('larger than the limit');
  });

  test('aliases that multiply, or nest', () => {
    const bomb = times(30, (n) => `a${n + 1}: &a${n + 1} [${times(9, () => `*a${n}`)}]`);
    expect(refusalOf(['a0: &a0 x', ...bomb].join('\n'))).toThrow('aliases expand to more than the limit of 16 MiB');
    const chain = times(300, (n) => `a${n + 1}: &a${n + 1} [*a${n}]`);
    expect(refusalOf(['a0: &a0 x', ...chain].join('\n'))).toThrow('aliases nest deeper than the limit of 256');
  });

  test('depth', () => {
    expect(refusalOf(crd('Thing', nested(60)))).not.toThrow();
    expect(refusalOf(crd('Thing', nested(70)))).toThrow('is nested deeper than the limit of 64');
    expect(refusalOf('['.repeat(100_000))).toThrow(/input.yaml:1:.*256/);
  });

  test('number of fields', () => {
    const wide = object(Object.fromEntries(times(LIMITS.schemaNodes, (n) => [`f${n}`, string])));
    expect(refusalOf(JSON.stringify(crd('Thing', wide)))).toThrow('is past the limit of 100000 fields');
  });
});
