// Handlers that hang, block or are refused show in the log, /healthz, the metrics, Events and `opgen status`.
import { fileURLToPath } from 'node:url';
import { on, TemporaryError } from 'opgen';
import { ConfigMap, Event } from 'opgen/k8s';
import { describe, expect, test, vi } from 'vitest';
import { Activity } from '../../runtime/context/activity.js';
import { plug as watchdog } from '../../runtime/features/watchdog/feature.js';
import { blockers } from '../../runtime/features/watchdog/runs.js';
import { encodeReport } from '../../runtime/peering/report.js';
import { createLogger } from '../../runtime/telemetry/log.js';
import { noMetrics as metrics } from '../../runtime/telemetry/metrics.js';
import { Reports } from '../../runtime/telemetry/reports.js';
import { launch } from '../support/launch.js';
import { lacksRelease, released } from '../support/released.js';
import { Late, latch, messages, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const program = fileURLToPath(new URL('replica.js', import.meta.url));

const get = (port, path) => fetch(`http://127.0.0.1:${port}${path}`);
const metricsOf = async (t) => (await get(t.operator.ports.health, '/metrics')).text();
const problemsOf = async (port) => (await (await get(port, '/healthz')).json()).problems;
const eventsOf = async (w, reason) =>
  (await w.api.list(Event, { namespace: w.namespace })).filter((event) => event.reason === reason);

test.for([
  ['one of several', [5, 9000, 20], [9000]],
  ['several together', [3000, 3500, 10, 3000], [3000, 3500, 3000]],
  ['none, when the process was frozen', [40, 900], []],
  ['none, when none ran', [], []],
])('a stall of ten seconds is blamed on %s', ([, times, blamed]) => {
  const runs = times.map((busy) => ({ busy }));
  expect(blockers(runs, 10_000).map(({ busy }) => busy)).toEqual(blamed);
});

test('a report stays small however much is wrong', () => {
  const long = 'x'.repeat(5000);
  const runs = Array(1000).fill({ key: 'shop/a', state: 'failed', seconds: 1, message: long });
  const text = encodeReport({ problems: Array(1000).fill(long), handlers: Array(5).fill({ id: 'sync', runs }) });
  expect(text.length).toBeLessThan(16_000);
  expect(JSON.parse(text).problems.at(-1)).toContain('990 more');
});

test('one handler that hangs is told of once, after five minutes, and a daemon never', ({ onTestFinished }) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [activity, told] = [new Activity(), []];
  const log = createLogger({ logLevel: 'error' }, () => {});
  const events = { record: (_, { reason, message }) => told.push(`${reason} ${message}`) };
  const host = {
    settings: { leaseDuration: '15s' },
    signal: new AbortController().signal,
    activity,
    log,
    reports: new Reports(log, events),
    metrics,
  };
  watchdog({ host }).service.start();
  for (const type of ['daemon', 'timer']) activity.start({ id: type, type, policy: {} }, { metadata: { name: 'a' } });
  vi.advanceTimersByTime(299_000);
  expect(told).toEqual([]);
  vi.advanceTimersByTime(600_000);
  expect(told).toEqual([expect.stringMatching(/^HandlerSlow timer: It has been running for 300s/)]);
});

test('a stalled queue is blamed neither on a frozen process nor on a handler that has just started', (context) => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  const [activity, told, stop] = [new Activity(), [], new AbortController()];
  context.onTestFinished(() => void [stop.abort(), clock.mockRestore(), vi.useRealTimers()]);
  const log = createLogger({ logLevel: 'error' }, ({ msg }) => told.push(msg));
  const events = { record: (_, { message }) => told.push(message) };
  const host = {
    settings: { leaseDuration: '15s' },
    signal: stop.signal,
    activity,
    log,
    reports: new Reports(log, events),
    metrics,
  };
  const [old, young] = ['old', 'young'].map((id) => ({ id, policy: {} }));
  const controller = { queue: { waited: 20_000, keys: () => [] }, config: { kind: Widget, queued: [old, young] } };
  const { forKind, service } = watchdog({ host });
  forKind(controller);
  service.start();
  const checkAt = (time) => clock.mockReturnValue(time) && vi.advanceTimersToNextTimer();
  activity.start(old, { metadata: { name: 'a' } });
  checkAt(20_000);
  expect(told).toEqual([]);
  activity.start(young, { metadata: { name: 'b' } });
  checkAt(21_000);
  expect(told).toEqual([expect.stringMatching(/^The queue of/), expect.stringMatching(/^old: It has been running/)]);
});

