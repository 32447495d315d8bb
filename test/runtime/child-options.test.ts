// The options of `children`, and the condition that a reconcile handler has kept.
import { defineOperator, on, PermanentError, TemporaryError } from 'opgen';
import { ConfigMap, Deployment, Job } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { messages, Plain, Planet, Strict, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const labels = { app: 'a' };
const podOf = (image, more = {}) => ({
  metadata: { labels },
  spec: { containers: [{ name: 'main', image }], ...more },
});
const app = (name, image = 'app:1', more = {}) => ({
  metadata: { name },
  spec: { selector: { matchLabels: labels }, template: podOf(image), ...more },
});
const job = (name, image = 'job:1') => ({
  metadata: { name },
  spec: { template: podOf(image, { restartPolicy: 'Never' }) },
});
const map = (name, data = {}) => ({ metadata: { name }, data });
const problemsOf = (t) => [...messages(t, 'warn'), ...messages(t, 'error')];
const waitsOf = (t) => messages(t, 'info').filter((message) => message.startsWith('Waiting'));
const namesOf = async (w, kind = ConfigMap) =>
  (await w.api.list(kind, { namespace: w.namespace })).map(({ metadata }) => metadata.name);
const owns = [ConfigMap, Deployment, Job];

/** An operator with this one reconcile handler, at rest with the Widget `a`. */
async function running(context, options, fn, spec = {}) {
  const w = await newWorld(context);
  const t = await w.start({ sync: on.reconcile(Widget, options, fn) });
  await w.make(Widget, 'a', { spec });
  await t.settle();
  const at = (name) => ({ name, namespace: w.namespace });
  const ready = (kind, name) => t.markReady(kind, at(name)).then(() => t.settle());
  const fail = (kind, name) => t.markFailed(kind, at(name)).then(() => t.settle());
  const edit = (spec) => w.edit(Widget, 'a', { spec }).then(() => t.settle());
  return { w, t, ready, fail, edit };
}

describe.concurrent('wait', () => {
  test.for([
    ['true', true],
    ['a function', ({ status }) => status.readyReplicas > 0],
  ])(
    'with %s goes on when the child is ready, and not by a status from before the apply',
    async ([, wait], context) => {
      const { w, t, ready, edit } = await running(context, { owns }, async ({ object: { spec }, children }) => {
        await children.apply(Deployment, app('app', spec.image), { wait });
        await children.apply(ConfigMap, map('next', spec));
      });
      expect([await namesOf(w), waitsOf(t)]).toEqual([
        [],
        [`Waiting: for Deployment ${w.namespace}/app: its controller has not seen the latest change`],
      ]);
      await ready(Deployment, 'app');
      await edit({ image: 'app:2' });
      expect((await w.read(ConfigMap, 'next')).data).toBeUndefined();
      await ready(Deployment, 'app');
      expect([(await w.read(ConfigMap, 'next')).data, problemsOf(t)]).toEqual([{ image: 'app:2' }, []]);
    },
  );

  test('takes neither no status nor the former one for ready, in a kind with no observedGeneration', async (context) => {
    const w = await newWorld(context);
    const passed = [];
    const sync = on.reconcile(Widget, { owns: [Planet] }, async ({ object: { spec }, children }) => {
      await children.apply(Planet, { metadata: { name: w.name }, spec }, { wait: true });
      passed.push(spec.size);
    });
    const t = await w.start({ sync });
    const report = (message) =>
      w.edit(Planet, w.name, { status: { conditions: [{ type: 'Ready', status: 'True', message }] } });
    const after = async (change) => [await change, await t.settle(), passed.splice(0)][2];
    expect(await after(w.make(Widget, 'a', { spec: { size: 1 } }))).toEqual([]);
    expect(await after(report('one'))).toEqual([1]);
    expect(await after(w.edit(Widget, 'a', { spec: { size: 2 } }))).toEqual([]);
    expect(await after(w.edit(Widget, 'a', { metadata: { labels } }))).toEqual([]);
    expect(await after(report('two'))).toEqual([2]);
  });

  test('prunes nothing although it is caught, and a failed child fails the run until it changes', async (context) => {
    const fn = async ({ object: { spec }, children }) => {
      if (spec.migrates) await children.apply(Job, job('job'), { wait: true }).catch(() => {});
      else await children.apply(ConfigMap, map('old'));
    };
    const { w, t, edit, fail, ready } = await running(context, { owns, prune: true }, fn);
    await edit({ migrates: true });
    expect([await namesOf(w), problemsOf(t)]).toEqual([['old'], []]);
    await fail(Job, 'job');
    expect(await namesOf(w)).toEqual(['old']);
    expect(problemsOf(t)).toEqual([
      expect.stringMatching(/no more until.*Job \S+job has failed: BackoffLimitExceeded/),
    ]);
    await w.remove(Job, 'job').then(() => t.settle());
    await ready(Job, 'job');
    expect(await namesOf(w)).toEqual([]);
  });

  test.for([
    ['Promise.all', (_, branches) => Promise.all(branches.map((branch) => branch()))],
    ['each', ({ each }, branches) => each('parts', branches, { key: String }, (branch) => branch())],
  ])('lets the other branches of %s go on, and hides no error of theirs', async ([, together], context) => {
    const { w, t, edit } = await running(context, { owns, attempts: 1 }, (run) =>
      together(run, [
        () => run.children.apply(Deployment, app('app'), { wait: true }),
        async () => {
          for (const name of ['one', 'two', run.object.spec.last ?? 'z'])
            await run.children.apply(ConfigMap, map(name));
          await run.children.apply(Job, job('job'), { wait: true });
        },
      ]),
    );
    expect([await namesOf(w), problemsOf(t)]).toEqual([['one', 'two', 'z'], []]);
    expect(waitsOf(t)).toEqual([expect.stringMatching(/for Deployment .*; for Job .*0 of 1 Pods succeeded/)]);
    await edit({ last: 'NO' });
    expect(problemsOf(t)).toEqual([expect.stringContaining('"NO" is invalid')]);
  });

  test.for([
    [{}, true, 'with that kind in owns'],
    [{ owns }, '5s', 'must be true or a function'],
    [{ owns }, async () => false, 'must not be async'],
  ])('is refused where it could not work: %#', async ([options, wait, message], context) => {
    const fn = async ({ children }) => void (await children.apply(ConfigMap, map('child'), { wait }));
    const { t } = await running(context, { ...options, attempts: 1 }, fn);
    expect(problemsOf(t)).toEqual([expect.stringContaining(message)]);
  });
});

describe.concurrent('condition', () => {
  const statusOf = async (w, kind = Widget) => {
    const { observedGeneration, conditions } = (await w.read(kind, 'a')).status;
    return [observedGeneration, ...conditions.map((it) => `${it.type}=${it.status} ${it.reason}: ${it.message}`)];
  };
  const obeying = ({ object: { spec }, patch, setCondition }) => {
    if (spec.patch) patch(spec.patch);
    if (spec.condition) setCondition(spec.condition);
    if (spec.error)
      throw spec.isFinal ? new PermanentError(spec.error) : new TemporaryError(spec.error, { delay: '1h' });
    return { waiting: spec.waiting };
  };

  test('follows each run, and costs no write while nothing changes', async (context) => {
    const { w, t, edit } = await running(context, { condition: 'Ready' }, obeying);
    const after = (spec) => edit(spec).then(() => statusOf(w));
    const own = (status) => ({ type: 'Ready', status, reason: 'Own' });
    expect(await statusOf(w)).toEqual([1, 'Ready=True Reconciled: Reconciled']);
    expect(await after({ waiting: 'for you', condition: own(true) })).toEqual([2, 'Ready=False Waiting: for you']);
    expect(await after({ waiting: null, condition: own(false) })).toEqual([3, 'Ready=False Own: ']);
    expect(await after({ error: 'no' })).toEqual([4, 'Ready=False Failed: no']);
    expect(await after({ isFinal: true })).toEqual([5, 'Ready=False Failed: no', 'Stalled=True Failed: no']);
    expect(await after({ error: null, condition: null })).toEqual([6, 'Ready=True Reconciled: Reconciled']);
    expect(await after({ patch: { spec: { size: 1 } } })).toEqual([8, 'Ready=True Reconciled: Reconciled']);
    await w.expectNoWrites(t, () => t.restart());
    expect(await after({ patch: { status: { size: 'large' } } })).toEqual([
      9,
      expect.stringMatching(/^Ready=False Failed: The server refuses its patch/),
      expect.stringMatching(/^Stalled=True/),
    ]);
  });

  test('of another type leaves the generation to the handler that keeps Ready', async (context) => {
    const { w } = await running(context, { condition: 'BackedUp' }, obeying, { error: 'no', isFinal: true });
    expect(await statusOf(w)).toEqual([undefined, 'BackedUp=False Failed: no']);
  });

  test('is kept as far as the schema has room', async (context) => {
    const w = await newWorld(context);
    const t = await w.start({ sync: on.reconcile(Strict, { condition: 'Ready' }, () => {}) });
    await w.make(Strict, 'a').then(() => t.settle());
    expect([await statusOf(w, Strict), problemsOf(t)]).toEqual([[undefined, 'Ready=True Reconciled: Reconciled'], []]);
  });

  test('is refused where it could not tell the truth', () => {
    const keeping = (kind, condition) => on.reconcile(kind, { condition }, () => {});
    const handlers = [{ one: keeping(Widget, 'Ready'), two: keeping(Widget, 'Ready') }];
    expect(() => keeping(Plain, 'Ready')).toThrow('needs a status subresource');
    expect(() => keeping(Widget, true)).toThrow("must be a type such as 'Ready'");
    expect(() => defineOperator({ name: 'op', handlers })).toThrow('would overwrite each other');
  });
});
