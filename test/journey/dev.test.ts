import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { startControlPlane } from 'opgen/testing';
import { expect, test } from 'vitest';
import { readKubeconfig } from '../../runtime/testing/kubeconfig.js';
import { kubectl } from '../support/kubectl.js';
import { sized } from '../support/size.js';
import { handlers, newProject, widget } from './project.js';

const stamping = (url: string, more = '') =>
  handlers(`export const stamp = on.reconcile(Widget, ({ patch }) => patch({ status: { url: ${url} } }));\n${more}`);
const urlOf = (cluster, name: string) => () =>
  kubectl(cluster, ['get', 'widget', name, '-o', 'jsonpath={.status.url}']);

const gadgets = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'gadgets.other.example' },
  spec: {
    group: 'other.example',
    scope: 'Cluster',
    names: { kind: 'Gadget', plural: 'gadgets' },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
};

test('dev follows edits to handlers, rights, webhooks and CRDs, and survives bad ones', async () => {
  const project = await newProject({ ...stamping("'one'"), 'crds/external/gadgets.json': gadgets });
  const dev = project.start(['dev'], { OPGEN_CONTEXT: 'production' });
  const [, kubeconfig] = await dev.next(/export KUBECONFIG='(.*)'\n/);
  const [, folder] = /PATH="\$PATH":'?([^'\n]*?)'? {2}#/.exec(dev.stdout) ?? [];
  const cluster = { kubeconfig, kubectl: folder ? join(folder, 'kubectl') : 'kubectl' };
  await kubectl(cluster, ['apply', '-f', join(project.root, 'samples')]);
  await kubectl(cluster, ['create', '-f', '-'], widget('gizmo'));
  await kubectl(cluster, ['get', 'gadgets']);
  const url = urlOf(cluster, 'gizmo');
  await expect.poll(url).toBe('one');
  const second = project.start(['dev']);
  expect([await second.ended, second.stderr]).toEqual([
    1,
    expect.stringContaining('is running in this project already'),
  ]);

  project.write(stamping("'two"));
  await dev.next(/widget.ts:3:\d+: Unterminated string.*\nThe previous version keeps running/);
  await kubectl(cluster, ['create', '-f', '-'], widget('meanwhile'));
  await expect.poll(urlOf(cluster, 'meanwhile')).toBe('one');

  project.write({
    'src/word.ts': "export const word = 'two';",
    ...stamping('word', "import { word } from '../word.js';\nexport const wrong: number = word;"),
  });
  await dev.next(/widget.ts:5:14: TS2322/);
  await expect.poll(url).toBe('two');
  // As editors save.
  project.write({ 'src/.word.swp': "export const word = 'three';" });
  renameSync(join(project.root, 'src/.word.swp'), join(project.root, 'src/word.ts'));
  await expect.poll(url).toBe('three');

  project.write(
    handlers(`import { AdmissionError } from 'opgen';
import { Namespace } from 'opgen/k8s';
export const stamp = on.reconcile(Widget, async ({ api, patch }) => {
  const refusal = await api.list({ ...Namespace, ...JSON.parse('{"plural":"nodes"}') }).catch(String);
  patch({ status: { url: \`\${(await api.get(Namespace, { name: 'default' }))?.status?.phase} \${refusal}\` } });
});
export const limit = on.validate(Widget, ({ object }) => {
  if (object.spec.size > 5) throw new AdmissionError('too large');
});`),
  );
  await expect
    .poll(url)
    .toMatch(/^Active .*system:serviceaccount:widget-operator-system:widget-operator.* cannot list resource "nodes"/s);
  const large = () =>
    kubectl(cluster, ['create', '--dry-run=server', '-f', '-'], widget('large', { size: 9 })).catch(String);
  await expect.poll(large).toContain('too large');

  project.write(stamping("'four'"));
  await expect.poll(url).toBe('four');
  await expect.poll(large).toContain('created');

  project.replace('crds/widgets.example.com.yaml', '[red, green, blue]', '[red, green, blue, mauve]');
  await dev.next(/Reloaded in .* \(crds\/widgets.example.com.yaml\)/);
  expect(project.read('src/generated/example.com/v1/widget.ts')).toContain('mauve');
  await expect
    .poll(() => kubectl(cluster, ['create', '-f', '-'], widget('mauve', { size: 1, color: 'mauve' })))
    .toContain('created');

  project.write(
    stamping("'five'", 'export const crash = on.startup(() => void setTimeout(() => process.exit(3), 200));'),
  );
  await dev.next(/ended with status 3.\nThe operator is not running/);
  project.write(stamping("'six'"));
  await expect.poll(url).toBe('six');

  const { server } = await readKubeconfig(kubeconfig);
  expect(await dev.stop('SIGINT')).toBe(0);
  await expect(fetch(server)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
  expect(existsSync(kubeconfig)).toBe(false);
  expect(readdirSync(join(project.root, '.opgen')).filter((name) => name.startsWith('opgen-'))).toEqual([]);
});

