// An object goes while no replica has it in sight: some watch is late, or the replicas change over.
import { on, resource } from 'opgen';
import { Lease } from 'opgen/k8s';
import { expect, test } from 'vitest';
import { aborted, latch, messages, Plain, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const watches = { verb: 'watch', resource: 'widgets' };
const leaseWrites = { verb: 'patch', resource: 'leases' };
const isSecretDeletion = ({ verb, resource, status }) => verb === 'delete' && resource === 'secrets' && status === 200;
const said = (t, start) => until(() => messages(t).some((line) => line.startsWith(start)));

async function setUp(context) {
  const w = await newWorld(context);
  const deleted = [];
  const after = on.delete(Widget, { finalizer: false }, ({ object }) => void deleted.push(object.metadata.name));
  const expectOnceBy = async (t) => {
    await said(t, 'Active');
    await t.settle();
    expect([deleted, messages(t, 'warn')]).toEqual([['a'], []]);
  };
  return { w, deleted, after, expectOnceBy, first: await w.proxy(), second: await w.proxy() };
}

test.concurrent.for(['has', 'has not'])(
  'a deletion that the first leader %s handled, and the second learns of while it hands over, is handled once',
  async (how, context) => {
    const { w, deleted, after, expectOnceBy, first, second } = await setUp(context);
    const [started, slow] = [latch(), latch()];
    const handlers = { after, slow: on.create(Plain, () => Promise.resolve(started.open()).then(() => slow.opened)) };
    const leader = await w.start(handlers, { via: first });
    await w.make(Widget, 'a').then(() => leader.settle());
    const standby = await w.start(handlers, { via: second, shutdownGrace: '1m' });
    await until(() => second.interruptWatches('stall', watches));
    if (how === 'has not') await until(() => first.interruptWatches('stall', watches));
    await w.remove(Widget, 'a');
    if (how === 'has') await until(() => deleted.length > 0).then(() => leader.settle());
    await leader.stop();

    await w.make(Plain, 'slow').then(() => started.opened);
    const stopped = standby.stop();
    await said(standby, 'Handing over');
    const opened = () => second.requests.filter(({ verb, resource }) => verb === 'watch' && resource === 'widgets');
    const before = opened().length;
    second.interruptWatches('expire', watches);
    await until(() => opened().length > before);
    slow.open();
    await stopped;
    await expectOnceBy(await w.start(handlers));
  },
);

test.concurrent('a leader that never caught up does not vouch for one that was cut off', async (context) => {
  const { w, deleted, after, expectOnceBy, first, second } = await setUp(context);
  const third = await w.proxy();
  const start = (via) => w.start({ after }, { via, resources: [resource(Widget, { store: 'external' })] });
  const leader = await start(first);
  await w.make(Widget, 'a').then(() => leader.settle());
  await leader.restart();
  await said(leader, 'Active').then(() => leader.settle());
  const [lagging, last] = await Promise.all([start(second), start(third)]);
  await until(() => second.interruptWatches('stall', watches));
  const [, waiting] = [first, third].map((via) => via.inject({ ...leaseWrites, name: w.name }, { status: 500 }));
  await w.remove(Widget, 'a');
  await until(() => deleted.length > 0).then(() => leader.settle());
  await leader.stop();
  // As if it had expired.
  await w.api.patch(Lease, { name: w.name, namespace: w.home }, { spec: { holderIdentity: '' } });
  await said(lagging, 'Active');
  await lagging.stop();
  waiting.remove();
  await expectOnceBy(last);
});

test.concurrent('a Secret that only a late watch still shows does not stand for a cleanup that is owed', async (context) => {
  const { w, after, expectOnceBy, first } = await setUp(context);
  const [started, seen] = [latch(), latch()];
  const made = on.create(Widget, { name: 'a' }, async ({ step }) => void (await step('login', () => 'a password')));
  const busy = on.reconcile(Widget, { name: 'busy' }, async ({ signal }) => {
    started.open();
    await aborted(signal);
  });
  const watching = on.event(Widget, ({ type }) => void (type === 'DELETED' && seen.open()));
  const leader = await w.start({ made, busy, watching, after }, { via: first, concurrency: 1 });
  first.inject({ verb: 'watch', resource: 'secrets' }, { hold: 'events' });
  await w.make(Widget, 'a');
  await until(() => first.requests.some(isSecretDeletion));
  await w.make(Widget, 'busy').then(() => started.opened);
  await w.remove(Widget, 'a').then(() => seen.opened);
  await leader.stop();
  await expectOnceBy(await w.start({ made, after }));
});

test.concurrent('a pending deletion that a lagging leader has handled is pending no more', async (context) => {
  const { w, after, expectOnceBy, first, second } = await setUp(context);
  const started = latch();
  const busy = on.reconcile(Widget, { name: 'busy' }, async ({ signal }) => {
    started.open();
    await aborted(signal);
  });
  const events = [];
  const watching = on.event(Widget, ({ type, object }) => void events.push(`${type} ${object.metadata.name}`));
  const leader = await w.start({ busy, watching, after }, { via: first, concurrency: 1 });
  await w.make(Widget, 'a').then(() => leader.settle());
  await w.make(Widget, 'busy').then(() => started.opened);
  await w.remove(Widget, 'a');
  await until(() => events.includes('DELETED a'));
  const lagging = await w.start({ after }, { via: second });
  await until(() => second.interruptWatches('stall', watches));
  await w.edit(Widget, 'busy', { metadata: { annotations: { later: 'yes' } } });
  await until(() => events.at(-1) === 'MODIFIED busy');
  await leader.stop();
  await until(() => second.requests.some(isSecretDeletion));
  await lagging.stop();
  await expectOnceBy(await w.start({ after }));
});

test.concurrent('an object that has the finalizer outside the selectors is found, though no history tells of it', async (context) => {
  const w = await newWorld(context);
  const deleted = [];
  const removed = on.delete(Widget, ({ object }) => void deleted.push(object.metadata.name));
  await w.make(Widget, 'a', {}, { finalizers: [w.finalizer] });
  await w.remove(Widget, 'a');
  await w.start({ removed }, { resources: [resource(Widget, { labelSelector: 'tier=gold' })] });
  await w.gone(Widget, 'a');
  expect(deleted).toEqual(['a']);
});
