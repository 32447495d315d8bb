import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { load } from 'js-yaml';
import { defineKind, on, PermanentError, resource } from 'opgen';
import { ConfigMap, Event, Secret, Service } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { applyManifests } from '../../runtime/tooling/manifests.js';
import { crdOf, messages, Plain, quickly, Strict, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const sizeOf = (size) => ({ spec: { size } });
const recording = (kind, calls) => ({
  made: on.create(kind, ({ object }) => void calls.push(`create ${object.spec.size}`)),
  edited: on.update(kind, ({ old, object }) => void calls.push(`update ${old.spec.size}>${object.spec.size}`)),
});
const stateSecrets = (w) => w.api.list(Secret, { namespace: w.home, labelSelector: 'opgen.dev/state-of' });
const annotationOf = (w) => `${w.name}.opgen.dev/opgen-state`;

async function placesOf(w, name) {
  const { status, metadata } = await w.read(Widget, name);
  const found = {
    status: status?.opgen?.[w.name],
    annotations: metadata.annotations?.[annotationOf(w)],
    external: (await stateSecrets(w))[0],
  };
  return Object.keys(found).filter((place) => found[place]);
}

describe.concurrent('stores', () => {
  test('changing the store between runs repeats no handler, and leaves the state in one place', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const stores = ['status', 'annotations', 'external', 'status', 'external', 'annotations', 'status'];
    await w.make(Widget, 'a', sizeOf(0));
    for (const [size, store] of stores.entries()) {
      const t = await w.start(recording(Widget, calls), { resources: [resource(Widget, { store })] });
      await t.settle();
      await w.edit(Widget, 'a', sizeOf(size + 1));
      await t.settle();
      expect(await placesOf(w, 'a')).toEqual([store]);
      await w.expectNoWrites(t, () => t.restart());
      await t.stop();
    }
    expect(calls).toEqual(['create 0', ...stores.map((_, size) => `update ${size}>${size + 1}`)]);
  });

  test('the memory store only lists and watches', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const t = await w.start(recording(Widget, calls), {
      standalone: true,
      resources: [resource(Widget, { store: 'memory' })],
    });
    await w.make(Widget, 'a', sizeOf(1));
    await t.settle();
    await w.edit(Widget, 'a', sizeOf(2));
    await t.settle();
    expect(calls).toEqual(['create 1', 'update 1>2']);
    expect(
      new Set(
        (await w.requests()).filter(({ resource }) => resource).map(({ verb, resource }) => `${verb} ${resource}`),
      ),
    ).toEqual(new Set(['list widgets', 'watch widgets']));
  });

  test.for(['status', 'annotations', 'external'])(
    'state wiped from %s is restored from memory',
    async (store, context) => {
      const w = await newWorld(context);
      const calls = [];
      const t = await w.start(recording(Widget, calls), { resources: [resource(Widget, { store })] });
      await w.make(Widget, 'a', sizeOf(1));
      await t.settle();
      await t.restart();
      await t.settle();
      if (store === 'external') await w.api.delete(Secret, (await stateSecrets(w))[0].metadata);
      else
        await w.edit(
          Widget,
          'a',
          store === 'status' ? { status: { opgen: null } } : { metadata: { annotations: null } },
        );
      await t.settle();
      expect(await placesOf(w, 'a')).toEqual([store]);
      await t.restart();
      await t.settle();
      expect(calls).toEqual(['create 1']);
    },
  );

  test('external state that is wiped right after its first write is restored too', async (context) => {
    const w = await newWorld(context);
    const made = on.create(Widget, ({ patch }) => patch({ status: { size: 1 } }));
    const t = await w.start({ made }, { resources: [resource(Widget, { store: 'external' })] });
    await w.make(Widget, 'a');
    await t.settle();
    await w.api.delete(Secret, (await stateSecrets(w))[0].metadata);
    await t.settle();
    expect(await placesOf(w, 'a')).toEqual(['external']);
  });

  test('a CRD without status.opgen falls back to external state, says so once, and still gets its status', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const t = await w.start({
      made: on.create(Strict, ({ patch }) => calls.push('create') && patch({ status: { size: 1 } })),
    });
    for (const name of ['a', 'b']) await w.make(Strict, name);
    await t.settle();
    expect(messages(t, 'warn')).toEqual([expect.stringContaining('status.opgen')]);
    await w.expectNoWrites(t, () => t.restart());
    expect((await w.read(Strict, 'a')).status).toEqual({ size: 1 });
    expect([calls.length, (await stateSecrets(w)).length]).toEqual([2, 2]);
  });

  test('without a status subresource, status is patched on the object and is no update', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const t = await w.start({
      ...recording(Plain, calls),
      sync: on.reconcile(Plain, ({ setCondition }) => setCondition({ type: 'Ready', status: true, reason: 'Done' })),
    });
    await w.make(Plain, 'a', sizeOf(1));
    await t.settle();
    await w.expectNoWrites(t, () => t.restart());
    expect((await w.read(Plain, 'a')).status.conditions).toMatchObject([{ type: 'Ready', status: 'True' }]);
    expect(calls).toEqual(['create 1']);
  });

  test.for([
    [Strict, { status: { bogus: 1 } }, 'unknown field "status.bogus"'],
    [Plain, { bogus: 1 }, 'unknown field "bogus"'],
    [Widget, { status: { size: 'many' } }, 'status.size'],
  ])('a patch that the schema refuses is one error that names the path: %#', async ([kind, bad, message], context) => {
    const w = await newWorld(context);
    let runs = 0;
    const t = await w.start({ made: on.create(kind, quickly, ({ patch }) => ++runs && patch(bad)) });
    await w.make(kind, 'a');
    await t.settle();
    await t.restart();
    await t.settle();
    expect(runs).toBe(1);
    expect(messages(t, 'error')).toEqual([expect.stringContaining(message)]);
  });

  test('a 300 KiB object is handled once under the annotations store', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const t = await w.start(recording(Widget, calls), { resources: [resource(Widget, { store: 'annotations' })] });
    await w.make(Widget, 'a', sizeOf(1));
    await t.settle();
    await w.edit(Widget, 'a', { spec: { size: 2, blob: 'x'.repeat(300 * 1024) } });
    await t.settle();
    await w.expectNoWrites(t, () => t.restart());
    expect(await placesOf(w, 'a')).toEqual(['external']);
    expect(calls).toEqual(['create 1', 'update 1>2']);
  });

  test('a 1 MB ConfigMap of random bytes is followed by two update handlers, one of which lags', async (context) => {
    const w = await newWorld(context);
    const blobs = [0, 1, 2].map(() => randomBytes(1_040_000).toString('base64'));
    const calls = [];
    const note =
      (id) =>
      ({ old, object }) => {
        const [from, to] = [old, object].map(({ binaryData }) => blobs.indexOf(binaryData.blob));
        calls.push(`${id} ${from}>${to}`);
        if (id === 'second' && to === 1) throw new PermanentError('not this one');
      };
    const t = await w.start({
      first: on.update(ConfigMap, note('first')),
      second: on.update(ConfigMap, note('second')),
    });
    await w.make(ConfigMap, 'big', { binaryData: { blob: blobs[0] } });
    await t.settle();
    await w.edit(ConfigMap, 'big', { binaryData: { blob: blobs[1] } });
    await t.settle();
    expect((await stateSecrets(w)).length).toBe(3);
    await t.restart(() => w.edit(ConfigMap, 'big', { binaryData: { blob: blobs[2] } }));
    await t.settle();
    expect(calls).toEqual(['first 0>1', 'second 0>1', 'first 1>2', 'second 0>2']);
    expect((await stateSecrets(w)).length).toBe(2);
    await w.remove(ConfigMap, 'big');
    await t.settle();
    expect(await stateSecrets(w)).toEqual([]);
  });

  test('moving to another apiVersion with another shape is no update', async (context) => {
    const w = await newWorld(context);
    const [v1, v2] = ['v1', 'v2'].map((version) => defineKind({ ...Widget, kind: 'Mover', plural: 'movers', version }));
    const crd = crdOf(v1);
    const second = structuredClone({ ...crd.spec.versions[0], name: 'v2', storage: false });
    second.schema.openAPIV3Schema.properties.spec = { type: 'object', properties: { size: { type: 'integer' } } };
    await applyManifests(w.client, [{ ...crd, spec: { ...crd.spec, versions: [crd.spec.versions[0], second] } }]);
    const calls = [];
    await w.make(v1, 'a', { spec: { size: 1, onlyInV1: true } });
    const before = await w.start(recording(v1, calls), { resources: [resource(v1, { store: 'external' })] });
    await before.settle();
    await before.stop();
    const after = await w.start(recording(v2, calls), { resources: [resource(v2, { store: 'external' })] });
    await after.settle();
    await w.edit(v2, 'a', sizeOf(2));
    await after.settle();
    expect(calls).toEqual(['create 1', 'update 1>2']);
  });
});

