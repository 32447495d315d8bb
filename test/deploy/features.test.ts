// An operator pays for no feature that it does not use: no code, no request and no right.
import { join } from 'node:path';
import { build } from 'esbuild';
import { defineKind } from 'opgen';
import { expect, test } from 'vitest';
import { unusedFeatures } from '../../generator/bundle/features.js';
import { generateProject } from '../../generator/project/generate.js';
import { features } from '../../runtime/features.js';
import { applyManifests, readManifests } from '../../runtime/tooling/manifests.js';
import { opgen, read } from '../generator/support.js';
import { until, useWorlds } from '../runtime/world.js';
import { readAudit } from '../support/audit.js';
import { checkout, linkPackages } from '../support/checkout.js';
import { startCollector } from '../support/collector.js';
import { launch } from '../support/launch.js';
import { scratch } from '../support/scratch.js';
import { projectFiles, rulesOf } from './project.js';

const newWorld = useWorlds();
const Widget = defineKind({ group: 'example.com', version: 'v1', plural: 'widgets' });

/** Builds the operator, and runs its bundle until it has handled one Widget. */
async function costsOf(context, handlers: string, options = '', flags: string[] = []) {
  const w = await newWorld(context);
  const files = { 'package.json': { type: 'module' }, 'tsconfig.json': read(checkout, 'templates/tsconfig.json.hbs') };
  const root = linkPackages(scratch({ ...projectFiles(handlers, options), ...files }), 'typescript-7');
  expect(await opgen(['build', '--no-image'], root)).toMatchObject({ status: 0 });
  const { sources } = JSON.parse(read(root, 'dist/operator.mjs.map'));
  // Other features and opgen's exports borrow small parts of the first two. The others are one file each.
  const mainFiles = {
    children: 'plan',
    admission: 'serve',
    'webhook-leftovers': 'feature',
    standalone: 'feature',
    need: 'feature',
  };
  const isBundled = (name: string) =>
    sources.some((path) => new RegExp(`/features/${name}/${mainFiles[name] ?? '(?!feature|on[.])'}`).test(path));

  await applyManifests(w.client, readManifests(join(root, 'deploy/setup')));
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: (await startCollector()).url };
  const settings = ['--kubeconfig', w.plane.kubeconfig, '--home-namespace', w.home, '--namespace', w.namespace];
  const before = (await readAudit(w.plane, 'op')).length;
  const operator = launch(process.execPath, [join(root, 'dist/operator.mjs'), ...settings, ...flags], { env });
  await operator.next(/Started/);
  await w.make(Widget, 'a', { spec: { size: 1 } });
  await until(async () => (await w.read(Widget, 'a')).status?.conditions?.[0].status === 'True');
  expect(await operator.stop(), operator.output).toBe(0);
  const requests = (await readAudit(w.plane, 'op')).slice(before);
  return {
    bundled: Object.keys(features).filter(isBundled),
    asked: [...new Set(requests.flatMap(({ resource }) => resource ?? []))].sort(),
    granted: [...new Set(rulesOf(root).map((rule) => rule.split(/[ :[]/)[1]))].sort(),
  };
}

test('a plain operator has only what a flag can call for, and asks only for its kind and its Leases', async (context) => {
  const plain = `// Words such as validate, children and timer count for nothing.
    export const sync = on.reconcile(Widget, { condition: 'Ready' }, ({ log }) => log.debug('validate children timer'));`;
  expect(await costsOf(context, plain)).toEqual({
    bundled: [
      'monitoring',
      'lifecycle',
      'standalone',
      'sharding',
      'namespace-selector',
      'cached-reads',
      'transform',
      'kopf',
      'need',
      'watches',
      'webhook-leftovers',
      'crashes',
      'watchdog',
      'kubeconfig',
    ],
    // It reads its home namespace once, and needs no right to.
    asked: ['leases', 'namespaces', 'widgets'],
    // Pods are asked for only in a Pod.
    granted: ['events', 'leases', 'pods', 'widgets', 'widgets/status'],
  });
});

