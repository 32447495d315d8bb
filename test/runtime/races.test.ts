import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { defineKind, on, PermanentError, resource, TemporaryError } from 'opgen';
import {
  ConfigMap,
  Deployment,
  Event,
  Secret,
  ServiceAccount,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { clientFor, connect } from '../../runtime/connect.js';
import { credentialPlugin } from '../../runtime/features/kubeconfig/exec-plugin.js';
import { resourceOf } from '../../runtime/kube/api.js';
import { ExternalStore } from '../../runtime/state/external.js';
import { rebased } from '../../runtime/state/load.js';
import { encodeState } from '../../runtime/state/state.js';
import { applyManifests } from '../../runtime/tooling/manifests.js';
import { aborted, crdOf, latch, messages, quickly, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const nothing = () => {};
const reasonsOf = async (w) => (await w.api.list(Event, { namespace: w.namespace })).map(({ reason }) => reason);

describe.concurrent('with a late watch or a late answer', () => {
  test('an object that a handler patches out of the selectors loses its finalizer', async (context) => {
    const w = await newWorld(context);
    const via = await w.proxy();
    let held;
    const leave = on.update(Widget, { field: 'spec.size' }, ({ patch }) => {
      held = via.inject({ resource: 'widgets' }, { hold: 'events' });
      patch({ metadata: { labels: null }, status: { left: true } });
    });
    const t = await w.start(
      { leave, removed: on.delete(Widget, nothing) },
      { via, resources: [resource(Widget, { labelSelector: 'mine' })] },
    );
    await w.make(Widget, 'a', {}, { labels: { mine: 'yes' } });
    await t.settle();
    await w.edit(Widget, 'a', { spec: { size: 2 } });
    await until(async () => (await w.read(Widget, 'a')).status.left);
    held.remove();
    await t.settle();
    expect((await w.read(Widget, 'a')).metadata.finalizers).toBeUndefined();
  });

  test.for(['status', 'external'])(
    "a frozen replica's write of state runs no finished cleanup again, with the %s store",
    async (store, context) => {
      const w = await newWorld(context);
      let cleanups = 0;
      const t = await w.start(
        { removed: on.delete(Widget, () => void cleanups++) },
        { resources: [resource(Widget, { store })] },
      );
      const { apiVersion, metadata } = await w.make(Widget, 'a');
      await t.settle();
      await w.remove(Widget, 'a');
      await w.gone(Widget, 'a');
      await t.settle();

      const { uid } = metadata;
      const client = await connect({ kubeconfig: w.plane.kubeconfig });
      context.onTestFinished(() => client.close());
      const late = new ExternalStore(resourceOf(client, Secret), w.name, w.home);
      const handlers = { removed: { cause: 'delete', from: { metadata: {} } } };
      const subject = { uid, resource: 'widgets.test.example.com', key: `${w.namespace}/a` };
      await late.write(subject, encodeState({ uid, apiVersion, serial: 2, handlers }));
      await until(async () => (await late.read(uid, { live: true })) === undefined);
      expect(cleanups).toBe(1);
    },
  );

  test('a child that the handler has just deleted is made again', async (context) => {
    const w = await newWorld(context);
    const via = await w.proxy();
    const rotate = on.field(Widget, { field: 'spec.round' }, async ({ api, children, field }) => {
      await api.delete(Secret, { name: 'password' });
      await children.ensure(Secret, 'password', () => ({ stringData: { round: field.to } }));
    });
    const t = await w.start({ rotate }, { via, resources: [resource(Secret)] });
    await w.make(Widget, 'a', { spec: { round: 'one' } });
    await t.settle();
    via.inject({ resource: 'secrets' }, { hold: 'events' });
    await w.edit(Widget, 'a', { spec: { round: 'two' } });
    await until(async () => (await w.read(Secret, 'password'))?.data.round === btoa('two'));
  });

  test('under adopt.copies, a name whose object was cleaned up after is new again', async (context) => {
    const w = await newWorld(context);
    const [via, calls] = [await w.proxy(), []];
    const t = await w.start(
      ['create', 'delete'].map((id) => on[id](ConfigMap, { id }, () => void calls.push(id))),
      { via, adopt: { copies: true } },
    );
    await w.make(ConfigMap, 'a');
    await t.settle();
    via.inject({ resource: 'secrets' }, { hold: 'events' });
    await w.remove(ConfigMap, 'a');
    await w.gone(ConfigMap, 'a');
    await w.make(ConfigMap, 'a');
    await until(() => calls.length === 3);
    expect(calls).toEqual(['create', 'delete', 'create']);
  });

  test("a version written by another object's handler counts, though the watch has passed it before its answer comes", async (context) => {
    const w = await newWorld(context);
    const [via, seen, slow] = [await w.proxy(), [], latch()];
    const t = await w.start(
      {
        slow: on.update(
          Widget,
          { field: 'spec.size' },
          () => seen.push('slow') && slow.opened.then(() => seen.push('slow ends')),
        ),
        sync: on.update(Widget, { field: 'spec.sync' }, ({ field }) => void seen.push(field.to)),
        poke: on.create(ConfigMap, ({ api }) => api.patch(Widget, { name: 'a' }, { spec: { sync: 'update' } })),
        undone: on.event(Widget, { field: 'spec.undone' }, () => slow.open()),
      },
      { via },
    );
    await w.make(Widget, 'a', { spec: { sync: 'ok' } });
    await t.settle();
    await w.edit(Widget, 'a', { spec: { size: 2 } });
    await until(() => seen.length === 1);
    const answer = via.inject({ verb: 'patch', resource: 'widgets', subresource: '' }, { hold: 'response' });
    await w.make(ConfigMap, 'go');
    await until(async () => (await w.read(Widget, 'a')).spec.sync === 'update');
    await w.edit(Widget, 'a', { spec: { sync: 'ok', undone: true } });
    await until(() => seen.length === 2);
    answer.remove();
    await t.settle();
    expect(seen).toEqual(['slow', 'slow ends', 'update', 'ok']);
  });

  test("a deletion that the watch tells of before the finalizer's release is answered leaves nothing behind", async (context) => {
    const w = await newWorld(context);
    const [via, calls] = [await w.proxy(), []];
    const t = await w.start(
      {
        removed: on.delete(ConfigMap, nothing),
        after: on.delete(ConfigMap, { finalizer: false }, () => void calls.push('after')),
        see: on.event(ConfigMap, { when: ({ type }) => type === 'DELETED' }, () => answer.remove()),
      },
      { via },
    );
    await w.make(ConfigMap, 'a');
    await t.settle();
    const answer = via.inject({ verb: 'patch', resource: 'configmaps' }, { hold: 'response' });
    await w.remove(ConfigMap, 'a');
    await t.settle();
    expect([calls, await w.api.list(Secret, { namespace: w.home })]).toEqual([['after'], []]);
  });
});

describe.concurrent('nothing spins or sticks in silence', () => {
  test("another operator's finalizer is no change to a built-in object that came from a list", async (context) => {
    const w = await newWorld(context);
    let runs = 0;
    await w.make(ConfigMap, 'a');
    const t = await w.start({ sync: on.reconcile(ConfigMap, () => void runs++) });
    await t.settle();
    await w.edit(ConfigMap, 'a', { metadata: { finalizers: ['other.opgen.dev/finalizer'] } });
    await t.settle();
    expect(runs).toBe(1);
  });

  test("a change that comes with a pass's last write reaches the update handlers", async (context) => {
    const w = await newWorld(context);
    const seen = [];
    const t = await w.start({
      held: on.update(Widget, { field: 'metadata.finalizers' }, ({ field }) => void seen.push(field.to)),
      removed: on.delete(Widget, { labels: { mine: 'yes' } }, nothing),
    });
    await w.make(Widget, 'a', {}, { labels: { mine: 'yes' } });
    await t.settle();
    await w.edit(Widget, 'a', { metadata: { labels: null } });
    await t.settle();
    expect(seen).toEqual([[w.finalizer], undefined]);
  });

  test("state that a reconcile handler's patch wipes is put back", async (context) => {
    const w = await newWorld(context);
    let made = 0;
    const t = await w.start(
      {
        made: on.create(Widget, () => void made++),
        tidy: on.reconcile(Widget, ({ object, patch }) => {
          if (object.spec?.tidy && !object.status) patch({ metadata: { annotations: null }, status: { tidy: true } });
        }),
      },
      { resources: [resource(Widget, { store: 'annotations' })] },
    );
    await w.make(Widget, 'a');
    await t.settle();
    await w.edit(Widget, 'a', { spec: { tidy: true } });
    await t.settle();
    await t.restart();
    await t.settle();
    expect(made).toBe(1);
  });

  test('a reconcile handler that stamps its object through api runs once for each change', async (context) => {
    const w = await newWorld(context);
    let runs = 0;
    const t = await w.start({
      sync: on.reconcile(
        Widget,
        async ({ api }) => void (++runs && (await api.patch(Widget, { name: 'a' }, { status: { at: randomUUID() } }))),
      ),
    });
    await w.make(Widget, 'a');
    await t.settle();
    await w.edit(Widget, 'a', { spec: { size: 1 } });
    await t.settle();
    expect(runs).toBe(2);
  });

  test('failing handlers that keep changing their object meet a backoff', async (context) => {
    const w = await newWorld(context);
    const runs = [];
    const stamping = (id) =>
      on.create(Widget, { id }, ({ patch }) => {
        runs.push(Date.now());
        patch({ metadata: { annotations: { [id]: randomUUID() } } });
        throw new Error('always');
      });
    await w.start([stamping('one'), stamping('two')]);
    await w.make(Widget, 'a');
    await until(() => runs.length >= 12);
    expect(runs[11] - runs[0]).toBeGreaterThan(2600);
  });

  test('a patch that an admission policy forbids fails its handler, and the object can still be deleted', async (context) => {
    const w = await newWorld(context);
    const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['configmaps'] }];
    const validations = [
      { expression: "object == null || !has(object.data) || !('bad' in object.data)", reason: 'Forbidden' },
    ];
    await w.make(ValidatingAdmissionPolicy, w.name, { spec: { matchConstraints: { resourceRules }, validations } });
    await w.make(ValidatingAdmissionPolicyBinding, w.name, {
      spec: { policyName: w.name, validationActions: ['Deny'] },
    });
    await until(() =>
      w.make(ConfigMap, randomUUID(), { data: { bad: '' } }, { namespace: w.home }).then(nothing, () => true),
    );
    const t = await w.start({
      made: on.create(ConfigMap, ({ patch }) => patch({ data: { bad: '' } })),
      removed: on.delete(ConfigMap, nothing),
    });
    await w.make(ConfigMap, 'a');
    await t.settle();
    expect(await reasonsOf(w)).toEqual(['HandlerGaveUp']);
    await w.remove(ConfigMap, 'a');
    await w.gone(ConfigMap, 'a');
  });

  test('an object that waits for the cleanup of its namesake says so', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    let isBroken = true;
    const t = await w.start({
      made: on.create(Widget, () => void calls.push('create')),
      after: on.delete(Widget, { ...quickly, finalizer: false }, () =>
        isBroken ? Promise.reject(new Error('busy')) : calls.push('delete'),
      ),
    });
    await w.make(Widget, 'a');
    await t.settle();
    await w.remove(Widget, 'a');
    await w.make(Widget, 'a');
    await until(async () => (await reasonsOf(w)).includes('AwaitingCleanup'));
    isBroken = false;
    await t.settle();
    expect(calls).toEqual(['create', 'delete', 'create']);
  });

  test('a finalizer that cannot be added shows as an Event, and in health until another replica takes over', async (context) => {
    const w = await newWorld(context);
    const via = await w.proxy();
    const handlers = { removed: on.delete(Widget, nothing) };
    const t = await w.start(handlers, { via, healthPort: 0 });
    const health = async () => (await fetch(`http://127.0.0.1:${t.operator.ports.health}/healthz`)).status;
    via.inject({ verb: 'patch', resource: 'widgets' }, { status: 500 });
    await w.make(Widget, 'a');
    await until(async () => (await reasonsOf(w)).includes('OperatorStuck'));
    expect(await health()).toBe(503);
    await w.start(handlers, { priority: 1 });
    await until(async () => (await w.read(Widget, 'a')).metadata.finalizers);
    expect(await health()).toBe(200);
  });

  test('a replica that cannot list takes no work from one that can', async (context) => {
    const w = await newWorld(context);
    const [via, made] = [await w.proxy(), []];
    const handlers = { made: on.create(Widget, ({ object }) => void made.push(object.metadata.name)) };
    const deployed = await w.start(handlers);
    const refusal = via.inject({ resource: 'widgets' }, { status: 403 });
    await w.start(handlers, { via, priority: 1 });
    await until(() => refusal.hits > 2);
    await w.make(Widget, 'a');
    await deployed.settle();
    expect(made).toEqual(['a']);
  });

  test('a credential plugin that hangs fails the request by its deadline', async () => {
    const exec = credentialPlugin({ command: process.execPath, args: ['-e', 'setTimeout(() => {}, 5000)'] });
    const client = clientFor({ server: 'https://127.0.0.1:1', exec }, { timeout: 100 });
    await expect(client.request({ path: '/version' })).rejects.toThrow(
      `No credentials from ${process.execPath} in 100ms`,
    );
  });

  test("a context that is printed does not show the operator's credentials", async (context) => {
    const w = await newWorld(context);
    let printed = '';
    const made = on.create(Widget, (given) => {
      printed = inspect({ ...given }, { depth: null });
    });
    await w.start({ made });
    await w.make(Widget, 'a');
    await until(() => printed);
    expect(/\b(token|key):(?! \[AsyncFunction)/.test(printed)).toBe(false);
  });

  test("a filter's error is logged without the values of its Secret", async (context) => {
    const w = await newWorld(context);
    const when = ({ object }) => BigInt(atob(object.data.password)) > 0n;
    const t = await w.start({ tick: on.timer(Secret, { every: '1h', when }, nothing) });
    await w.make(Secret, 'a', { stringData: { password: 'marker-value' } });
    await t.settle();
    expect(messages(t, 'error')).toEqual([expect.stringContaining('Cannot convert [redacted]')]);
  });
});