test.concurrent.for(['an error', 'a restart'])(
  "the Secret with a finished step's result goes after %s",
  async (how, context) => {
    const w = await newWorld(context);
    const via = await w.proxy();
    let runs = 0;
    const made = on.create(Widget, async ({ step }) => void (await step('login', () => `password-${++runs}`)));
    const t = await w.start({ made }, { via });
    const refusing = via.inject({ verb: 'delete', resource: 'secrets' }, { status: 500 });
    await w.make(Widget, 'a');
    await until(() => refusing.hits > 0);
    if (how === 'a restart') await t.restart(() => refusing.remove());
    else refusing.remove();
    await t.settle();
    expect([await stateSecrets(w), runs]).toEqual([[], 1]);
  },
);

test.concurrent('that Secret goes before the finalizer, or it would pass for a cleanup that is not done', async (context) => {
  const w = await newWorld(context);
  const via = await w.proxy();
  let runs = 0;
  const removed = on.delete(Widget, async ({ step }) => void (await step('export', () => 'a file').then(() => runs++)));
  const t = await w.start({ removed }, { via });
  await w.make(Widget, 'a').then(() => t.settle());
  const refusing = via.inject({ verb: 'delete', resource: 'secrets' }, { status: 500 });
  await w.remove(Widget, 'a');
  await until(() => refusing.hits > 1);
  expect(await w.read(Widget, 'a')).toBeDefined();
  await t.restart(() => refusing.remove());
  await t.settle();
  expect([await w.read(Widget, 'a'), await stateSecrets(w), runs]).toEqual([undefined, [], 1]);
});

