// With no node. test/cluster/calls.test.ts has these calls on Pods that run.

import { join } from 'node:path';
import { on } from 'opgen';
import * as k8s from 'opgen/k8s';
import { testOperator } from 'opgen/testing';
import { expect, test } from 'vitest';
import { connect } from '../../runtime/connect.js';
import { createApi } from '../../runtime/kube/api.js';
import { defineKind } from '../../runtime/kube/kind.js';
import { applyManifests, readManifests } from '../../runtime/tooling/manifests.js';
import { generated } from '../deploy/project.js';
import { opgen, read, run } from '../generator/support.js';
import { crdOf, Late, messages, useWorlds, Widget } from '../runtime/world.js';
import { checkout, linkPackages } from '../support/checkout.js';
import { sized } from '../support/size.js';
import { writeTree } from '../support/tree.js';

const worldOf = useWorlds();

const labels = { app: 'a' };
const pod = { spec: { containers: [{ name: 'db', image: 'a' }] } };
const workload = { spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, ...pod } } };

async function through(world, { onTestFinished }, scope = {}, options = {}) {
  const proxy = await world.proxy();
  const client = await connect({ kubeconfig: proxy.kubeconfig, ...options });
  onTestFinished(() => client.close());
  return { proxy, client, api: createApi(client, { fieldManager: 'test', namespace: world.namespace, ...scope }) };
}

test('an eviction that a budget forbids fails at once, and one that is throttled is tried again', async (context) => {
  const world = await worldOf(context);
  const { proxy, api } = await through(world, context);
  const { metadata } = await world.make(k8s.Pod, 'a', pod, { labels });
  const running = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  await world.edit(k8s.Pod, 'a', { status: running });
  await world.make(k8s.PodDisruptionBudget, 'quorum', { spec: { minAvailable: 1, selector: { matchLabels: labels } } });
  const budget = (status) => world.edit(k8s.PodDisruptionBudget, 'quorum', { status });
  await budget({ observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0 });

  await expect(api.evict(metadata)).rejects.toMatchObject({
    code: 429,
    message: expect.stringMatching(/Pod world-\d+\/a cannot be evicted now.*quorum/),
    causes: [{ reason: 'DisruptionBudget' }],
  });
  expect(proxy.requests.map(({ verb }) => verb)).toEqual(['get', 'create']);

  await budget({ currentHealthy: 3, disruptionsAllowed: 2 });
  const throttle = proxy.inject({ subresource: 'eviction' }, { status: 429 }, { times: 1 });
  expect([await api.evict({ name: 'a' }), throttle.hits]).toEqual([true, 1]);
  expect([await world.read(k8s.Pod, 'a'), await api.evict(metadata)]).toEqual([undefined, false]);
});

test('an eviction spares a namesake that comes while it is under way', async (context) => {
  const world = await worldOf(context);
  const { proxy, api } = await through(world, context);
  const { metadata } = await world.make(k8s.Pod, 'a', pod);
  const held = proxy.inject({ subresource: 'eviction' }, { hold: 'request' });
  const evicted = api.evict(metadata);
  await expect.poll(() => held.hits).toBe(1);
  await world.api.delete(k8s.Pod, metadata);
  const namesake = await world.make(k8s.Pod, 'a', pod);
  // For a Pod that is pending, the server would itself try again for ten seconds.
  await world.edit(k8s.Pod, 'a', { status: { phase: 'Running' } });
  held.remove();
  expect([await evicted, (await world.read(k8s.Pod, 'a')).metadata.uid]).toEqual([false, namesake.metadata.uid]);
});

test("a Pod's status can be patched after a call that was the client's first for Pods", async (context) => {
  const world = await worldOf(context);
  const { api } = await through(world, context);
  await world.make(k8s.Pod, 'a', pod);
  await api.evict({ name: 'missing' });
  await api.patch(k8s.Pod, { name: 'a' }, { status: { message: 'seen' } });
  expect((await world.read(k8s.Pod, 'a')).status.message).toBe('seen');
});

test('a kind that does not say whether it has a status subresource has its status written', async (context) => {
  const world = await worldOf(context);
  const { api } = await through(world, context);
  await world.make(k8s.Pod, 'a', pod);
  const Pod = defineKind({ group: '', version: 'v1', kind: 'Pod', plural: 'pods', namespaced: true });
  await api.patch(Pod, { name: 'a' }, { status: { message: 'seen' } });
  expect((await world.read(k8s.Pod, 'a')).status.message).toBe('seen');
});