test('a replica names the handler that blocks the event loop past the Lease, and paces it', async (context) => {
  const w = await newWorld(context);
  const flags = ['--name', w.name, '--namespace', w.namespace, '--home-namespace', w.home, '--log-format=json'];
  flags.push('--kubeconfig', w.plane.kubeconfig, '--lease-duration=2s', '--health-port=0');
  const replica = launch(process.execPath, [program, ...flags], {});
  const [, port] = await replica.next(/"healthPort":(\d+)/);
  const blamed = () => replica.stderr.split('\n').filter((line) => line.includes('It blocked'));
  const starts = (name) =>
    [...replica.stdout.matchAll(new RegExp(`"create","name":"${name}","at":(\\d+)`, 'g'))].map(([, at]) => Number(at));
  const handled = (name) => until(async () => (await w.read(Widget, name)).status);
  await w.make(Widget, 'innocent', { spec: { hang: true } });
  await until(() => starts('innocent').length > 0);

  // After an await, the first time gives only suspects.
  await w.make(Widget, 'later', { spec: { block: 'later' } });
  await replica.next(/The event loop stood still .* Running meanwhile: made of Widget \S+\/later for/);
  await replica.next(/It blocked the event loop for 2.*cost this replica its Lease.* wait for 4s/);
  const runs = starts('later').length;
  expect(await problemsOf(port)).toContainEqual(
    expect.stringMatching(/^handler made of Widget \S+\/later: It blocked/),
  );
  await w.make(Widget, 'other');
  await handled('other');
  await replica.next(/It blocked .* wait for 8s/);
  expect(starts('later')[runs] - starts('later')[runs - 1]).toBeGreaterThan(6000);
  await w.edit(Widget, 'later', { spec: { block: null } });
  await handled('later');
  expect(blamed().filter((line) => !/"handler":"made"/.test(line) || !line.includes('/later"'))).toEqual([]);
  expect((await w.cli('status', '-n', w.namespace)).stdout).toMatch(
    /EventLoopBlocked +x\d +Widget \S+\/later +made: It/,
  );
  await replica.stop('SIGKILL');

  await w.make(Widget, 'now', { spec: { block: 'at once' } });
  const next = launch(process.execPath, [program, ...flags], {});
  await next.next(/\/now".*It blocked|It blocked.*\/now"/);
  expect(next.stdout.match(/"create","name":"now"/g)).toHaveLength(1);
});