test.concurrent.for([0, 2])(
  'so does one whose write got no answer, and of which the watch has yet to tell (refused deletions: %i)',
  async (times, context) => {
    const w = await newWorld(context);
    const via = await w.proxy();
    const removed = on.delete(Widget, async ({ step }) => void (await step('export', () => 'a file')));
    const t = await w.start({ removed }, { via });
    await w.make(Widget, 'a').then(() => t.settle());
    via.inject({ verb: 'watch', resource: 'secrets' }, { hold: 'events' });
    const lost = via.inject({ verb: 'create', resource: 'secrets' }, { reset: 'response' });
    if (times > 0) via.inject({ verb: 'delete', resource: 'secrets' }, { status: 500 }, { times });
    await w.remove(Widget, 'a');
    await w.gone(Widget, 'a');
    expect([lost.hits > 0, await stateSecrets(w)]).toEqual([true, []]);
  },
);

describe.concurrent('Secrets', () => {
  test.for(['external', 'annotations'])(
    'their values reach no state, Event or log, and changes are still seen (%s)',
    async (store, context) => {
      const w = await newWorld(context);
      const [first, second] = ['first-marker-hunter2', 'second-marker-hunter3'];
      const [seen, proxy] = [[], await w.proxy()];
      const decode = (value) => (value.startsWith('hmac-sha256:') ? 'digest' : atob(value));
      const t = await w.start(
        {
          made: on.create(Secret, ({ step, object }) => step('copy', () => object)),
          edited: on.update(Secret, async ({ object, old, log, api, recordEvent }) => {
            seen.push([
              object.metadata.name,
              ...[old, object].flatMap(({ data }) => [data.password, data.user].map(decode)),
            ]);
            log.info('the whole Secret', { secret: object });
            recordEvent({ reason: 'Careless', message: `it is ${atob(object.data.password)}` });
            const refusal = await api
              .create(Secret, { metadata: { name: 'x' }, stringData: { password: second }, bogus: 1 })
              .catch((error) => error.message);
            throw new PermanentError(`${refusal} with ${atob(object.data.password)} (${object.data.password})`);
          }),
          removed: on.delete(Secret, () => {}),
        },
        { via: proxy, namespaces: [w.namespace, w.home], resources: [resource(Secret, { store })] },
      );
      proxy.inject({ resource: 'events' }, { status: 500 }, { times: 1 });
      const copies = { annotations: { 'tool.example.com/original': JSON.stringify({ password: first }) } };
      await w.make(Secret, 'db', { stringData: { password: first, user: 'root-user' } }, copies);
      await t.settle();
      await w.expectNoWrites(t, () => t.restart());
      await w.edit(Secret, 'db', { stringData: { password: second } });
      await t.settle();
      expect(seen).toEqual([['db', 'digest', 'root-user', second, 'root-user']]);

      const states = (await stateSecrets(w)).map(({ data }) =>
        gunzipSync(Buffer.from(data.state, 'base64')).toString(),
      );
      const events = await w.api.list(Event, { namespace: w.namespace });
      const everything = JSON.stringify([
        states,
        events,
        t.logs,
        (await w.read(Secret, 'db')).metadata.annotations[annotationOf(w)],
      ]);
      const { token } = JSON.parse(readFileSync(w.plane.kubeconfig, 'utf8')).users[0].user;
      expect(everything).toMatch(/hmac-sha256.*Cannot post an Event|Cannot post an Event.*hmac-sha256/);
      expect(events).toMatchObject([{ message: expect.stringContaining('[redacted]') }]);
      for (const secret of [first, second, btoa(first), btoa(second), token]) expect(everything).not.toContain(secret);
    },
  );
});