describe.concurrent('timers and daemons', () => {
  test("a deletion does not wait for a timer that is only in line behind another object's", async (context) => {
    const w = await newWorld(context);
    const busy = latch();
    const t = await w.start(
      {
        tick: on.timer(Widget, { every: '1h' }, () => busy.opened),
        removed: on.delete(Widget, nothing),
      },
      { concurrency: 1, shutdownGrace: '1h' },
    );
    for (const name of ['busy', 'a']) await w.make(Widget, name).then(() => t.settle());
    await w.remove(Widget, 'a');
    await w.gone(Widget, 'a').finally(busy.open);
  });

  test('an idle timer that has waited for its turn still waits for a quiet spell', async (context) => {
    const w = await newWorld(context);
    const [runs, busy, due] = [[], latch(), latch()];
    const t = await w.start(
      {
        block: on.timer(Widget, { name: 'busy', every: '1h' }, () => busy.opened),
        quiet: on.timer(Widget, { name: 'a', idle: '2s' }, () => void runs.push(Date.now())),
        due: on.daemon(Widget, { name: 'a', initialDelay: '2100ms' }, () => due.open()),
      },
      { concurrency: 1 },
    );
    for (const name of ['busy', 'a']) await w.make(Widget, name);
    await due.opened;
    const editedAt = Date.now();
    await w.edit(Widget, 'a', { spec: { size: 2 } });
    await t.settle();
    busy.open();
    await until(() => runs.length > 0);
    expect(runs[0] - editedAt).toBeGreaterThanOrEqual(2000);
  });

  test('a timer that gives up and keeps changing its object meets a backoff', async (context) => {
    const w = await newWorld(context);
    const runs = [];
    const tick = on.timer(Widget, { every: '1h' }, ({ patch }) => {
      runs.push(Date.now());
      patch({ metadata: { annotations: { tried: randomUUID() } } });
      throw new PermanentError('always');
    });
    await w.start({ tick });
    await w.make(Widget, 'a');
    await until(() => runs.length >= 7);
    expect(runs[6] - runs[0]).toBeGreaterThan(2600);
  });

  test('a daemon does not show the values that its Secret has had since it started', async (context) => {
    const w = await newWorld(context);
    const read = new Set();
    const poll = on.daemon(Secret, async (daemon) => {
      await until(() => read.add(atob(daemon.object.data.password)).size === 3);
      const message = `tried ${[...read].join(' ')}`;
      daemon.log.warn(message);
      daemon.recordEvent({ reason: 'Tried', message });
      throw new TemporaryError(message, { delay: '1h' });
    });
    const t = await w.start({ poll });
    await w.make(Secret, 'a', { stringData: { password: 'marker-0' } });
    for (const round of [1, 2]) {
      await until(() => read.size === round);
      await w.edit(Secret, 'a', { stringData: { password: `marker-${round}` } });
    }
    await until(async () => (await reasonsOf(w)).length === 2);
    const shown = JSON.stringify([t.logs, await w.api.list(Event, { namespace: w.namespace })]);
    expect(shown).toContain('tried [redacted]');
    expect(shown).not.toContain('marker-');
  });

  test('a daemon whose object leaves the selectors and comes back waits for its last run to end', async (context) => {
    const w = await newWorld(context);
    const [calls, slow] = [[], latch()];
    const poll = on.daemon(Widget, async ({ signal }) => {
      calls.push('start');
      await aborted(signal);
      await slow.opened;
      calls.push('end');
    });
    const t = await w.start({ poll }, { resources: [resource(Widget, { labelSelector: 'mine' })] });
    await w.make(Widget, 'a', {}, { labels: { mine: 'yes' } });
    for (const mine of [null, 'yes']) {
      await t.settle();
      await w.edit(Widget, 'a', { metadata: { labels: { mine } } });
    }
    await t.settle();
    slow.open();
    await until(() => calls.length === 3);
    expect(calls).toEqual(['start', 'end', 'start']);
  });
});