test('scale sets the replicas of any kind with that subresource, and keeps the Scale out of the cache', async (context) => {
  const { api, client, make, read, start } = await worldOf(context);
  const seen = [];
  const grow = on.reconcile(k8s.Deployment, async ({ object, api }) => {
    seen.push([object.kind, object.spec.replicas]);
    if (object.spec.replicas < 2) await api.scale(k8s.Deployment, object.metadata, 2);
  });
  const t = await start({ grow });
  await make(k8s.Deployment, 'a', workload);
  await t.settle();
  expect(seen).toEqual([1, 2].map((replicas) => ['Deployment', replicas]));

  const crd = crdOf(Late);
  crd.spec.versions[0].subresources.scale = { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' };
  await applyManifests(client, [crd]);
  await make(Late, 'a', { spec: { size: 2 } });
  await api.patch(Late, { name: 'a' }, { status: { size: 2 } });
  expect(await api.scale(Late, { name: 'a' }, 0)).toEqual({ replicas: 0, current: 2 });
  expect((await read(Late, 'a')).spec.size).toBe(0);

  await make(Widget, 'a');
  for (const kind of [Widget, k8s.DaemonSet])
    await expect(api.scale(kind, { name: 'a' }, 1)).rejects.toThrow('has no scale subresource');
  await expect(api.scale(Late, { name: 'b' }, 1)).rejects.toMatchObject({ reason: 'NotFound' });
  for (const count of [Number.NaN, -1, 1.5, undefined])
    await expect(api.scale(Late, { name: 'a' }, count)).rejects.toThrow('a whole number');
});

test('a token has the audience, the lifetime and the bond that were asked for', async (context) => {
  const { api, make, namespace } = await worldOf(context);
  await make(k8s.ServiceAccount, 'reader');
  const boundTo = await make(k8s.Secret, 'bond');
  const { token, expiresAt } = await api.token({ name: 'reader' }, { audiences: ['vault'], duration: '20m', boundTo });
  const { status } = await api.create(k8s.TokenReview, { spec: { token, audiences: ['vault'] } });
  expect(status.user.username).toBe(`system:serviceaccount:${namespace}:reader`);
  const claims = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
  expect([claims.exp - claims.iat, claims['kubernetes.io'].secret.uid]).toEqual([1200, boundTo.metadata.uid]);
  expect(Math.abs(expiresAt / 1000 - claims.exp)).toBeLessThanOrEqual(1);
  await expect(api.token({ name: 'reader' }, { duration: '1m' })).rejects.toThrow('10 minutes');
  await expect(api.token({ name: 'reader' }, { audience: 'vault' })).rejects.toThrow('has no option "audience"');
  await expect(api.token({ name: 'reader' }, { boundTo: boundTo.metadata })).rejects.toThrow('a whole Pod, Secret');
  await expect(api.token('reader')).rejects.toThrow("Give { name }, or an object's metadata");
});

test("only logs passes a replica's guard against writes, and none outlives its signal", async (context) => {
  const world = await worldOf(context);
  const { metadata } = await world.make(k8s.Pod, 'a', pod);
  const calls = (api) => [
    api.evict(metadata),
    api.scale(k8s.Deployment, metadata, 1),
    api.token(metadata),
    api.exec(metadata, ['ls']),
    api.logs(metadata),
  ];
  const outcomes = (api) => Promise.all(calls(api).map((call) => call.catch(({ message }) => message)));
  const guard = () => {
    throw new Error('not active');
  };
  const guarded = await through(world, context, { writes: { guard } });
  expect(await outcomes(guarded.api)).toEqual([...Array(4).fill('not active'), '']);

  const handler = new AbortController();
  const { api, proxy } = await through(world, context, { writes: { signal: handler.signal } });
  proxy.inject({}, { stall: true });
  const stalled = outcomes(api);
  await expect.poll(() => proxy.requests).toHaveLength(5);
  handler.abort(new Error('stopped'));
  expect(await stalled).toEqual(Array(5).fill('stopped'));
  await expect.poll(() => proxy.connections).toBe(0);
});

test('exec renews refused credentials, gives up on silence, and ends with its client', async (context) => {
  const world = await worldOf(context);
  const { metadata } = await world.make(k8s.Pod, 'a', pod);
  const { api, proxy, client } = await through(world, context);
  proxy.inject({ subresource: 'exec' }, { status: 401 }, { times: 1 });
  await expect(api.exec(metadata, ['ls'])).rejects.toThrow('does not have a host assigned');
  proxy.inject({}, { stall: true });
  const open = api.exec(metadata, ['ls']);
  await expect.poll(() => proxy.requests).toHaveLength(3);
  client.close();
  await expect(open).rejects.toThrow('has been closed');

  const hasty = await through(world, context, {}, { timeout: 100 });
  hasty.proxy.inject({}, { stall: true });
  await expect(hasty.api.exec(metadata, ['ls'])).rejects.toThrow(
    'may have run or still be running: no answer in 100ms',
  );
  for (const command of ['ls -l', [], ['ls', undefined]])
    await expect(world.api.exec(metadata, command)).rejects.toThrow('a list of strings');
  await expect(world.api.logs(metadata, { maxBytes: 0 })).rejects.toThrow('above 0');
});

test('no span is told of a command, which may hold a password', async (context) => {
  const world = await worldOf(context);
  const { metadata } = await world.make(k8s.Pod, 'a', pod);
  const paths = [];
  const { api } = await through(world, context, {}, { trace: ({ path }, call) => paths.push(path) && call() });
  await expect(api.exec(metadata, ['echo', 'hunter2'])).rejects.toThrow('does not have a host assigned');
  expect(paths).toEqual([`/api/v1/namespaces/${world.namespace}/pods/a/exec`]);
});

const everyCall = `export const h = on.create(Widget, async ({ api, object: { metadata }, log }) => {
  const { stdout, exitCode } = await api.exec(metadata, ['dump', '--all'], { stdin: 'in' });
  const { replicas } = await api.scale(Deployment, { name: 'a' }, 4);
  const { token } = await api.token({ name: 'reader' });
  const said = [stdout, exitCode, await api.logs(metadata, { tailLines: 1 }), replicas, token.length > 0];
  log.info([...said, await api.evict({ name: 'a', uid: 'another' }), await api.evict({ name: 'a' })].join());
});`;

test("the derived rules carry every call, and a test answers in the containers' place", async (context) => {
  const { plane, make, namespace } = await worldOf(context);
  const { root } = await generated(everyCall, `namespaces: ['${namespace}']`);
  const { Widget } = await import(join(root, 'src/generated/index.ts'));
  await using t = await testOperator((await import(join(root, 'src/operator.ts'))).default, {
    controlPlane: plane,
    project: root,
    exec: ({ name }, command, { stdin }) => ({ stdout: `${name} ${command.join(' ')} ${stdin}`, exitCode: 3 }),
    logs: ({ name }, { tailLines }) => `${name} ${tailLines}`,
  });
  const { metadata } = await make(k8s.Pod, 'a', pod);
  await expect(t.api.exec(metadata, ['ls'], { container: 'typo' })).rejects.toThrow('typo is not valid');
  await expect(t.api.logs({ name: 'missing' })).rejects.toMatchObject({ reason: 'NotFound' });
  await expect(t.api.exec(metadata, ['ls'], { maxBytes: 2 })).rejects.toThrow('more than 2 bytes');
  await Promise.all([make(k8s.Deployment, 'a', workload), make(k8s.ServiceAccount, 'reader')]);
  await make(Widget, 'a', { spec: { size: 1 } });
  await t.settle();
  expect(messages(t, 'info')).toContain('a dump --all in,3,a 1,4,true,false,true');
});

test.skipIf(sized(true, false))(
  'a bundle holds the calls only if the operator may make one, and they work there',
  async (context) => {
    const { plane, client, make, namespace } = await worldOf(context);
    await make(k8s.Pod, 'a', pod);
    const signs = ['Sec-WebSocket-Key', '"Eviction"', 'no scale subresource', 'boundObjectRef', 'limitBytes'];
    async function built(handlers: string, options = '') {
      const { root } = await generated(handlers, options);
      writeTree(root, {
        'package.json': { type: 'module' },
        'tsconfig.json': read(checkout, 'templates/tsconfig.json.hbs'),
      });
      const outcome = await opgen(['build', '--no-image'], linkPackages(root, 'typescript-7'));
      expect(outcome).toMatchObject({ status: 0, stderr: expect.not.stringContaining('Warning') });
      // The bundler breaks long lines, inside strings too.
      const bundle = read(root, 'dist/operator.mjs').replaceAll('\\\n', '');
      return { root, parts: signs.filter((sign) => bundle.includes(sign)) };
    }
    const permitted = "permissions: [{ kind: k8s.Pod, subresource: 'log', verbs: ['get'] }]";
    const lookalike = "export const h = on.create(Widget, () => void /a/.exec('a'));";
    expect([(await built(lookalike)).parts, (await built(lookalike, permitted)).parts]).toEqual([[], signs]);

    const { root, parts } = await built(`export const h = on.startup(async ({ api }) => {
    await api.exec({ name: 'a', namespace: '${namespace}' }, ['ls']).catch(({ message }) => console.log(message));
    process.exit(0);
  });`);
    expect(parts).toEqual(signs);
    await applyManifests(client, readManifests(join(root, 'deploy/setup')));
    const { status, stdout } = await run([join(root, 'dist/operator.mjs'), '--kubeconfig', plane.kubeconfig], root);
    expect([status, stdout]).toEqual([0, expect.stringContaining('does not have a host assigned')]);
  },
);
