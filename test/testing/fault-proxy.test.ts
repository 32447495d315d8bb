import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type ControlPlane, type FaultProxy, startControlPlane, startFaultProxy } from 'opgen/testing';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { targetOf } from '../../runtime/testing/fault-rules.js';
import { type Access, readKubeconfig } from '../../runtime/testing/kubeconfig.js';
import { kubectl } from '../support/kubectl.js';

let plane: ControlPlane;
let proxy: FaultProxy;
let direct: Access;
let proxied: Access;
beforeAll(async () => {
  plane = await startControlPlane();
  direct = await readKubeconfig(plane.kubeconfig);
});
afterAll(() => plane.stop());
beforeEach(async () => {
  proxy = await startFaultProxy(plane.kubeconfig);
  proxied = await readKubeconfig(proxy.kubeconfig);
});
afterEach(() => proxy.stop());

const maps = '/api/v1/namespaces/default/configmaps';

function send({ server, ca, token }: Access, method: string, path: string, body?: object) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  return new Promise<IncomingMessage>((resolve, reject) => {
    request(server + path, { method, ca, headers, agent: false }, resolve)
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}
const status = async (response: Promise<IncomingMessage>) => (await response).resume().statusCode;
const create = (access: Access, name: string, data = {}) =>
  status(send(access, 'POST', maps, { metadata: { name }, data }));
const exists = async (name: string) => (await status(send(direct, 'GET', `${maps}/${name}`))) === 200;

async function watch(name: string) {
  const response = await send(
    proxied,
    'GET',
    `${maps}?watch=true&resourceVersion=0&fieldSelector=metadata.name=${name}`,
  );
  const seen = { events: [] as { type: string; object: object }[], end: '' };
  createInterface({ input: response })
    .on('line', (line) => seen.events.push(JSON.parse(line)))
    .on('error', () => {});
  response.on('end', () => (seen.end = 'clean')).on('error', () => (seen.end = 'broken'));
  return seen;
}

test.each([
  ['GET /apis', { verb: 'get' }],
  ['GET /apis/apps/v1', { verb: 'get' }],
  ['GET /api/v1/pods?limit=5', { verb: 'list', resource: 'pods' }],
  ['GET /apis/a.b/v1/namespaces/n/things?watch=1', { verb: 'watch', resource: 'things', namespace: 'n' }],
  ['GET /api/v1/namespaces/n', { verb: 'get', resource: 'namespaces', name: 'n' }],
  ['PUT /api/v1/namespaces/n/status', { verb: 'update', resource: 'namespaces', name: 'n', subresource: 'status' }],
  ['PATCH /api/v1/nodes/a%3Ab/status', { verb: 'patch', resource: 'nodes', name: 'a:b', subresource: 'status' }],
  ['DELETE /api/v1/namespaces/n/pods', { verb: 'deletecollection', resource: 'pods', namespace: 'n' }],
])('reads %s', (line, target) => {
  const [method, url] = line.split(' ');
  expect(targetOf(method, url)).toEqual(target);
});

test("serves kubectl, passes on the client's own token, and logs none", async () => {
  await kubectl({ ...plane, kubeconfig: proxy.kubeconfig }, ['create', 'configmap', 'plain']);
  expect(await exists('plain')).toBe(true);
  expect(await create({ ...proxied, token: 'wrong' }, 'refused')).toBe(401);
  expect(proxy.requests.filter(({ verb }) => verb === 'create').map(({ status }) => status)).toEqual([201, 401]);
  expect(JSON.stringify(proxy.requests)).not.toContain(direct.token);
  await expect.poll(() => proxy.connections).toBe(0);
});

test('answers with chosen statuses, oldest rule first, as often as asked', async () => {
  const busy = proxy.inject(
    { verb: 'list' },
    { status: 429, body: 'slow', headers: { 'Retry-After': '2' } },
    { times: 1 },
  );
  const gone = proxy.inject({ resource: 'configmaps', subresource: '' }, { status: 410 });
  const first = await send(proxied, 'GET', maps);
  expect([first.statusCode, first.headers['retry-after'], await text(first)]).toEqual([429, '2', 'slow']);
  expect(JSON.parse(await text(await send(proxied, 'GET', maps)))).toMatchObject({ code: 410, reason: 'Expired' });
  expect(await status(send(proxied, 'GET', '/api/v1/secrets'))).toBe(200);
  gone.remove();
  expect(await status(send(proxied, 'GET', maps))).toBe(200);
  expect([busy.hits, gone.hits]).toEqual([1, 1]);
});

test.each(['request', 'response'] as const)('resets or holds the %s', async (phase) => {
  proxy.inject({ when: (_, body) => body.includes('reset-') }, { reset: phase });
  await expect(create(proxied, `reset-${phase}`)).rejects.toMatchObject({ code: 'ECONNRESET' });
  expect(await exists(`reset-${phase}`)).toBe(phase === 'response');

  const hold = proxy.inject({ verb: ['create', 'patch'] }, { hold: phase });
  const created = create(proxied, `hold-${phase}`);
  await expect.poll(() => hold.hits).toBe(1);
  await expect.poll(() => exists(`hold-${phase}`)).toBe(phase === 'response');
  expect(proxy.requests.at(-1)).toMatchObject({ open: true });
  hold.remove();
  expect(await created).toBe(201);
});

test('delays one request and stalls another', async () => {
  const stall = proxy.inject({ verb: 'create' }, { stall: true });
  const stalled = create(proxied, 'stalled').catch((error) => error.code);
  await expect.poll(() => stall.hits).toBe(1);
  stall.remove();
  proxy.inject({}, { delay: '300ms' });
  const started = performance.now();
  expect(await create(proxied, 'delayed')).toBe(201);
  expect(performance.now() - started).toBeGreaterThan(290);
  await proxy.stop();
  expect([await stalled, await exists('stalled')]).toEqual(['ECONNRESET', false]);
});

test('lags the events of an open watch, whole and in order', async () => {
  const seen = await watch('lagged');
  expect(proxy.inject({ resource: 'configmaps' }, { lag: '500ms' }).hits).toBe(1);
  const started = performance.now();
  const data = { large: 'é'.repeat(200_000) };
  await create(proxied, 'lagged', data);
  await status(send(direct, 'DELETE', `${maps}/lagged`));
  await expect.poll(() => seen.events).toMatchObject([{ type: 'ADDED', object: { data } }, { type: 'DELETED' }]);
  expect(performance.now() - started).toBeGreaterThan(490);
});

test('holds the events of one watch, and stalls another for good', async () => {
  const stalled = await watch('held');
  expect(proxy.interruptWatches('stall')).toBe(1);
  const hold = proxy.inject({}, { hold: 'events' }, { times: 2 });
  const [held, free] = [await watch('held'), await watch('held')];
  await create(direct, 'held');
  await expect.poll(() => free.events).toHaveLength(1);
  expect(held.events).toEqual([]);
  hold.remove();
  await expect.poll(() => held.events).toHaveLength(1);
  expect(stalled).toEqual({ events: [], end: '' });
});

const expired = [{ type: 'ERROR', object: { code: 410, reason: 'Expired' } }];

test.each([
  ['close', { events: [], end: 'clean' }],
  ['expire', { events: expired, end: 'clean' }],
  ['reset', { events: [], end: 'broken' }],
] as const)('can %s an open watch', async (how, outcome) => {
  const seen = await watch('none');
  expect(proxy.connections).toBe(1);
  expect(proxy.interruptWatches(how, { resource: 'secrets' })).toBe(0);
  expect(proxy.interruptWatches(how, { resource: 'configmaps' })).toBe(1);
  await expect.poll(() => seen).toMatchObject(outcome);
  await expect.poll(() => proxy.connections).toBe(0);
});

test('a reset that meets a connection as it closes leaves no socket behind', async () => {
  for (let round = 0; round < 20; round++) {
    // Without a version, the server may wait 3 s for its watch cache each time.
    const response = await send(proxied, 'GET', `${maps}?watch=true&resourceVersion=0`);
    response.on('error', () => {}).socket.end();
    for (let turn = 0; turn < round % 5; turn++) await nextTurn();
    proxy.interruptWatches('reset');
  }
  await expect.poll(() => proxy.connections).toBe(0);
});

test('expires new watches, and leaves other requests alone', async () => {
  proxy.inject({}, { end: 'expire' });
  const seen = await watch('none');
  await expect.poll(() => seen).toMatchObject({ events: expired, end: 'clean' });
  expect(await create(proxied, 'untouched')).toBe(201);
});

test('breaks its connections when the server goes', async () => {
  const seen = await watch('none');
  await plane.stop();
  await expect.poll(() => seen.end).toBe('broken');
  await expect(create(proxied, 'lost')).rejects.toMatchObject({ code: 'ECONNRESET' });
});