test('a timer whose patch changes nothing does not fill the heap', async (context) => {
  const w = await newWorld(context);
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const heaps = [];
  let ticks = 0;
  const tick = on.timer(ConfigMap, { every: '1ms' }, ({ patch }) => {
    patch({ metadata: { labels: { seen: 'yes' } } });
    if (++ticks % 100 !== 0) return;
    collect();
    heaps.push(process.memoryUsage().heapUsed);
  });
  await w.start({ tick, edited: on.update(ConfigMap, nothing) });
  await w.make(ConfigMap, 'a', { data: { text: 'x'.repeat(500_000) } });
  await until(() => heaps.length >= 3);
  // A copy for each tick would make 100 MB.
  expect(heaps[2] - heaps[0]).toBeLessThan(25_000_000);
});

test.for([
  [undefined, undefined, 1],
  [undefined, 2, 1],
  [1, 2, 1],
  [2, 2, 2],
])(
  'under another apiVersion, stored generation %s and present %s leave the baseline at size %i',
  ([stored, generation, size]) => {
    const formOf = (size) => ({ metadata: {}, spec: { size } });
    const state = {
      uid: 'u',
      apiVersion: 'g/v1',
      serial: 1,
      generation: stored,
      handlers: { edited: { cause: 'update', from: formOf(1) } },
    };
    expect(
      rebased(state, { apiVersion: 'g/v2', metadata: { uid: 'u', generation } }, formOf(2)).handlers.edited.from.spec
        .size,
    ).toBe(size);
  },
);

