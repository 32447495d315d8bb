import { randomUUID } from 'node:crypto';
import { index, on, references, related, resource } from 'opgen';
import { ClusterRole, ConfigMap, Deployment, Secret, Service } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { kubectl } from '../support/kubectl.js';
import { messages, Planet, quickly, Strict, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const mapOf = (name, data = {}, namespace = undefined) => ({ metadata: { name, namespace }, data });
const namesOf = async (w, namespace = w.namespace) =>
  (await w.api.list(ConfigMap, { namespace })).map(({ metadata }) => metadata.name);

describe.concurrent('reconciling', () => {
  test("it runs at start and for others' changes, stores nothing, and its own writes cause no loop", async (context) => {
    const w = await newWorld(context);
    const runs = [];
    const stamping = (id) =>
      on.reconcile(Widget, { id, owns: [ConfigMap] }, async ({ patch, children }) => {
        runs.push(id);
        await children.apply(ConfigMap, mapOf('stamps', id === 'first' ? { at: randomUUID() } : { fixed: 'yes' }));
        patch({ metadata: { annotations: { [id]: randomUUID() } }, status: { [id]: randomUUID() } });
      });
    await w.make(Widget, 'a');
    const t = await w.start([stamping('first'), stamping('second')]);
    await t.settle();
    runs.length = 0;
    await w.edit(Widget, 'a', { status: { first: null } });
    await t.settle();
    expect(runs).toEqual(['first', 'second']);
    expect(Object.keys((await w.read(Widget, 'a')).status)).toEqual(['first', 'second']);
    expect(Object.keys((await w.read(ConfigMap, 'stamps')).data)).toEqual(['at', 'fixed']);
  });

  test('requeueAfter, a failure and trigger each run it again', async (context) => {
    const w = await newWorld(context);
    const attempts = [];
    const sync = on.reconcile(Widget, quickly, ({ attempt }) => {
      attempts.push(attempt);
      if (attempts.length === 2) throw new Error('once');
      return attempts.length === 1 ? { requeueAfter: '20ms' } : undefined;
    });
    expect(() => sync.trigger({ name: 'a' })).toThrow('no running operator has it');
    const t = await w.start({ sync });
    await w.make(Widget, 'a');
    await until(() => attempts.length === 3);
    await t.settle();
    sync.trigger({ name: 'a', namespace: w.namespace });
    await t.settle();
    expect(attempts).toEqual([1, 1, 2, 1]);
  });

  const zoneOf = ({ spec }) => spec.zone;
  test.for([
    ['a test', (planet, widget) => zoneOf(planet) === zoneOf(widget)],
    ['keys', { other: zoneOf, object: (widget) => [zoneOf(widget), undefined] }],
  ])('references, and related with %s, wake the objects concerned and no others', async ([, relation], context) => {
    const w = await newWorld(context);
    const runs = [];
    const watches = [references(ConfigMap, (widget) => widget.spec.config), related(Planet, relation)];
    const t = await w.start({
      sync: on.reconcile(Widget, { watches }, ({ object }) => void runs.push(object.metadata.name)),
    });
    await w.make(Widget, 'a', { spec: { config: 'one', zone: `north of ${w.name}` } });
    await w.make(Widget, 'b', { spec: { zone: `south of ${w.name}` } });
    const woken = async (act) => {
      await t.settle();
      runs.length = 0;
      await act();
      await t.settle();
      return runs.sort().join();
    };
    expect(await woken(() => w.make(ConfigMap, 'one'))).toBe('a');
    expect(await woken(() => w.make(ConfigMap, 'two'))).toBe('');
    expect(await woken(() => w.remove(ConfigMap, 'one'))).toBe('a');
    expect(await woken(() => w.make(Planet, w.name, { spec: { zone: `south of ${w.name}` } }))).toBe('b');
    expect(await woken(() => w.edit(Planet, w.name, { spec: { zone: `north of ${w.name}` } }))).toBe('a,b');
  });

  test('a related object that the handler has written itself does not wake it', async (context) => {
    const w = await newWorld(context);
    let runs = 0;
    const watches = [related(ConfigMap, () => true)];
    const t = await w.start({
      sync: on.reconcile(Widget, { watches }, async ({ api }) => {
        if (++runs < 5) await api.apply(ConfigMap, mapOf('log', { runs: String(runs) }));
      }),
    });
    await w.make(Widget, 'a');
    await t.settle();
    expect(runs).toBe(1);
  });

  test('a slow test of related lets the event loop run, and a key that throws wakes all', async (context) => {
    const w = await newWorld(context);
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const runs = [];
    let [inARow, mostInARow] = [0, 0];
    const slow = () => {
      if (inARow === 0) setImmediate(() => (inARow = 0));
      mostInARow = Math.max(mostInARow, ++inARow);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);
      return true;
    };
    const broken = { other: (secret) => secret.no.key, object: () => 'key' };
    const watches = [related(ConfigMap, slow), related(Secret, broken)];
    const t = await w.start({
      sync: on.reconcile(Widget, { watches }, ({ object }) => void runs.push(object.metadata.name)),
    });
    await Promise.all(names.map((name) => w.make(Widget, name)));
    for (const kind of [ConfigMap, Secret]) {
      await t.settle();
      runs.length = 0;
      await w.make(kind, 'one');
      await t.settle();
      expect(runs.sort()).toEqual(names);
    }
    expect(mostInARow).toBe(1);
    expect(messages(t, 'error')).toEqual([expect.stringContaining('related() failed, so it counts as related to all')]);
  });

  test.for([Widget, Strict])(
    'conditions follow the conventions, so kubectl wait works on a $kind',
    async (kind, context) => {
      const w = await newWorld(context);
      const t = await w.start({
        sync: on.reconcile(kind, ({ object, setCondition }) =>
          setCondition({ type: 'Ready', status: object.spec.size > 0, reason: `Size${object.spec.size}` }),
        ),
      });
      const long = { type: 'Ready', status: 'True', reason: 'Old', lastTransitionTime: '2020-01-01T00:00:00Z' };
      const other = { ...long, type: 'Other' };
      await t.restart(() =>
        w
          .make(kind, 'a', { spec: { size: 1 } })
          .then(() => w.edit(kind, 'a', { status: { conditions: [long, other] } })),
      );
      await t.settle();
      const generation = kind === Widget ? { observedGeneration: 1 } : {};
      expect((await w.read(kind, 'a')).status.conditions).toEqual([
        { ...long, reason: 'Size1', message: '', ...generation },
        other,
      ]);
      await w.expectNoWrites(t, () => t.restart());
      await w.edit(kind, 'a', { spec: { size: 0 } });
      await kubectl(w.plane, [
        'wait',
        `${kind.plural}/a`,
        '-n',
        w.namespace,
        '--for=condition=Ready=false',
        '--timeout=60s',
      ]);
      expect((await w.read(kind, 'a')).status.conditions[0].lastTransitionTime).not.toBe(long.lastTransitionTime);
      expect(messages(t, 'error')).toEqual([]);
    },
  );
});

