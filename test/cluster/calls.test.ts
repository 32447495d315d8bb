// `exec`, `logs`, `evict`, `scale` and `token` on Pods that run. test/kube/subresources.test.ts has what needs no node.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { readiness } from 'opgen';
import * as k8s from 'opgen/k8s';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { clientFor } from '../../runtime/connect.js';
import { createApi } from '../../runtime/kube/api.js';
import type { Client } from '../../runtime/kube/client.js';
import { untilEqual } from '../releases/operator.js';
import { useNode } from './support.js';

// Most of these only wait.
vi.setConfig({ maxConcurrency: 40 });

const cluster = useNode();
const IMAGE = 'localhost/shell:1';
const MiB = 2 ** 20;
/** In place of a request's 30 s. */
const TIMEOUT = 6000;
const LONGER = (2.5 * TIMEOUT) / 1000;
const NO_RESULT = 'may have run or still be running';
/** Input takes another protocol. */
const protocols = [
  ['without input', {}],
  ['with input', { stdin: '' }],
];

const sh = (script: string) => ['sh', '-c', script];
const apiOf = (client: Client) => createApi(client, { fieldManager: 'test', namespace: 'default' });
const shell = { name: 'shell' };
let api;

const podSpec = (scripts: Record<string, string> = { main: '' }) => ({
  terminationGracePeriodSeconds: 1,
  volumes: [{ name: 'tmp', emptyDir: {} }],
  containers: Object.entries(scripts).map(([name, script]) => ({
    name,
    image: IMAGE,
    command: sh(`${script}\nexec sleep infinity`),
    volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }],
  })),
});

async function startPod(name: string, scripts?: Record<string, string>, labels = {}) {
  const pod = await api.create(k8s.Pod, { metadata: { name, labels }, spec: podSpec(scripts) });
  await untilEqual(async () => readiness(await api.get(k8s.Pod, { name })).ready, true);
  return pod;
}