const codeOf = (request) =>
  request.then(
    () => 200,
    ({ code, message }) => code ?? message,
  );

describe.concurrent('a precondition', () => {
  test.for([
    ['status', (writer) => ({ status: { writer } })],
    ['spec and status', (writer) => ({ spec: { writer }, status: { writer } })],
  ])('lets one of eight writers patch the %s', async ([, patchOf], context) => {
    const w = await newWorld(context);
    for (const refOf of [({ name }) => ({ name }), (metadata) => metadata]) {
      const { metadata } = await w.make(Widget, randomUUID());
      const guard = { metadata: { resourceVersion: metadata.resourceVersion } };
      const write = (_, writer) => codeOf(w.api.patch(Widget, refOf(metadata), { ...guard, ...patchOf(writer) }));
      const codes = await Promise.all(Array.from({ length: 8 }, write));
      expect(codes.toSorted()).toEqual([200, ...Array(7).fill(409)]);
      expect(await w.read(Widget, metadata.name)).toMatchObject(patchOf(codes.indexOf(200)));
    }
  });

  test('keeps every write off a namesake, and lets it through to the object meant', async (context) => {
    const w = await newWorld(context);
    const labels = { app: 'a' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'a', image: 'a' }] } };
    const contents = new Map([
      [Widget, {}],
      [ServiceAccount, {}],
      [Deployment, { spec: { selector: { matchLabels: labels }, template } }],
    ]);
    const writes = [
      [Widget, (ref) => w.api.patch(Widget, ref, { spec: { size: 1 } })],
      [Widget, (ref) => w.api.patch(Widget, ref, { status: { size: 1 } })],
      [Widget, ({ name, uid }) => w.api.patch(Widget, { name }, { metadata: { uid }, status: { size: 1 } })],
      [Deployment, (ref) => w.api.patch(Deployment, ref, { status: { replicas: 1 } })],
      [Deployment, (ref) => w.api.scale(Deployment, ref, 3)],
      [ServiceAccount, (ref) => w.api.token(ref)],
    ];
    for (const [kind, write] of writes) {
      const name = randomUUID();
      const former = await w.make(kind, name, contents.get(kind));
      await w.remove(kind, name);
      const present = await w.make(kind, name, contents.get(kind));
      expect(await codeOf(write(former.metadata)), String(write)).toBe(409);
      expect(await w.api.delete(kind, former.metadata)).toBe(false);
      expect(await w.read(kind, name)).toEqual(present);
      await w.edit(kind, name, { metadata: { labels } });
      expect(await codeOf(write(present.metadata)), String(write)).toBe(200);
    }
  });

  test('keeps an apply from making anew what has gone, and a deletion off what has changed', async (context) => {
    const w = await newWorld(context);
    const { resourceVersion } = (await w.make(Widget, 'a')).metadata;
    const { metadata } = await w.edit(Widget, 'a', { spec: { size: 1 } });
    const apply = (resourceVersion) => codeOf(w.api.apply(Widget, { metadata: { name: 'a', resourceVersion } }));
    expect(await apply(resourceVersion)).toBe(409);
    expect(await codeOf(w.api.delete(Widget, { name: 'a' }, { resourceVersion }))).toBe(409);
    expect(await w.api.delete(Widget, { name: 'a' }, { resourceVersion: metadata.resourceVersion })).toBe(true);
    expect(await apply(metadata.resourceVersion)).toBe(409);
    expect(await w.read(Widget, 'a')).toBeUndefined();
  });

  test("is not the uid of the handler's object, when its metadata names one of another kind", async (context) => {
    const w = await newWorld(context);
    const codes = [];
    const made = on.create(Widget, async ({ object: { metadata }, api }) => {
      codes.push(await codeOf(api.patch(ConfigMap, metadata, { data: { a: '1' } })));
      codes.push(await codeOf(api.delete(ConfigMap, metadata)));
    });
    await w.make(ConfigMap, 'a');
    const t = await w.start({ made });
    await w.make(Widget, 'a').then(() => t.settle());
    expect(codes).toEqual([200, expect.stringContaining("the uid of another kind's object")]);
  });

  test.for([
    ['create', {}, 'status'],
    ['reconcile', {}, 'status'],
    ['timer', { every: '24h' }, 'spec'],
  ])(
    "in the patch of on.%s fails the attempt that another client's write has outdated",
    async ([type, options, part], context) => {
      const w = await newWorld(context);
      const add = on[type](Widget, { ...options, ...quickly }, async ({ object, step, patch }) => {
        const { entries = [] } = object[part] ?? {};
        if (entries.includes('ours')) return;
        if (entries.length === 0) await w.edit(Widget, 'a', { [part]: { entries: ['theirs'] } });
        // Its own write of a step is no conflict.
        else await step?.(randomUUID(), nothing);
        const { resourceVersion } = object.metadata;
        patch({ metadata: { resourceVersion, labels: { seen: 'yes' } }, [part]: { entries: [...entries, 'ours'] } });
      });
      const t = await w.start({ add });
      await w.make(Widget, 'a');
      await until(async () => (await w.read(Widget, 'a'))[part]?.entries?.includes('ours'));
      expect((await w.read(Widget, 'a'))[part].entries).toEqual(['theirs', 'ours']);
      expect(messages(t, 'warn')).toEqual([expect.stringContaining('no longer has the resourceVersion')]);
    },
  );
});