describe.concurrent('children', () => {
  const labels = { app: 'a' };
  const app = (cpu) => ({
    metadata: { name: 'app' },
    spec: {
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          containers: [{ name: 'main', image: 'main:1', args: ['serve'], env: [], resources: { limits: { cpu } } }],
        },
      },
    },
  });

  test('they are made with an owner and no read, repaired when edited or deleted, and otherwise not written', async (context) => {
    const w = await newWorld(context);
    const t = await w.start({
      sync: on.reconcile(Widget, { owns: [Deployment, Service, Secret] }, async ({ object, children }) => {
        await children.apply(Deployment, app('500m'));
        await children.apply(Service, { metadata: { name: 'app' }, spec: { clusterIP: 'None', selector: labels } });
        await children.apply(Secret, { metadata: { name: 'app' }, stringData: object.spec.keys });
      }),
    });
    const { metadata } = await w.make(Widget, 'a', { spec: { keys: { kept: 'x', dropped: 'y' } } });
    await t.settle();
    expect((await w.read(Deployment, 'app')).metadata.ownerReferences).toEqual([
      {
        apiVersion: Widget.apiVersion,
        kind: 'Widget',
        name: 'a',
        uid: metadata.uid,
        controller: true,
        blockOwnerDeletion: true,
      },
    ]);
    expect((await w.requests()).filter(({ name }) => name === 'app').map(({ verb }) => verb)).toEqual([
      'patch',
      'patch',
      'patch',
    ]);
    expect(
      await kubectl(w.plane, [
        'get',
        'deploy/app',
        '-n',
        w.namespace,
        '-o',
        'jsonpath={.metadata.managedFields[*].manager}',
      ]),
    ).toBe(`${w.name}.opgen.dev/widgets.test.example.com:sync`);
    await w.expectNoWrites(t, () => t.restart());
    await w.expectNoWrites(t, () =>
      w.edit(Deployment, 'app', { metadata: { labels: { others: 'welcome' } }, spec: { replicas: 5 } }),
    );

    const edited = app('500m');
    edited.spec.template.spec.containers[0].args.push('--extra');
    await w.edit(Deployment, 'app', edited);
    await w.edit(Service, 'app', { spec: { selector: { extra: 'key' } } });
    await w.edit(Widget, 'a', { spec: { keys: { dropped: null } } });
    await t.settle();
    expect((await w.read(Deployment, 'app')).spec).toMatchObject({
      replicas: 5,
      template: { spec: { containers: [{ args: ['serve'] }] } },
    });
    expect((await w.read(Service, 'app')).spec.selector).toEqual(labels);
    expect((await w.read(Secret, 'app')).data).toEqual({ kept: btoa('x') });

    await w.remove(Service, 'app');
    await w.replace(Secret, 'app', (secret) => ({ ...secret, metadata: { name: 'app' }, data: {} }));
    await t.settle();
    expect(await w.read(Service, 'app')).toBeDefined();
    expect(await w.read(Secret, 'app')).toMatchObject({
      metadata: { ownerReferences: [{ name: 'a' }] },
      data: { kept: btoa('x') },
    });
  });

  test('what another owns or made is refused, even when the cache has not heard of it', async (context) => {
    const w = await newWorld(context);
    const proxy = await w.proxy();
    const sync = on.reconcile(Widget, { owns: [ConfigMap], attempts: 1 }, ({ object, children }) =>
      children.apply(ConfigMap, mapOf(object.spec.child, { by: object.metadata.name })).then(() => {}),
    );
    const t = await w.start({ sync }, { via: proxy });
    await w.make(Widget, 'a', { spec: { child: 'shared' } });
    await t.settle();
    const held = proxy.inject({ resource: 'configmaps' }, { hold: 'events' });
    await w.make(ConfigMap, 'by-hand', { data: { by: 'hand' } });
    await w.make(Widget, 'b', { spec: { child: 'shared' } });
    await w.make(Widget, 'c', { spec: { child: 'by-hand' } });
    await until(() => messages(t, 'error').length === 2);
    held.remove();
    await t.settle();
    expect(messages(t, 'error').sort()).toEqual([
      expect.stringContaining('by-hand exists and is not a child'),
      expect.stringContaining('shared belongs to Widget a'),
    ]);
    expect((await w.api.list(ConfigMap, { namespace: w.namespace })).map(({ data }) => data.by)).toEqual(['hand', 'a']);
  });

  test("reads include the operator's own writes while the children's watch is held back", async (context) => {
    const w = await newWorld(context);
    const [passwords, proxy] = [[], await w.proxy()];
    const sync = on.reconcile(Widget, { owns: [ConfigMap, Secret] }, async ({ api, children }) => {
      if ((await api.list(ConfigMap, { namespace: w.namespace, labels })).length === 0)
        await api.create(ConfigMap, { metadata: { generateName: 'one-', labels } });
      passwords.push(
        (await children.ensure(Secret, 'password', () => ({ stringData: { password: randomUUID() } }))).data.password,
      );
    });
    const t = await w.start({ sync }, { via: proxy });
    const held = proxy.inject(
      { when: ({ resource }) => resource === 'configmaps' || resource === 'secrets' },
      { hold: 'events' },
    );
    await w.make(Widget, 'a');
    await until(() => passwords.length === 1);
    await w.edit(Widget, 'a', { spec: { size: 1 } });
    await until(() => passwords.length === 2);
    held.remove();
    await t.restart();
    await t.settle();
    expect([passwords.length, new Set(passwords).size, (await namesOf(w)).length]).toEqual([3, 1, 1]);
  });

  test('prune removes what a successful run no longer applies, except what is kept or not its own', async (context) => {
    const w = await newWorld(context);
    const sync = on.reconcile(Widget, { owns: [ConfigMap], prune: true, attempts: 1 }, async ({ object, children }) => {
      for (const name of object.spec.names) await children.apply(ConfigMap, mapOf(name), { keep: name === 'kept' });
      if (object.spec.fail) throw new Error('half way');
    });
    const t = await w.start({
      sync,
      other: on.create(Widget, ({ children }) => children.apply(ConfigMap, mapOf('others'))),
    });
    await w.make(Widget, 'a', { spec: { names: ['dropped', 'kept', 'stays'] } });
    await t.settle();
    await w.edit(Widget, 'a', { spec: { names: ['stays'], fail: true } });
    await t.settle();
    expect(await namesOf(w)).toEqual(['dropped', 'kept', 'others', 'stays']);
    await t.restart(() => w.edit(Widget, 'a', { spec: { fail: false } }));
    await t.settle();
    expect(await namesOf(w)).toEqual(['kept', 'others', 'stays']);
  });

  test("children outside the owner's namespace are repaired, and cleaned up even after downtime", async (context) => {
    const w = await newWorld(context);
    const sync = on.reconcile(
      Widget,
      { owns: [ConfigMap, ClusterRole] },
      async ({ object: { metadata }, children }) => {
        await children.apply(ConfigMap, mapOf(metadata.name, {}, w.home));
        await children.apply(ClusterRole, { metadata: { name: `${w.name}-${metadata.name}` } });
      },
    );
    const t = await w.start({ sync }, { namespaces: [w.namespace, w.home] });
    for (const name of ['a', 'b', 'c']) await w.make(Widget, name);
    await t.settle();
    await w.api.delete(ConfigMap, { name: 'c', namespace: w.home });
    await w.remove(Widget, 'a');
    await t.settle();
    await t.restart(() => w.remove(Widget, 'b'));
    await t.settle();
    const [child, ...others] = await w.api.list(ConfigMap, { namespace: w.home });
    expect([child.metadata.name, child.metadata.ownerReferences, others]).toEqual(['c', undefined, []]);
    expect(
      (await w.api.list(ClusterRole, { labelSelector: `${w.name}.opgen.dev/owner` })).map(
        ({ metadata }) => metadata.name,
      ),
    ).toEqual([`${w.name}-c`]);
  });

  test('a child that the operator could not clean up is refused', async (context) => {
    const w = await newWorld(context);
    const t = await w.start({
      made: on.create(Widget, { attempts: 1 }, ({ children }) => children.apply(ConfigMap, mapOf('far', {}, w.home))),
    });
    await w.make(Widget, 'a');
    await t.settle();
    expect(messages(t, 'error')).toEqual([expect.stringContaining('Name its kind in owns or in resources')]);
  });

  test('inside each, a child takes its owner from an index, with no API read', async (context) => {
    const w = await newWorld(context);
    const services = index(Service, (service) => [['all', service]]);
    const fanOut = on.create(Widget, ({ each, children }) =>
      each(
        'configs',
        services.get('all'),
        { key: ({ metadata }) => metadata.name },
        async (owner) => void (await children.apply(ConfigMap, mapOf(owner.metadata.name), { owner })),
      ),
    );
    for (const name of ['x', 'y']) await w.make(Service, name, { spec: { clusterIP: 'None' } });
    const t = await w.start({ services, fanOut }, { resources: [resource(ConfigMap)] });
    await w.make(Widget, 'a');
    await t.settle();
    const made = await w.api.list(ConfigMap, { namespace: w.namespace });
    expect(made.map(({ metadata }) => metadata.ownerReferences.map(({ kind, name }) => `${kind} ${name}`))).toEqual([
      ['Service x'],
      ['Service y'],
    ]);
    expect((await w.requests()).filter(({ verb, resource }) => verb === 'get' && resource !== 'namespaces')).toEqual(
      [],
    );
  });
});