/** A client with a short timeout, whose connections can go dead with no sign, or be closed. */
async function overRelay({ onTestFinished }) {
  const { target } = cluster.client;
  const sockets = [];
  const relay = createServer((near) => {
    const far = connect(Number(new URL(target.server).port), '127.0.0.1');
    sockets.push(...[near, far].map((socket) => socket.on('error', () => {})));
    near.pipe(far).pipe(near);
    // A pipe passes on no reset, and a socket with unread bytes never ends.
    near.on('close', () => far.destroy());
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const client = clientFor({ ...target, server: `https://localhost:${relay.address().port}` }, { timeout: TIMEOUT });
  const hangUp = () => sockets.map((socket) => socket.destroy());
  onTestFinished(() => void [client.close(), hangUp(), relay.close()]);
  return {
    api: apiOf(client),
    hangUp,
    goDead: () => sockets.map((socket) => socket.unpipe().pause()),
    isClosed: async () => sockets.every((socket) => socket.destroyed),
  };
}

/** A command that notes each of its starts. */
function counted(script: string) {
  const file = `/tmp/${randomBytes(8).toString('hex')}`;
  const starts = async () => (await api.exec(shell, ['cat', file])).stdout.length;
  return { command: sh(`printf x >>${file}; ${script}`), starts, started: () => untilEqual(starts, 1) };
}

beforeAll(async () => {
  api = apiOf(cluster.client);
  const programs = ['sh', 'cat', 'head', 'sleep', 'seq', 'sha256sum', '/usr/bin/printf'];
  await cluster.node.makeImage(IMAGE, { programs });
  await startPod(shell.name);
});

// Those that wait longest come first.
describe.concurrent('a command that takes long', () => {
  // The second is more than one frame can hold.
  test.for([16, 40])('may leave %i MiB of input unread for longer than a request may take', async (size, context) => {
    const { api } = await overRelay(context);
    const stdin = randomBytes(size * MiB);
    const { command, starts } = counted(`sleep ${LONGER}; sha256sum`);
    const { stdout } = await api.exec(shell, command, { stdin });
    expect([stdout, await starts()]).toEqual([`${createHash('sha256').update(stdin).digest('hex')}  -\n`, 1]);
  });

  test.for(protocols)('may be silent for longer than a request may take, %s', async ([, options], context) => {
    const { api } = await overRelay(context);
    expect((await api.exec(shell, sh(`sleep ${LONGER}; echo done`), options)).stdout).toBe('done\n');
  });

  test.for([...protocols, ['with input unread', { stdin: Buffer.alloc(20 * MiB) }]])(
    'fails once its connection is dead, and is not run again, %s',
    async ([, options], context) => {
      const { api, goDead } = await overRelay(context);
      const { command, started, starts } = counted('exec sleep 600');
      const outcome = api.exec(shell, command, options).catch(String);
      await started();
      goDead();
      expect([await outcome, await starts()]).toEqual([expect.stringContaining(`${NO_RESULT}: no answer in 6s`), 1]);
    },
  );

  test.for(protocols)('fails once its connection is closed, and is not run again, %s', async ([, options], context) => {
    const { api, hangUp } = await overRelay(context);
    const { command, started, starts } = counted('echo half; exec sleep 600');
    const outcome = api.exec(shell, command, options).catch(String);
    await started();
    hangUp();
    expect([await outcome, await starts()]).toEqual([expect.stringContaining(NO_RESULT), 1]);
  });

  test.for(protocols)('is let go on a signal, %s', async ([, options], context) => {
    const { api, isClosed } = await overRelay(context);
    const { command, started } = counted('exec sleep 600');
    const stop = new AbortController();
    const outcome = api.exec(shell, command, { ...options, signal: stop.signal }).catch(String);
    await started();
    stop.abort(new Error('enough'));
    expect(await outcome).toBe('Error: enough');
    await untilEqual(isClosed, true);
  });

  test.for(protocols)('does not succeed when its Pod is deleted under it, %s', async ([, options]) => {
    const { metadata } = await startPod(`doomed-${Object.keys(options).length}`);
    const outcome = api.exec(metadata, sh('echo >/tmp/started; exec sleep 600'), options);
    await untilEqual(async () => (await api.exec(metadata, ['cat', '/tmp/started'])).exitCode, 0);
    await api.delete(k8s.Pod, metadata);
    expect((await outcome).exitCode).toBe(137);
  });
});

describe.concurrent.for(protocols)('exec %s', ([, options]) => {
  test('gives both outputs and the exit code, and passes each argument as it is', async () => {
    expect(await api.exec(shell, ['printf', '[%s]', 'a b', '', '&x=1#+%é\n', '$HOME'], options)).toEqual({
      stdout: '[a b][][&x=1#+%é\n][$HOME]',
      stderr: '',
      exitCode: 0,
    });
    expect(await api.exec(shell, sh('echo out; echo err >&2; exit 3'), options)).toEqual({
      stdout: 'out\n',
      stderr: 'err\n',
      exitCode: 3,
    });
  });

  test('says why a command cannot be run', async () => {
    await expect(api.exec(shell, ['/no/such/program'], options)).rejects.toThrow('no such file');
    await expect(api.exec(shell, ['cat'], { ...options, container: 'typo' })).rejects.toThrow('typo is not valid');
    const spec = podSpec();
    spec.containers[0].image = 'localhost/missing:1';
    spec.containers[0].imagePullPolicy = 'Never';
    const { metadata } = await api.create(k8s.Pod, { metadata: { generateName: 'stuck-' }, spec });
    await untilEqual(() => api.logs(metadata).catch(String), expect.stringContaining('ErrImageNeverPull'));
    await expect(api.exec(metadata, ['cat'], options)).rejects.toThrow('container not found');
    expect((await api.exec(shell, ['printf', 'next'], options)).stdout).toBe('next');
  });

  test('gives all output up to maxBytes, and fails beyond', async () => {
    const zeros = (count: number) => api.exec(shell, ['head', '-c', `${count}`, '/dev/zero'], options);
    expect((await zeros(8 * MiB)).stdout.length).toBe(8 * MiB);
    await expect(zeros(8 * MiB + 1)).rejects.toThrow(`wrote more than ${8 * MiB} bytes`);
    await expect(api.exec(shell, sh('echo a; echo b >&2'), { ...options, maxBytes: 3 })).rejects.toThrow('more than 3');
  });
});

describe.concurrent('input', () => {
  test('comes back whole while it is still being sent', async () => {
    const stdin = randomBytes(17 * MiB);
    const { stdout } = await api.exec(shell, ['cat'], { stdin, encoding: 'buffer', maxBytes: stdin.length });
    expect(stdout.equals(stdin)).toBe(true);
    for (const text of ['', '€'.repeat(50_000)])
      expect((await api.exec(shell, ['cat'], { stdin: text })).stdout).toBe(text);
  });

  test('that fits in a pipe need not be read', async () => {
    const stdin = 'ab'.repeat(1000);
    expect(await api.exec(shell, ['head', '-c', '2'], { stdin })).toEqual({ stdout: 'ab', stderr: '', exitCode: 0 });
    expect((await api.exec(shell, sh('exit 4'), { stdin })).exitCode).toBe(4);
  });

  // containerd cuts off the input of the first, which then succeeds. For the second it often sends no result.
  test.for(['exec cat >/tmp/cut', 'head -c 2'])(
    'that has not all arrived is no success: %s',
    async (script, context) => {
      const { api } = await overRelay(context);
      await expect(api.exec(shell, sh(script), { stdin: Buffer.alloc(4 * MiB) })).rejects.toThrow(
        /all of stdin|No result/,
      );
    },
  );

  test('goes whole into a file while the shell keeps the output open', async () => {
    const stdin = randomBytes(4 * MiB);
    expect((await api.exec(shell, sh('cat >/tmp/whole; exit'), { stdin })).exitCode).toBe(0);
    expect((await api.exec(shell, ['cat', '/tmp/whole'], { encoding: 'buffer' })).stdout.equals(stdin)).toBe(true);
  });
});

describe.concurrent('logs', () => {
  test('gives the lines that are asked for, and never a log that was cut', async () => {
    const { metadata } = await startPod('talker', { numbers: 'seq 20000', accents: `echo ${'é'.repeat(20_000)}` });
    const numbers = (options = {}) => api.logs(metadata, { container: 'numbers', ...options });
    const all = Array.from({ length: 20_000 }, (_, index) => `${index + 1}\n`).join('');
    await untilEqual(() => numbers({ tailLines: 2 }), '19999\n20000\n');
    expect(await numbers({ maxBytes: all.length, since: '1h' })).toBe(all);
    expect(await numbers({ tailLines: 0 })).toBe('');
    expect(await numbers({ tailLines: 1, timestamps: true })).toMatch(/^\d{4}-\S+ 20000\n$/);
    await untilEqual(() => numbers({ since: '1s' }), '');
    for (const maxBytes of [1, all.length - 1]) await expect(numbers({ maxBytes })).rejects.toThrow('has more than');

    const accents = (maxBytes: number) => api.logs(metadata, { container: 'accents', maxBytes });
    expect(await accents(40_001)).toBe(`${'é'.repeat(20_000)}\n`);
    for (const maxBytes of [11, 40_000]) await expect(accents(maxBytes)).rejects.toThrow('has more than');
    await expect(api.logs(metadata)).rejects.toThrow('a container name must be specified');
    await expect(numbers({ previous: true })).rejects.toThrow('previous terminated container');
  });

  test('gives the log from before a restart', async () => {
    const main = 'if [ ! -e /tmp/ran ]; then echo first; echo >/tmp/ran; exit 1; fi; echo second';
    const { metadata } = await startPod('crasher', { main });
    await untilEqual(() => api.logs(metadata), 'second\n');
    expect(await api.logs(metadata, { previous: true })).toBe('first\n');
  });

  test('ends on a signal, and on a dead connection', async (context) => {
    const { api, goDead } = await overRelay(context);
    await Promise.all([api.logs(shell), api.logs(shell)]);
    goDead();
    const signal = AbortSignal.timeout(100);
    expect(await Promise.all([{ signal }, {}].map((options) => api.logs(shell, options).catch(String)))).toEqual([
      expect.stringContaining('TimeoutError'),
      expect.stringContaining('no answer in 6s'),
    ]);
  });
});

describe.concurrent('with the controllers', () => {
  test('evict keeps to a budget, and neither asks nor uses it for a Pod that has been replaced', async () => {
    const labels = { app: 'quorum' };
    const quorum = { name: 'quorum' };
    const [a, b] = await Promise.all(['a', 'b'].map((name) => startPod(name, undefined, labels)));
    await api.create(k8s.PodDisruptionBudget, {
      metadata: quorum,
      spec: { minAvailable: 1, selector: { matchLabels: labels } },
    });
    const allowed = async () => (await api.get(k8s.PodDisruptionBudget, quorum)).status.disruptionsAllowed;
    await untilEqual(allowed, 1);
    expect(await api.evict(a.metadata)).toBe(true);
    await expect(api.evict(b.metadata)).rejects.toMatchObject({
      code: 429,
      message: expect.stringMatching(/Pod default\/b cannot be evicted now.*quorum/),
    });
    expect(await api.evict({ name: 'b', uid: a.metadata.uid })).toBe(false);
    await untilEqual(() => api.get(k8s.Pod, a.metadata), undefined);
    expect([await api.evict(a.metadata), await api.evict({ name: 'a' })]).toEqual([false, false]);

    await startPod('a', undefined, labels);
    await untilEqual(allowed, 1);
    expect([await api.evict(a.metadata), await allowed()]).toEqual([false, 1]);
    expect((await api.get(k8s.Pod, a.metadata)).metadata.deletionTimestamp).toBeUndefined();
    expect(await api.evict({ name: 'b' })).toBe(true);
  });

  test.for([k8s.Deployment, k8s.StatefulSet])('scale starts and ends the Pods of a $kind', async (kind) => {
    const [ref, labels] = [{ name: kind.plural }, { app: kind.plural }];
    const template = { metadata: { labels }, spec: podSpec() };
    await api.create(kind, { metadata: ref, spec: { replicas: 0, selector: { matchLabels: labels }, template } });
    const pods = async () => (await api.list(k8s.Pod, { labels })).map((pod) => readiness(pod).ready);
    expect(await api.scale(kind, ref, 2)).toEqual({ replicas: 2, current: 0 });
    await untilEqual(pods, [true, true]);
    await untilEqual(async () => readiness(await api.get(kind, ref)).ready, true);
    expect(await api.scale(kind, ref, 0)).toEqual({ replicas: 0, current: 2 });
    await untilEqual(pods, []);
  });

  test('a token that is bound to a Pod names its node, and ends with the Pod', async ({ onTestFinished }) => {
    const boundTo = await startPod('bond');
    const { token } = await api.token({ name: 'default' }, { boundTo });
    const client = clientFor({ ...cluster.client.target, token });
    onTestFinished(() => client.close());
    const whoAmI = async () => (await apiOf(client).create(k8s.SelfSubjectReview, {})).status.userInfo;
    expect(await whoAmI()).toMatchObject({
      username: 'system:serviceaccount:default:default',
      extra: { 'authentication.kubernetes.io/node-name': [cluster.node.name] },
    });
    await api.delete(k8s.Pod, boundTo.metadata);
    await untilEqual(() => whoAmI().catch(({ code }) => code), 401);
  });
});

test('a command outlasts a pause of this process that is longer than a request may take', async (context) => {
  const client = clientFor(cluster.client.target, { timeout: TIMEOUT });
  context.onTestFinished(() => client.close());
  const runs = protocols.map(([, options]) => {
    const { command, started } = counted('until [ -e /tmp/go ]; do sleep 0.1; done; seq 500000');
    return {
      started,
      outcome: apiOf(client)
        .exec(shell, command, options)
        .then(({ stdout }) => stdout.split('\n').length - 1, String),
    };
  });
  for (const { started } of runs) await started();
  await api.exec(shell, sh('(sleep 1; echo >/tmp/go) >/dev/null 2>&1 &'));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1.1 * TIMEOUT);
  for (const { outcome } of runs) expect(await outcome).toBe(500_000);
});

// It leaves the node without a kubelet.
test('a command has no result if the API server loses the node', async () => {
  const runs = protocols.map(([, options]) => {
    const { command, started } = counted('echo half; exec sleep 600');
    return { started, outcome: api.exec(shell, command, options).catch(String) };
  });
  for (const { started } of runs) await started();
  await cluster.node.killKubelet();
  for (const { outcome } of runs) expect(await outcome).toEqual(expect.stringContaining(NO_RESULT));
});