test.concurrent('an option that a request does not have is refused', async (context) => {
  const { api, read } = await newWorld(context);
  const [ref, dryRun] = [{ name: 'a' }, { dryRun: true }];
  const requests = [
    api.get(Widget, ref, dryRun),
    api.list(Widget, dryRun),
    api.create(Widget, { metadata: ref }, dryRun),
    api.apply(Widget, { metadata: ref }, dryRun),
    api.patch(Widget, ref, {}, dryRun),
  ];
  expect(await Promise.all(requests.map(codeOf))).toEqual(Array(5).fill(expect.stringContaining('no option "dryRun"')));
  expect(await read(Widget, 'a')).toBeUndefined();
});

test.concurrent('a policy that lacks its parameters makes no handler give up, and locks no object', async (context) => {
  const w = await newWorld(context);
  const resourceRules = [
    { apiGroups: [Widget.group], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['widgets'] },
  ];
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': w.namespace } };
  await w.make(ValidatingAdmissionPolicy, w.name, {
    spec: {
      paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
      matchConstraints: { resourceRules, namespaceSelector },
      validations: [{ expression: 'true' }],
    },
  });
  const paramRef = { name: 'limits', parameterNotFoundAction: 'Deny' };
  await w.make(ValidatingAdmissionPolicyBinding, w.name, {
    spec: { policyName: w.name, validationActions: ['Deny'], paramRef },
  });
  await w.make(Widget, 'a');
  await until(async () => (await codeOf(w.edit(Widget, 'a', { spec: { probe: randomUUID() } }))) === 422);
  await w.start({
    made: on.create(Widget, quickly, ({ patch }) => patch({ spec: { size: 1 } })),
    next: on.reconcile(Widget, ({ patch }) => patch({ status: { size: 2 } })),
  });
  await until(async () => (await w.read(Widget, 'a')).status?.size === 2);
  await w.make(ConfigMap, 'limits');
  await until(async () => (await w.read(Widget, 'a')).spec?.size === 1);
  expect(await reasonsOf(w)).not.toContain('HandlerGaveUp');
});