test('an operator with every feature has them all, and each works from the bundle', async (context) => {
  const all = `
    export const sizes = index(Widget, ({ metadata, spec }) => [[metadata.name, spec.size]]);
    export const gone = on.delete(Widget, () => {});
    export const check = on.validate(Widget, () => {});
    export const tick = on.timer(Widget, { every: '1h', limit: limit({ rate: '1/s' }) }, ({ memo }) => void (memo.hasTicked = true));
    const clients = shared({ open: (name: string) => ({ name }) });
    const watches = [references(Secret, () => 'settings', { protect: true })];
    export const sync = on.reconcile(Widget, { owns: [ConfigMap], watches, condition: 'Ready' }, async ({ api, children, memo, use }) => {
      // An option that no search of the code would find.
      const options = JSON.parse(atob('${btoa('{"wait":true}')}'));
      await children.apply(ConfigMap, { metadata: { name: 'a' }, data: { size: String(sizes.get('a')) } }, options);
      await children.applyAll('{ apiVersion: v1, kind: ConfigMap, metadata: { name: b } }');
      await api.evict({ name: (await use(clients, 'none')).name });
      return memo.hasTicked ? undefined : { waiting: 'for the timer', requeueAfter: '100ms' };
    });`;
  const flags = ['--sharding', '--health-port', '0', '--webhook-url', 'https://127.0.0.1:0'];
  expect(await costsOf(context, all, 'tracing: true', flags)).toEqual({
    bundled: Object.keys(features),
    asked: [
      'configmaps',
      'leases',
      'mutatingwebhookconfigurations',
      'namespaces',
      'pods',
      'secrets',
      'validatingwebhookconfigurations',
      'widgets',
    ],
    granted: expect.arrayContaining([
      'configmaps',
      'pods/eviction',
      'secrets',
      'validatingwebhookconfigurations',
      'widgets/finalizers',
    ]),
  });
});

test("another cluster's subresources keep their calls in the bundle, with no right to them here", async () => {
  const handlers = `import { connect } from 'opgen';
    export const start = on.startup(async () => void (await (await connect('')).logs({ name: 'a' })));`;
  const root = scratch(projectFiles(handlers));
  const loaded = [];
  await generateProject(root, { report() {}, onLoad: (...found) => loaded.push(...found) });
  expect(unusedFeatures(root, ...loaded)).not.toHaveProperty('calls');
});

test('the YAML parser is loaded only by a call that needs it', async () => {
  const entryPoints = ['index', 'main', 'features/children/feature'].map((name) => `lib/runtime/${name}.js`);
  const options = { bundle: true, write: false, metafile: true, format: 'esm', platform: 'node', packages: 'external' };
  const { inputs } = (await build({ ...options, entryPoints, absWorkingDir: checkout, outdir: 'unwritten' })).metafile;
  const loaded = new Set(entryPoints);
  for (const file of loaded)
    for (const { path, kind } of inputs[file]?.imports ?? []) if (kind !== 'dynamic-import') loaded.add(path);
  expect([loaded.has('lib/runtime/features/children/manifests.js'), loaded.has('js-yaml')]).toEqual([true, false]);
});

test.for([
  ['stays in', `api.delete(ConfigMap, { name: 'a' })`, false],
  ['is left out', `api.get(ConfigMap, { name: 'a' })`, true],
])("the cleanup of an earlier release's children of an indexed kind %s with %s", async ([, call, isLeftOut]) => {
  const handlers = `
    export const names = index(ConfigMap, ({ metadata }) => [[metadata.name, true]]);
    export const sync = on.reconcile(Widget, async ({ api }) => void (await ${call}));`;
  const root = scratch(projectFiles(handlers, 'resources: [resource(k8s.ConfigMap)]'));
  const loaded = [];
  await generateProject(root, { report() {}, onLoad: (...found) => loaded.push(...found) });
  expect('children' in unusedFeatures(root, ...loaded)).toBe(isLeftOut);
});