describe.concurrent('indexes', () => {
  const pairs = (map) =>
    Object.entries(map.data ?? {}).flatMap(([key, values]) => values.split(',').map((value) => [key, value]));

  test('entries follow their objects, and a throw costs only its own', async (context) => {
    const w = await newWorld(context);
    const table = index(ConfigMap, { labels: { indexed: 'yes' } }, (map) =>
      map.data?.broken ? map.nothing.here : pairs(map),
    );
    const byRef = index(ConfigMap, ({ metadata }) => [[[metadata.namespace, metadata.name], { uid: metadata.uid }]]);
    expect(() => table.get('a')).toThrow('not part of a running operator');
    const t = await w.start({
      table,
      byRef,
      early: on.startup(() => expect(() => table.get('a')).toThrow('not complete yet')),
    });
    const content = async () =>
      t.settle().then(() => Object.fromEntries(table.keys().map((key) => [key, table.get(key).join()])));
    const labels = { indexed: 'yes' };
    await w.make(ConfigMap, 'two', { data: { a: '3' } }, { labels });
    await w.make(ConfigMap, 'one', { data: { a: '1,2', b: '1' } }, { labels });
    expect(await content()).toEqual({ a: '1,2,3', b: '1' });
    expect(Object.isFrozen(byRef.get([w.namespace, 'one'])[0])).toBe(true);
    await w.edit(ConfigMap, 'one', { data: { broken: 'yes' } });
    expect(await content()).toEqual({ a: '3' });
    expect(t.logs.filter(({ level }) => level === 'error')).toMatchObject([
      { handler: 'table', object: `${w.namespace}/one` },
    ]);
    await w.edit(ConfigMap, 'one', { data: { broken: null } });
    await w.edit(ConfigMap, 'two', { metadata: { labels: null } });
    expect(await content()).toEqual({ a: '1,2', b: '1' });
    await w.remove(ConfigMap, 'one');
    expect([await content(), table.has('a')]).toEqual([{}, false]);
  });

  test('it is complete before the first handler, stays current with every slot full, and is whole during a relist', async (context) => {
    const w = await newWorld(context);
    const [sizes, proxy] = [[], await w.proxy()];
    await Promise.all(Array.from({ length: 50 }, (_, i) => w.make(ConfigMap, `m${i}`, { data: { all: `${i}` } })));
    for (const name of ['a', 'b', 'c']) await w.make(Widget, name);
    const table = index(ConfigMap, pairs);
    const slow = on.reconcile(
      Widget,
      ({ signal }) =>
        sizes.push(table.get('all').length) && new Promise((end) => signal.addEventListener('abort', end)),
    );
    proxy.inject({ verb: 'list', resource: 'configmaps' }, { delay: '500ms' }, { times: 1 });
    await w.start({ table, slow }, { via: proxy, concurrency: 2 });
    await until(() => sizes.length === 2);
    await w.remove(ConfigMap, 'm0');
    await until(() => table.get('all').length === 49);

    const relist = proxy.inject({ verb: 'list', resource: 'configmaps' }, { hold: 'request' });
    await until(() => proxy.interruptWatches('expire', { resource: 'configmaps' }));
    await until(() => relist.hits > 0);
    await w.remove(ConfigMap, 'm1');
    expect(table.get('all')).toHaveLength(49);
    relist.remove();
    await until(() => sizes.push(table.get('all').length) && sizes.at(-1) === 48);
    expect([sizes[0], sizes[1], Math.min(...sizes)]).toEqual([50, 50, 48]);
  });

  test('two operators in one process that share an index each read their own', async (context) => {
    const w = await newWorld(context);
    const seen = {};
    const table = index(ConfigMap, ({ metadata }) => [['names', metadata.name]]);
    const look = on.create(Widget, async ({ object, api }) => {
      await api.get(Widget, object.metadata);
      seen[object.metadata.name] = table.get('names');
    });
    const both = [];
    for (const [name, namespace] of Object.entries({ one: w.namespace, two: w.home })) {
      await w.make(ConfigMap, name, {}, { namespace });
      both.push(await w.start({ table, look }, { name: `${w.name}-${name}`, namespaces: [namespace] }));
    }
    for (const [name, namespace] of Object.entries({ one: w.namespace, two: w.home }))
      await w.make(Widget, name, {}, { namespace });
    for (const t of both) await t.settle();
    expect(seen).toEqual({ one: ['one'], two: ['two'] });
    expect(() => table.get('names')).toThrow('several operators');
  });
});