test.concurrent('a prune that an edit has put off follows, although the edit is undone', async (context) => {
  const w = await newWorld(context);
  const via = await w.proxy();
  let held;
  const sync = on.reconcile(Widget, { owns: [ConfigMap], prune: true }, async ({ object, children }) => {
    if (!object.spec) return void (await children.apply(ConfigMap, { metadata: { name: 'child' } }));
    if (held) return;
    await w.edit(Widget, 'a', { spec: { size: 2 } });
    held = via.inject({ verb: 'get', resource: 'widgets', name: 'a' }, { hold: 'response' });
  });
  const seen = [];
  const note = on.event(Widget, ({ object }) => void seen.push(object.metadata.resourceVersion));
  const t = await w.start({ sync, note }, { via });
  await w.make(Widget, 'a').then(() => t.settle());
  const reads = async () =>
    (await w.requests()).filter(({ verb, resource }) => verb === 'get' && resource === 'widgets');
  const before = (await reads()).length;
  await w.edit(Widget, 'a', { spec: { size: 1 } });
  await until(async () => held?.hits > 0 && (await reads()).length > before);
  const { metadata } = await w.edit(Widget, 'a', { spec: { size: 1 } });
  await until(() => seen.includes(metadata.resourceVersion));
  held.remove();
  await w.gone(ConfigMap, 'child');
});

