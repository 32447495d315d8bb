import { join } from 'node:path';
import fc from 'fast-check';
import { defineKind, on } from 'opgen';
import { ConfigMap, Endpoints, Secret } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { connect } from '../../runtime/connect.js';
import { unsafeIntegerPaths } from '../../runtime/diff/unsafe-integers.js';
import { createApi } from '../../runtime/kube/api.js';
import { isRefusal } from '../../runtime/kube/api-error.js';
import { warningReporter } from '../../runtime/kube/warnings.js';
import { applyManifests, readManifests } from '../../runtime/tooling/manifests.js';
import { messages, Plain, until, useWorlds, Widget } from '../runtime/world.js';
import { kubectl } from '../support/kubectl.js';
import { scratch } from '../support/scratch.js';
import { sized } from '../support/size.js';

const newWorld = useWorlds();
const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable('it succeeded'),
    (error) => error,
  );

describe('an apply', () => {
  test('carries every character, in keys and in values', async (context) => {
    const w = await newWorld(context);
    const codes = [...Array(0x10000).keys(), 0x10000, 0x1f600, 0x1fffe, 0x10ffff];
    const all = codes.filter((code) => code < 0xd800 || code > 0xdfff).map((code) => String.fromCodePoint(code));
    const spec = {
      // YAML drops the spaces around what it takes for a line break.
      text: all.join(' '),
      keys: Object.fromEntries([...'\x7f\x85\x93\u2028\u2029\ufeff\uffff'].map((character) => [`a ${character} b`, 1])),
      long: Object.fromEntries([990, 1023, 1025, 5000].map((length) => ['k'.repeat(length), 'v'.repeat(length)])),
      lookalikes: { '<<': { a: 1 }, null: '~', on: 'no', '\\ud800': '\\\\ud800\\', '": ': '--- ' },
      numbers: [1e21, 1e300, 1e-7, -0.5, Number.MAX_SAFE_INTEGER],
    };
    expect((await w.api.apply(Plain, { metadata: { name: 'a' }, spec })).spec).toEqual(spec);
  });

  test('stores what a create would, also of half a surrogate pair', async (context) => {
    const w = await newWorld(context);
    const text = fc.string({ unit: fc.constantFrom(...'\\u"d800: \n\x85', '\ud83d', '\ude00') });
    const spec = {
      values: fc.sample(
        fc.oneof(
          text,
          fc.dictionary(
            text.map((key) => key.toWellFormed()),
            text,
          ),
        ),
        { seed: 1, numRuns: sized(500, 5000) },
      ),
    };
    const applied = await w.api.apply(Plain, { metadata: { name: 'applied' }, spec });
    expect(applied.spec).toEqual((await w.make(Plain, 'created', { spec })).spec);
  });
});

describe('an integer of 2^53 or more', () => {
  const big = '9007199254740993';
  const fileOf = (w) =>
    `{ apiVersion: test.example.com/v1, kind: Widget, metadata: { name: a, namespace: ${w.namespace} }, spec: { ids: [1, ${big}] } }`;
  const stored = (w) => kubectl(w.plane, ['get', 'widget/a', '-n', w.namespace, '-o', 'jsonpath={.spec}']);

  test.each([
    [{ a: 2 ** 53 - 1, b: -(2 ** 53 - 1), c: 1e19, d: 0.5, e: big, f: null, g: Number.NaN }, []],
    [{ spec: { list: [1, { id: 2 ** 53 }], low: -(2 ** 63) }, high: 2 ** 63 }, ['spec.list[1].id', 'spec.low', 'high']],
  ])('is found in %o', (value, paths) => expect(unsafeIntegerPaths(value)).toEqual(paths));

  test('is refused with its path in every kind of write, and stays exact beside one', async (context) => {
    const w = await newWorld(context);
    await applyManifests(w.client, readManifests(join(scratch({ 'a.yaml': fileOf(w) }), 'a.yaml')));
    const { spec } = await w.read(Widget, 'a');
    for (const write of [
      () => w.make(Widget, 'b', { spec }),
      () => w.edit(Widget, 'a', { spec: { ids: [...spec.ids, 2] } }),
      () => w.api.apply(Widget, { metadata: { name: 'a' }, spec }),
    ]) {
      const error = await failureOf(write());
      expect([isRefusal(error), error.message]).toEqual([true, expect.stringContaining('at spec.ids[1] is 2^53')]);
    }
    await w.edit(Widget, 'a', { spec: { size: 1 } });
    expect(await stored(w)).toBe(`{"ids":[1,${big}],"size":1}`);
  });

  test('in a patch makes its handler give up', async (context) => {
    const w = await newWorld(context);
    let runs = 0;
    const t = await w.start({
      copy: on.create(Widget, ({ object, patch }) => {
        runs++;
        patch({ status: { last: object.spec.ids[1] } });
      }),
    });
    await kubectl(w.plane, ['create', '-f', '-'], `# YAML\n${fileOf(w)}`);
    await until(() => messages(t, 'error').join().includes('at status.last is 2^53'));
    await t.settle();
    expect([runs, (await w.read(Widget, 'a')).status.last]).toEqual([1, undefined]);
  });
});