test.skipIf(sized(true, false)).each([false, true])(
  'dev --context takes over from a running operator, keeps it through a reload, and hands back (sharding: %s)',
  async (sharding) => {
    const [plane, project] = await Promise.all([startControlPlane(), newProject(stamping("'deployed'"))]);
    await using _ = plane;
    const env = { KUBECONFIG: plane.kubeconfig, OPGEN_SHARDING: String(sharding) };
    const homeless = await project.opgen(['run'], env);
    expect(homeless).toMatchObject({ status: 1, stderr: expect.stringMatching(/widget-operator-system.*--install/s) });

    const deployed = project.start(['run', '--install'], env);
    await deployed.next(/Applied deploy\/setup/);
    await kubectl(plane, ['create', '-f', '-'], widget('gizmo'));
    const url = urlOf(plane, 'gizmo');
    await expect.poll(url).toBe('deployed');
    const generation = () =>
      kubectl(plane, ['get', 'crd', 'widgets.example.com', '-o', 'jsonpath={.metadata.generation}']);
    const installed = await generation();

    project.write(stamping("'mine'"));
    project.replace('crds/widgets.example.com.yaml', '[red, green, blue]', '[mauve]');
    const dev = project.start(['dev', '--context', 'opgen-local'], env);
    await expect.poll(url).toBe('mine');
    await dev.next(/Running/);
    const turns = () => deployed.output.match(/Active as/g)?.length;
    expect(turns()).toBe(1);
    project.write(stamping("'mine again'"));
    await expect.poll(url).toBe('mine again');
    expect([turns(), await generation()]).toEqual([1, installed]);

    expect(await dev.stop('SIGINT')).toBe(0);
    await expect.poll(url).toBe('deployed');
    expect(await kubectl(plane, ['get', 'serviceaccounts,clusterroles,roles', '-A', '-o', 'name'])).not.toContain(
      'widget-operator-dev',
    );

    const killed = project.start(['dev', '--context', 'opgen-local'], env);
    await expect.poll(url).toBe('mine again');
    // This resolves only when the operator's process, which shares the output, has ended too.
    await killed.stop('SIGKILL');
    await expect.poll(url).toBe('deployed');
    expect(await deployed.stop()).toBe(0);
  },
);

test.skipIf(sized(true, false))('dev converts as a deployment does, from the save that adds a version', async () => {
  const integers = (name: string) => ({ type: 'object', properties: { [name]: { type: 'integer' } } });
  const [v1, v2] = [
    { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: integers('count') } },
    { name: 'v2', served: true, storage: false, schema: { openAPIV3Schema: integers('size') } },
  ];
  const withVersions = (...versions: object[]) => ({
    'crds/gadgets.json': { ...gadgets, spec: { ...gadgets.spec, versions } },
  });
  const project = await newProject(withVersions(v1));
  const dev = project.start(['dev']);
  const [, kubeconfig] = await dev.next(/export KUBECONFIG='(.*)'\n/);
  const [, folder] = /PATH="\$PATH":'?([^'\n]*?)'? {2}#/.exec(dev.stdout) ?? [];
  const cluster = { kubeconfig, kubectl: folder ? join(folder, 'kubectl') : 'kubectl' };
  const gadget = { apiVersion: 'other.example/v2', kind: 'Gadget', metadata: { name: 'a' }, size: 3 };
  const create = () => kubectl(cluster, ['create', '-f', '-'], gadget).catch(String);

  project.write(withVersions(v1, v2));
  await dev.next(/Finish src\/handlers\/gadget-v1-v2.ts/);
  // Had one of these gone through, it would have lost its size and taken the name.
  await expect.poll(create).toContain('size is not in v1');
  const stub = 'src/handlers/gadget-v1-v2.ts';
  const functions = '{ up: ({ count }) => ({ size: count }), down: ({ size }) => ({ count: size }) });';
  project.write({ [stub]: project.read(stub).replace(/{\n {2}up:.*/s, functions) });
  await expect.poll(create).toContain('created');
  const count = () => kubectl(cluster, ['get', 'gadgets.v1.other.example', 'a', '-o', 'jsonpath={.count}']);
  expect(await count()).toBe('3');

  project.write({ ...withVersions(v1), [stub]: 'export {};' });
  const strategy = ['get', 'crd', 'gadgets.other.example', '-o', 'jsonpath={.spec.conversion.strategy}'];
  await expect.poll(() => kubectl(cluster, strategy)).toBe('None');
  expect([await count(), await dev.stop('SIGINT')]).toEqual(['3', 0]);
});