test.concurrent("an annotation of the user's is a change, however much its name is like one of Kopf's", async (context) => {
  const w = await newWorld(context);
  const seen = [];
  const names = ['last-handled-by', 'last-handled-configuration', 'touch-dummy-file', 'kopf-managed'];
  const handlerOf = (name) =>
    on.update(Widget, { id: name, field: `metadata.annotations.example.com/${name}` }, () => void seen.push(name));
  const t = await w.start({ all: names.map(handlerOf) });
  await w.make(Widget, 'a').then(() => t.settle());
  const annotations = Object.fromEntries(names.map((name) => [`example.com/${name}`, 'us']));
  await w.edit(Widget, 'a', { metadata: { annotations } }).then(() => t.settle());
  expect(seen).toEqual(names);
});

test.concurrent('a webhook that throws once costs a create handler neither its patch nor a second run', async (context) => {
  const w = await newWorld(context);
  let [reviews, runs] = [0, 0];
  const t = await w.start({
    made: on.create(Widget, ({ patch }) => patch({ spec: { size: ++runs } })),
    check: on.validate(Widget, { field: 'spec.size', operations: ['UPDATE'] }, () => {
      if (++reviews === 1) throw new Error('the database is away');
    }),
  });
  await w.make(Widget, 'a').then(() => t.settle());
  expect([(await w.read(Widget, 'a')).spec, reviews, await reasonsOf(w)]).toEqual([{ size: 1 }, 2, []]);
});