describe.concurrent('stored state', () => {
  const fixtures = JSON.parse(readFileSync(new URL('fixtures/state-format-1.json', import.meta.url), 'utf8'));
  const plant = {
    status: (w, { metadata }, text) => w.edit(Widget, metadata.name, { status: { opgen: { [w.name]: text } } }),
    annotations: (w, { metadata }, text) =>
      w.edit(Widget, metadata.name, { metadata: { annotations: { [annotationOf(w)]: text } } }),
    external: (w, { metadata: { uid, name } }, text) =>
      w.make(
        Secret,
        `${w.name}.state.${uid}`,
        { type: 'opgen.dev/state', data: { state: gzipSync(text).toString('base64') } },
        {
          namespace: w.home,
          labels: { 'opgen.dev/bookkeeping-of': w.name, 'opgen.dev/state-of': uid },
          annotations: { 'opgen.dev/object': `widgets.test.example.com/${w.namespace}/${name}`, 'opgen.dev/parts': '' },
        },
      ),
  };

  test.for(Object.keys(plant))('format 1 opens from %s', async (place, context) => {
    const w = await newWorld(context);
    const calls = { handled: [], creating: [], updating: [] };
    for (const [name, state] of Object.entries(fixtures)) {
      const object = await w.make(Widget, name, sizeOf(5));
      await plant[place](w, object, JSON.stringify({ ...state, uid: object.metadata.uid }));
    }
    const note = ({ object }, call) => void calls[object.metadata.name].push(call);
    const t = await w.start({
      made: on.create(Widget, async (it) =>
        note(
          it,
          `create ${it.attempt} ${await it.step('bucket', () => 'fresh')} ${await it.step('nothing', () => 'fresh')}`,
        ),
      ),
      edited: on.update(Widget, (it) =>
        note(it, `update ${it.old.spec.size}>${it.object.spec.size} after ${it.interrupted?.spec.size}`),
      ),
      phase: on.update(Widget, { field: 'status.phase' }, (it) => note(it, `phase ${it.field.from}`)),
    });
    await t.settle();
    expect(calls).toEqual({
      handled: ['update 1>5 after undefined', 'phase old'],
      creating: ['create 3 stored undefined'],
      updating: ['update 1>3 after 2', 'update 3>5 after undefined'],
    });
  });

  test.for([
    ['status', () => '{"v":1,"uid":', 'damaged'],
    ['annotations', (uid) => JSON.stringify({ ...fixtures.handled, uid, forms: [] }), 'damaged'],
    ['external', () => 'null', 'damaged'],
    ['status', (uid) => JSON.stringify({ v: 2, uid }), 'format 2'],
  ])(
    'unreadable state in %s is reported, is no creation, and can be reset: %#',
    async ([place, textOf, problem], context) => {
      const w = await newWorld(context);
      const calls = [];
      const object = await w.make(Widget, 'a', sizeOf(1), { finalizers: [w.finalizer] });
      await plant[place](w, object, textOf(object.metadata.uid));
      await w.make(Widget, 'b', sizeOf(7));
      const t = await w.start({ ...recording(Widget, calls), removed: on.delete(Widget, () => {}) });
      await t.settle();
      expect(await w.api.list(Event, { namespace: w.namespace })).toMatchObject([
        { reason: 'StateUnreadable', involvedObject: { name: 'a' }, message: expect.stringContaining(problem) },
      ]);
      expect((await w.read(Widget, 'a')).metadata.finalizers).toEqual([w.finalizer]);
      expect((await w.cli('retry', 'widget/a', '-n', w.namespace, '--reset-state')).code).toBe(0);
      await t.settle();
      await w.edit(Widget, 'a', sizeOf(2));
      await t.settle();
      expect(calls).toEqual(['create 7', 'update 1>2']);
    },
  );
});

