// `logs` and `exec` through a real API server, to a Pod whose node is a server of the test's.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import * as k8s from 'opgen/k8s';
import { expect, test } from 'vitest';
import { createApi } from '../../runtime/kube/api.js';
import { connect } from '../../runtime/kube/client.js';
import { applyManifests, readManifests } from '../../runtime/kube/manifests.js';
import { generated } from '../deploy/project.js';
import { opgen, read, run } from '../generator/support.js';
import { useWorlds } from '../runtime/world.js';
import { checkout, linkPackages } from '../support/checkout.js';
import { kubectl } from '../support/kubectl.js';
import { serveNodeStreams } from '../support/node-streams.js';
import { isShort } from '../support/size.js';
import { writeTree } from '../support/tree.js';

const worldOf = useWorlds({ audit: false });

async function onNode(context, logOf = () => '') {
  const world = await worldOf(context);
  const node = await serveNodeStreams(logOf);
  context.onTestFinished(() => node.close());
  const addresses = [{ type: 'InternalIP', address: '127.0.0.1' }];
  await world.make(k8s.Node, world.name);
  await world.edit(k8s.Node, world.name, {
    status: { addresses, daemonEndpoints: { kubeletEndpoint: { Port: node.port } } },
  });
  const spec = { nodeName: world.name, containers: [{ name: 'db', image: 'a' }] };
  return { ...world, node, pod: (await world.make(k8s.Pod, 'a', { spec })).metadata };
}

test('exec gives what kubectl does: both outputs and the exit code, with each argument as it was', async (context) => {
  const { api, pod, plane } = await onNode(context);
  const command = ['printf', '[%s]', 'a b', '', '&x=1#+%é\n', '$HOME'];
  const stdout = '[a b][][&x=1#+%é\n][$HOME]';
  expect(await kubectl(plane, ['exec', '-n', pod.namespace, 'a', '--', ...command])).toBe(stdout);
  expect(await api.exec(pod, command)).toEqual({ stdout, stderr: '', exitCode: 0 });
  // Input takes another protocol.
  for (const options of [{}, { stdin: '' }]) {
    expect(await api.exec(pod, ['sh', '-c', 'echo out; echo err >&2; exit 3'], options)).toEqual({
      stdout: 'out\n',
      stderr: 'err\n',
      exitCode: 3,
    });
    await expect(api.exec(pod, ['/no/such/program'], options)).rejects.toThrow('ENOENT');
  }
});

test('no span is told of a command, which may hold a password', async (context) => {
  const { pod, plane } = await onNode(context);
  const paths = [];
  const client = await connect({ kubeconfig: plane.kubeconfig, trace: ({ path }, call) => paths.push(path) && call() });
  context.onTestFinished(() => client.close());
  await createApi(client, { fieldManager: 'test' }).exec(pod, ['echo', 'hunter2']);
  expect(paths).toEqual([`/api/v1/namespaces/${pod.namespace}/pods/a/exec`]);
});

test('exec carries bytes both ways, ends the input, and refuses too much output', async (context) => {
  const { api, pod } = await onNode(context);
  const stdin = randomBytes(2 ** 20);
  const { stdout } = await api.exec(pod, ['cat'], { stdin, encoding: 'buffer', maxBytes: stdin.length });
  expect(stdout.equals(stdin)).toBe(true);
  for (const text of ['', '€'.repeat(50_000)])
    expect((await api.exec(pod, ['cat'], { stdin: text })).stdout).toBe(text);
  await expect(api.exec(pod, ['cat'], { stdin, maxBytes: stdin.length - 1 })).rejects.toThrow('wrote more than');
  expect((await api.exec(pod, ['head', '-c', '2'], { stdin: 'ab'.repeat(1000) })).stdout).toBe('ab');
});

test('a quiet command outlasts the request timeout, and one that is cut off has no result', async (context) => {
  const { api, pod, node, plane } = await onNode(context);
  const client = await connect({ kubeconfig: plane.kubeconfig, timeout: 2000 });
  context.onTestFinished(() => client.close());
  expect((await createApi(client, { fieldManager: 'test' }).exec(pod, ['sleep', '3'])).exitCode).toBe(0);

  const hasOpen = (count) => expect.poll(() => node.sockets.size).toBe(count);
  await hasOpen(0);
  const stop = new AbortController();
  const stopped = api.exec(pod, ['sleep', '60'], { signal: stop.signal }).catch(String);
  await hasOpen(1);
  stop.abort(new Error('enough'));
  expect(await stopped).toBe('Error: enough');

  const cut = api.exec(pod, ['sh', '-c', 'echo half; exec sleep 60']).catch((error) => error);
  await expect.poll(() => node.said).toContain('half\n');
  node.hangUp();
  expect(String(await cut)).toContain('may have run or still be running');
});

test('logs passes its options on, and never gives a log that was cut', async (context) => {
  const { api, pod } = await onNode(context, ({ pathname, search }) =>
    search.includes('tailLines') ? pathname + search : 'é'.repeat(10_000),
  );
  const options = { container: 'db', tailLines: 0, since: '2m', previous: true, timestamps: true, maxBytes: 1000 };
  expect(await api.logs(pod, options)).toBe(
    `/containerLogs/${pod.namespace}/a/db?limitBytes=5096&previous=true&sinceSeconds=120&tailLines=0&timestamps=true`,
  );
  expect(await api.logs(pod, { maxBytes: 20_000 })).toBe('é'.repeat(10_000));
  for (const maxBytes of [10, 19_999]) await expect(api.logs(pod, { maxBytes })).rejects.toThrow('has more than');
});

test.skipIf(isShort)(
  'a bundle holds only the calls that the operator may make, and they work there',
  async (context) => {
    const { plane, client, pod } = await onNode(context);
    const signs = [
      'Sec-WebSocket-Key',
      '"Eviction"',
      'no scale subresource',
      'boundObjectRef',
      'limitBytes',
      'CrashLoop',
    ];
    async function built(handlers: string, options = '') {
      const { root } = await generated(handlers, options);
      writeTree(root, {
        'package.json': { type: 'module' },
        'tsconfig.json': read(checkout, 'templates/tsconfig.json.hbs'),
      });
      const outcome = await opgen(['build', '--no-image'], linkPackages(root, 'typescript-7'));
      expect(outcome).toMatchObject({ status: 0, stderr: expect.not.stringContaining('Warning') });
      return { root, parts: signs.filter((sign) => read(root, 'dist/operator.mjs').includes(sign)) };
    }
    const permitted = "permissions: [{ kind: k8s.Pod, subresource: 'log', verbs: ['get'] }]";
    const lookalike = "export const h = on.create(Widget, () => void /a/.exec('a'));";
    expect((await built(lookalike, permitted)).parts).toEqual(['limitBytes']);

    const { root, parts } = await built(`export const h = on.startup(async ({ api }) => {
    const { stdout } = await api.exec({ name: 'a', namespace: '${pod.namespace}' }, ['cat'], { stdin: 'echoed' });
    console.log(stdout);
    process.exit(0);
  });`);
    expect(parts).toEqual(['Sec-WebSocket-Key']);
    await applyManifests(client, readManifests(join(root, 'deploy/setup')));
    const { status, stdout } = await run([join(root, 'dist/operator.mjs'), '--kubeconfig', plane.kubeconfig], root);
    expect([status, stdout]).toEqual([0, expect.stringContaining('echoed\n')]);
  },
  240_000,
);