test.concurrent("two kinds of one name do not clear each other's problems", async (context) => {
  const w = await newWorld(context);
  const via = await w.proxy();
  const kinds = ['one', 'two'].map((name) =>
    defineKind({ ...Widget, group: `${name}.example.com`, kind: 'Cluster', plural: 'clusters' }),
  );
  await applyManifests(w.client, kinds.map(crdOf));
  const [one, two] = kinds.map((kind) => on.reconcile(kind, ({ patch }) => patch({ status: { size: 1 } })));
  const t = await w.start({ one, two }, { via });
  const outages = kinds.map(({ group }) =>
    via.inject({ subresource: 'status', when: ({ url }) => url.includes(group) }, { status: 502 }),
  );
  for (const kind of kinds) await w.make(kind, 'a');
  await until(() => outages.every(({ hits }) => hits > 1) && messages(t, 'error').length > 0);
  outages[1].remove();
  await until(() => messages(t).some((line) => line.endsWith('working again')));
  expect(messages(t).filter((line) => line.endsWith('working again'))).toEqual([
    `Cluster.two.example.com ${w.namespace}/a: working again`,
  ]);
  expect(messages(t, 'error')).toContainEqual(expect.stringMatching(/^Cluster\.one\.example\.com \S+: cannot write/));
});