describe.concurrent('the command line', () => {
  test('status shows a failure, and retry runs the handlers that gave up again', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    let isBroken = true;
    const work = ({ cause }) =>
      isBroken ? Promise.reject(new PermanentError('quota is used up')) : void calls.push(cause);
    const t = await w.start({
      made: on.create(Widget, work),
      sync: on.reconcile(Widget, work),
      tick: on.timer(Widget, { every: '1h' }, work),
      edited: on.update(Widget, work),
    });
    await w.make(Widget, 'a');
    await until(() => messages(t, 'error').length >= 3);
    await t.settle();
    expect(messages(t, 'error')).toHaveLength(3);
    const { stdout } = await w.cli('status', 'Widget/a', '-n', w.namespace);
    expect(stdout).toMatch(/is running\n.*REPLICA.*\n.* active .*\n\nWidget world-\d+\/a: state in status\n/);
    expect(stdout).toMatch(/made +create +gave up after 1 attempt: quota is used up/);
    expect(stdout).toMatch(/HandlerGaveUp +x1 +sync: quota is used up/);
    isBroken = false;
    expect(await w.cli('retry', 'widgets.test.example.com', '-n', w.namespace)).toMatchObject({
      stdout: `Widget ${w.namespace}/a: any failed handler will be tried again\n`,
      stderr: '',
    });
    await until(() => calls.length === 3);
    await t.settle();
    expect(calls.sort()).toEqual(['create', 'reconcile', 'timer']);

    await w.api.create(Widget, { metadata: { name: 'unserved', namespace: w.home } });
    const retry = async () => (await w.cli('retry', 'widget/unserved', '-n', w.home)).stderr;
    expect(await retry()).toContain(`only handles ${w.namespace}.`);
    await t.stop();
    expect(await retry()).toContain('no replica is active');
  });

  test('status of a kind shows the objects whose reconcile handler fails too', async (context) => {
    const w = await newWorld(context);
    const fail = () => Promise.reject(new PermanentError('broken'));
    const t = await w.start({
      made: on.create(Widget, { name: 'a' }, fail),
      sync: on.reconcile(Widget, { name: 'b' }, fail),
    });
    for (const name of ['a', 'b', 'c']) await w.make(Widget, name);
    await t.settle();
    const { stdout } = await w.cli('status', 'widgets', '-n', w.namespace);
    expect(stdout).toMatch(/\/b: no state\n +sync +reconcile .*\nRecent warnings\n.*HandlerGaveUp +x1 +sync: broken/);
    expect(stdout).toContain('Of 3 objects, 1 have a failed change handler, and 1 more have recent warnings');
  });

  test('remove-finalizers lists and releases ours alone', async (context) => {
    const w = await newWorld(context);
    const t = await w.start({ removed: on.delete(Widget, () => {}) });
    await w.make(Widget, 'a');
    await w.make(Widget, 'b', {}, { finalizers: ['example.com/other'] });
    await t.settle();
    await t.stop();
    await w.remove(Widget, 'a');
    expect((await w.cli('remove-finalizers', 'widgets', '--dry-run')).stdout).toBe(
      ['a', 'b'].map((name) => `Widget ${w.namespace}/${name} would be released\n`).join(''),
    );
    expect(await w.read(Widget, 'a')).toBeDefined();
    await w.cli('remove-finalizers', 'widgets');
    expect(await w.read(Widget, 'a')).toBeUndefined();
    expect((await w.read(Widget, 'b')).metadata.finalizers).toEqual(['example.com/other']);
    expect(await w.cli('status', 'gizmo/a')).toEqual({
      code: 1,
      stdout: '',
      stderr: 'Error: The server has no kind "gizmo"\n',
    });
  });
});