describe("the API server's warnings", () => {
  test('are logged once each, from watches and from writes', async (context) => {
    const w = await newWorld(context);
    const t = await w.start({
      see: on.event(Endpoints, () => {}),
      made: on.create(Widget, async ({ object, api }) => {
        await api.list(Endpoints, { namespace: w.namespace });
        await api.create(Plain, { metadata: { name: object.metadata.name, finalizers: ['one', 'two'] } });
      }),
    });
    for (const name of 'ab') await w.make(Widget, name);
    await t.settle();
    expect(messages(t, 'warn')).toEqual([
      expect.stringMatching(/^The API server warns: v1 Endpoints is deprecated/),
      expect.stringContaining('metadata.finalizers: "one": prefer a domain-qualified'),
      expect.stringContaining('metadata.finalizers: "two": prefer a domain-qualified'),
    ]);
  });

  test("quote no Secret's value, whether it was sent or stored", async (context) => {
    const w = await newWorld(context);
    await w.make(Secret, 'a', { stringData: { old: 'stored-password' } });
    const t = await w.start({
      quote: on.validate(Secret, ({ object, warn }) => warn(`schwäch: ${Object.values(object.data).map(atob)}`)),
      made: on.create(Widget, async ({ api }) => {
        await api.patch(Secret, { name: 'a' }, { stringData: { sent: 'sent-password' } });
      }),
    });
    await w.make(Widget, 'a');
    await t.settle();
    expect(messages(t, 'warn')).toEqual(['The API server warns: schwäch: [redacted],[redacted]']);
  });

  test('are remembered up to a limit, and one that keeps coming is not forgotten', () => {
    const told = [];
    const report = warningReporter((text) => told.push(text));
    for (const number of [...Array(2000).keys(), 0]) report(`299 - "always", 299 - "${number}"`, '', []);
    expect(['always', '0'].map((text) => told.filter((other) => other === text).length)).toEqual([1, 2]);
  });
});

test.for([
  ['acme.io', 'v1', { kind: 'Rocket', namespaced: true, statusSubresource: true }],
  ['acme.io', 'v1', {}],
  ['test.example.com', 'v1', { kind: 'Rocket', namespaced: false }],
  ['test.example.com', 'v1', {}],
  ['test.example.com', 'v2', { kind: 'Rocket', namespaced: true }],
  ['apps', 'v1', { kind: 'Rocket', namespaced: true }],
])('every call names a kind that the server lacks: %s/%s %o', async ([group, version, facts], context) => {
  const { api } = await newWorld(context);
  const [Rocket, metadata] = [defineKind({ group, version, plural: 'rockets', ...facts }), { name: 'a' }];
  const calls = [
    api.get(Rocket, metadata),
    api.list(Rocket),
    api.create(Rocket, { metadata }),
    api.apply(Rocket, { metadata }),
    api.patch(Rocket, metadata, { status: {} }),
    api.delete(Rocket, metadata),
  ];
  const message = `The API server does not have ${group}/${version} rockets; is the CRD installed?`;
  expect(await Promise.all(calls.map(failureOf))).toMatchObject(calls.map(() => ({ code: 404, message })));
});

test.for([
  ['get', { status: 503, headers: { 'Retry-After': '0' } }, true],
  ['create', { status: 500, headers: { 'Retry-After': '0' } }, true],
  ['get', { reset: 'request' }, true],
  ['get', { reset: 'response' }, true],
  ['get', { status: 503 }, false],
  ['get', { status: 504, body: 'Too large resource version', headers: { 'Retry-After': '0' } }, false],
  // It may have been made.
  ['create', { reset: 'response' }, false],
])('a %s that meets %o is sent again: %s', async ([verb, fault, isRepeated], context) => {
  const w = await newWorld(context);
  const proxy = await w.proxy();
  const client = await connect({ kubeconfig: proxy.kubeconfig });
  context.onTestFinished(() => client.close());
  const api = createApi(client, { fieldManager: 'test', namespace: w.namespace });
  proxy.inject({ verb }, fault, { times: 2 });
  const call = verb === 'get' ? api.get(ConfigMap, { name: 'a' }) : api.create(ConfigMap, { metadata: { name: 'a' } });
  const [{ status }] = await Promise.allSettled([call]);
  expect([status, proxy.requests.length]).toEqual(isRepeated ? ['fulfilled', 3] : ['rejected', 1]);
});
