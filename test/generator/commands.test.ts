import { expect, test } from 'vitest';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { crd, folder, opgen, read, snapshot, string, write } from './support.js';

const yaml = toYaml(crd('Thing'));

test('init makes a project in a new folder, once', async () => {
  const dir = folder();
  const first = await opgen(['init', 'my operator'], dir);
  expect(first).toMatchObject({ status: 0, stdout: expect.stringContaining('created src/handlers/widget.ts') });
  expect(first.stderr).toContain("cd 'my operator'");
  expect(await opgen(['init', 'my operator'], dir)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is there already'),
  });
});

test('generate reads standard input, and --check exits 1 once the output is stale', async () => {
  const dir = folder();
  expect(await opgen(['generate', '-'], dir, { input: yaml })).toMatchObject({ status: 0 });
  expect(await opgen(['generate', '--check'], dir)).toMatchObject({ status: 0, stdout: '' });
  write(dir, { 'crds/things.example.com.yaml': toYaml(crd('Thing', string)) });
  expect(await opgen(['generate', '--check'], dir)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('stale src/generated/example.com/v1/thing.ts'),
  });
});

test('--types-only writes types and nothing else, and stays quiet under VERBOSE', async () => {
  const dir = folder({ 'a.yaml': yaml });
  const { stdout } = await opgen(['generate', '--types-only', '--out', 'out', 'a.yaml'], dir, {
    env: { VERBOSE: '1' },
  });
  expect(stdout).toBe('created example.com/v1/thing.ts\ncreated index.ts\n');
  expect(Object.keys(snapshot(dir)).filter((path) => !path.startsWith('out'))).toEqual(['a.yaml']);
});

test.each([
  [['missing.yaml'], 'Cannot read missing.yaml: no such file or folder.'],
  [['good.yaml', 'broken.yaml'], 'broken.yaml:2:'],
  [['role.yaml'], 'Found no CustomResourceDefinition with a schema in role.yaml.'],
  [['-'], 'Found no CustomResourceDefinition with a schema in standard input.'],
  [[], 'Run opgen generate FILE'],
  [['--from-cluster', 'things.example.com'], 'no-such-kubeconfig'],
])('generate %j gets one message, and writes nothing', async (args, message) => {
  const dir = folder({ 'good.yaml': yaml, 'broken.yaml': 'a: 1\nb: c: d', 'role.yaml': 'kind: Role' });
  const before = snapshot(dir);
  const { status, stdout, stderr } = await opgen(['generate', ...args], dir);
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr).toContain(message);
  expect(stderr).toMatch(/^Error: .*\n(.*\n)?$/);
  expect(snapshot(dir)).toEqual(before);
});

test.each(['SIGINT', 'SIGTERM'])('a %s while generate writes leaves the project as it was', async (signal) => {
  const dir = folder({ 'thing.yaml': yaml, 'other.yaml': toYaml(crd('Other')) });
  await opgen(['generate', 'thing.yaml'], dir);
  // The operator is loaded by a child of the command, when the types and stubs are on disk.
  const operator = `${read(dir, 'src/operator.ts')}process.kill(process.ppid, '${signal}');\n`;
  write(dir, { 'src/operator.ts': operator });
  const before = snapshot(dir);
  expect(await opgen(['generate', 'other.yaml'], dir)).toMatchObject({ status: signal, stdout: '', stderr: '' });
  expect(snapshot(dir)).toEqual(before);
});

/** The packages whose code a command runs, as V8's coverage sees them. */
async function packagesLoadedBy(args, dir) {
  const coverage = folder();
  expect(await opgen(args, dir, { env: { NODE_V8_COVERAGE: coverage } })).toMatchObject({ status: 0 });
  const urls = Object.values(snapshot(coverage)).flatMap((text) => JSON.parse(text).result.map(({ url }) => url));
  return [...new Set(urls.flatMap((url) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1] ?? []))];
}

test('--help loads none of the heavy packages', async () => {
  const packages = await packagesLoadedBy(['--help'], folder());
  expect(packages).toContain('@oclif/core');
  const heavy = /ts-morph|typescript|handlebars|@kubernetes|esbuild|js-yaml|pino|prom-client|^tar$|x509|cel-js/;
  expect(packages.filter((name) => heavy.test(name))).toEqual([]);
});