describe.concurrent('a running operator', () => {
  test('says which handlers hold every worker, and how long the queue has waited', async (context) => {
    const w = await newWorld(context);
    const [hang, started] = [latch(), new Set()];
    const sync = on.reconcile(
      Widget,
      async ({ object }) => void (started.add(object.metadata.name) && (await hang.opened)),
    );
    const t = await w.start({ sync }, { concurrency: 2, leaseDuration: '15s', healthPort: 0 });
    context.onTestFinished(hang.open);
    for (const name of ['a', 'b', 'starved']) await w.make(Widget, name);
    const problem =
      /queue of widgets.test.example.com has waited [\d.]+s for a free worker, with 1 in it. Running: sync of Widget \S+\/a for [\d.]+s, sync of Widget \S+\/b for/;
    await until(async () => (await eventsOf(w, 'QueueStalled')).length > 0);
    await until(async () => (await eventsOf(w, 'HandlerSlow')).length > 1);
    expect(await problemsOf(t.operator.ports.health)).toEqual([expect.stringMatching(problem)]);
    expect((await eventsOf(w, 'QueueStalled'))[0].involvedObject.name).toBe('starved');
    expect((await eventsOf(w, 'HandlerSlow')).map(({ involvedObject }) => involvedObject.name)).toEqual(['a', 'b']);
    const metrics = await metricsOf(t);
    for (const name of ['queue_wait', 'handler_running'])
      expect(Number(new RegExp(`^opgen_${name}_seconds\\S+ (\\S+)`, 'm').exec(metrics)[1])).toBeGreaterThanOrEqual(15);
    const status = await w.statusWith(problem);
    expect(status).toMatch(/sync +reconcile +widgets.test.example.com +2 +0 +0\n/);
    await w.statusWith(/sync +reconcile +running for \d+s\n/, 'widget/a');
    expect(messages(t, 'error')).toEqual([expect.stringMatching(problem)]);

    hang.open();
    await until(() => messages(t).some((message) => message.endsWith('waits no more')));
    expect([started.size, await problemsOf(t.operator.ports.health)]).toEqual([3, []]);
  });

  test.for([401, 403])('is unhealthy while the writes of children get %i', async (code, context) => {
    const w = await newWorld(context);
    const proxy = await w.proxy();
    const refusal = proxy.inject({ verb: 'patch', resource: 'configmaps' }, { status: code });
    const sync = on.reconcile(
      Widget,
      { owns: [ConfigMap], backoff: { min: '1s', max: '1s' } },
      ({ object, children }) =>
        children.apply(ConfigMap, { metadata: { name: object.metadata.name } }).then(
          () => {},
          () => Promise.reject(new TemporaryError('no child yet')),
        ),
    );
    const t = await w.start({ sync }, { via: proxy, leaseDuration: '15s', healthPort: 0 });
    const problems = () => problemsOf(t.operator.ports.health);
    await w.make(Widget, 'a');
    await until(async () => (await problems()).length > 0);
    await w.make(Widget, 'b');
    await w.statusWith(/Problems\n.*handler sync is refused by the API server, for .*\/a and 1 more/);
    expect((await get(t.operator.ports.health, '/healthz')).status).toBe(503);
    expect(await metricsOf(t)).toMatch(/^opgen_handler_failing_objects\S+handler="sync"} 2$/m);
    await w.remove(Widget, 'a');
    await until(async () => (await problems())[0].includes('/b: '));
    refusal.remove();
    await until(async () => (await problems()).length === 0);
    expect(await w.read(ConfigMap, 'b')).toBeDefined();
  });

  test('lists where reconcile handlers stand, and the warnings of objects that are gone', async (context) => {
    const w = await newWorld(context);
    const sync = on.reconcile(Widget, { attempts: 1 }, ({ object }) => {
      const { name } = object.metadata;
      if (name === 'failing' || name === 'gone') throw new Error('broken');
      return name === 'waiting' ? { waiting: 'for the database' } : undefined;
    });
    const t = await w.start({ sync }, { leaseDuration: '15s', healthPort: 0 });
    for (const name of ['failing', 'waiting', 'fine', 'gone']) await w.make(Widget, name);
    await until(async () => (await eventsOf(w, 'HandlerGaveUp')).length > 1);
    await w.remove(Widget, 'gone');
    await t.settle();
    const status = await w.statusWith(
      /sync +\S+\/failing +failed \d+s ago: broken\n +sync +\S+\/waiting +waiting: for the database/,
    );
    expect(status).toMatch(/HandlerGaveUp +x1 +Widget \S+\/gone +sync: broken/);
    await w.statusWith(/sync +reconcile +idle\n/, 'widget/fine');
    expect(await metricsOf(t)).toContain('opgen_warning_events_total{reason="HandlerGaveUp"} 2');
    expect(await problemsOf(t.operator.ports.health)).toEqual([]);
  });

  test('names a kind whose CRD is absent, for its watch and for a call', async (context) => {
    const w = await newWorld(context);
    const sync = on.reconcile(Widget, async ({ api }) => void (await api.get(Late, { name: 'a' })));
    await w.start({ sync, late: on.create(Late, () => {}) }, { leaseDuration: '15s' });
    await w.make(Widget, 'a');
    await until(async () => (await eventsOf(w, 'HandlerFailed')).length > 0);
    const status = await w.statusWith(
      /Problems\n.*watch of lates.*does not have test.example.com\/v1 lates; is the CRD installed/,
    );
    expect(status).toMatch(
      /HandlerFailed .*\/a +sync: .*does not have test.example.com\/v1 lates; is the CRD installed/,
    );
  });

  test.skipIf(lacksRelease())('shares the Leases with 0.1, which has no report', async (context) => {
    const [w, { opgen, testing }] = await Promise.all([newWorld(context), released('0.1')]);
    const config = { name: w.name, homeNamespace: w.home, namespaces: [w.namespace] };
    const before = opgen.defineOperator({ ...config, handlers: [{ sync: opgen.on.reconcile(Widget, () => {}) }] });
    const old = await testing.testOperator(before, { controlPlane: w.plane, project: false, quiet: true });
    context.onTestFinished(() => old.stop());
    await w.start({ sync: on.reconcile(Widget, () => {}) });
    const mixed = await w.statusWith(' standby ');
    expect(mixed.match(/ (active|standby) /g).sort()).toEqual([' active ', ' standby ']);
    expect([mixed.includes('Handlers'), messages(old, 'error')]).toEqual([false, []]);
    await old.stop();
    await w.statusWith('Handlers');
  });
});