describe.concurrent('moving over from Kopf', () => {
  const KOPF = 'kopf.zalando.org/KopfFinalizerMarker';
  const longId = 'a_very_long_handler_id_that_goes_well_past_the_sixty_three_character_limit';
  const handlersFor = (kind, calls) => {
    const note =
      (id) =>
      ({ object, attempt }) =>
        void calls.push(`${object.metadata.name}: ${id} ${attempt}`);
    return [
      ...['firstOk', 'flaky', 'broken', longId].map((id) => on.create(kind, { id }, note(id))),
      on.create(kind, { id: 'parent' }, async ({ step }) => {
        for (const id of ['child-a', 'child-b']) calls.push(`${id} ${await step(id, () => 'run now')}`);
      }),
      on.update(
        kind,
        { id: 'resize', field: 'spec.size' },
        ({ object, field }) => void calls.push(`${object.metadata.name}: resize ${field.from}>${field.to}`),
      ),
      on.update(kind, { id: 'any', name: (name) => name !== 'update' }, note('any')),
      on.delete(kind, { id: 'removed' }, note('removed')),
    ];
  };
  const record = (fields) =>
    JSON.stringify({
      started: '2030-01-01T00:00:00+00:00',
      purpose: 'create',
      retries: 1,
      success: false,
      failure: false,
      ...fields,
    });

  test('with a prefix of its own: done is done, the rest goes on, and a terminating object is honoured', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const under = (entries) => ({
      finalizers: [KOPF],
      annotations: Object.fromEntries(
        Object.entries({ 'kopf-managed': 'yes', ...entries }).map(([key, value]) => [`old.example.com/${key}`, value]),
      ),
    });
    const handled = under({ 'last-handled-configuration': '{"spec":{"size":1}}\n' });
    await w.make(Widget, 'changed', sizeOf(2), handled);
    await w.make(Widget, 'dying', sizeOf(1), handled);
    await w.remove(Widget, 'dying');
    const done = record({ success: true });
    const half = under({
      first_ok: done,
      flaky: record({}),
      broken: record({ failure: true }),
      [`${longId.slice(0, 56)}-AAAAAA`]: done,
      parent: record({ subrefs: ['parent/child-a', 'parent/child-b'] }),
      'parent.child-a': done,
    });
    await w.make(Widget, 'half', sizeOf(1), half);
    const t = await w.start(handlersFor(Widget, calls), { adopt: { kopf: 'old.example.com' } });
    await t.settle();
    await w.expectNoWrites(t, () => t.restart());
    expect(calls.sort()).toEqual([
      'changed: any 1',
      'changed: resize 1>2',
      'child-a undefined',
      'child-b run now',
      'dying: removed 1',
      'half: flaky 2',
    ]);
    expect(await w.read(Widget, 'dying')).toBeUndefined();
    expect((await w.read(Widget, 'half')).metadata).toMatchObject({
      finalizers: [w.finalizer],
      annotations: half.annotations,
    });
  });

  test("without adopt, Kopf's marks are left alone and its bookkeeping is no change", async (context) => {
    const w = await newWorld(context);
    const calls = [];
    const t = await w.start(recording(Widget, calls));
    await w.make(Widget, 'a', sizeOf(1), { finalizers: [KOPF] });
    await t.settle();
    const annotations = {
      'kopf.zalando.org/last-handled-configuration': '{}',
      'x.example.com/fn': record({}),
      'x.example.com/touch-dummy': '2030-01-01T00:00:00.123456+00:00',
    };
    await w.expectNoWrites(t, () => w.edit(Widget, 'a', { metadata: { annotations } }));
    expect(calls).toEqual(['create 1']);
    expect((await w.read(Widget, 'a')).metadata.finalizers).toEqual([KOPF]);
  });

  const shared = new URL('../../../shared/kopf-objects/', import.meta.url);
  test.runIf(existsSync(shared))('objects as Kopf 1.44.6 left them', async (context) => {
    const w = await newWorld(context);
    const calls = [];
    for (const file of ['widget-handled', 'widget-mid-retry', 'widget-mid-update', 'service-handled']) {
      const {
        kind,
        metadata: { name, labels, annotations, finalizers },
        spec,
        status,
      } = load(readFileSync(new URL(`${file}.yaml`, shared), 'utf8'));
      await w.make(kind === 'Service' ? Service : Widget, name, { spec }, { labels, annotations, finalizers });
      if (kind === 'Widget' && status) await w.edit(Widget, name, { status });
    }
    const t = await w.start([...handlersFor(Widget, calls), ...handlersFor(Service, calls)], { adopt: { kopf: true } });
    await t.settle();
    await w.expectNoWrites(t, () => t.restart());
    expect(calls.sort()).toEqual([
      'child-a done',
      'child-b run now',
      `retry: ${longId} 2`,
      'retry: flaky 2',
      'update: resize 3>4',
    ]);
    for (const { metadata } of [
      ...(await w.api.list(Widget, { namespace: w.namespace })),
      await w.read(Service, 'web'),
    ]) {
      expect(metadata.finalizers).toEqual([w.finalizer]);
      expect(Object.keys(metadata.annotations).join()).toContain('kopf.zalando.org/');
    }
  });
});
