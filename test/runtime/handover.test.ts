// An object goes while no replica has it in sight: some watch is late, or the replicas change over.
import { on, resource } from 'opgen';
import { Lease } from 'opgen/k8s';
import { expect, test } from 'vitest';
import { aborted, latch, messages, Plain, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
const watches = { verb: 'watch', resource: 'widgets' };
const secretWatches = { verb: 'watch', resource: 'secrets' };
const secretDeletions = { verb: 'delete', resource: 'secrets', status: 200 };
const leaseWrites = { verb: 'patch', resource: 'leases' };
const external = { resources: [resource(Widget, { store: 'external' })] };
const said = (t, start) => until(() => messages(t).some((line) => line.startsWith(start)));
const settled = (t) => said(t, 'Active').then(() => t.settle());
const count = (via, match) =>
  via.requests.filter((request) => Object.entries(match).every(([key, value]) => request[key] === value)).length;

async function relist(via, match) {
  const before = count(via, match);
  await until(() => via.interruptWatches('expire', match));
  await until(() => count(via, match) > before);
}

async function setUp(context) {
  const w = await newWorld(context);
  const deleted = [];
  const [started, seen] = [latch(), latch()];
  return {
    w,
    deleted,
    seen,
    first: await w.proxy(),
    second: await w.proxy(),
    after: on.delete(Widget, { finalizer: false }, ({ object }) => void deleted.push(object.metadata.name)),
    watching: on.event(Widget, ({ type }) => void (type === 'DELETED' && seen.open())),
    busy: on.reconcile(Widget, { name: 'busy' }, async ({ signal }) => {
      started.open();
      await aborted(signal);
    }),
    /** With `busy`, `watching` and one worker, the deletion stays in the leader's queue. */
    async leavePending() {
      await w.make(Widget, 'busy').then(() => started.opened);
      await w.remove(Widget, 'a').then(() => seen.opened);
    },
    /** As if it had expired. */
    freeLease: () => w.api.patch(Lease, { name: w.name, namespace: w.home }, { spec: { holderIdentity: '' } }),
    async expectOnceBy(t, ...earlier) {
      await settled(t);
      expect([deleted, [t, ...earlier].flatMap((it) => messages(it, 'warn'))]).toEqual([['a'], []]);
    },
  };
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
    await relist(second, watches);
    slow.open();
    await stopped;
    await expectOnceBy(await w.start(handlers));
  },
);

test.concurrent.for(['an old checkpoint', 'no checkpoint'])(
  'a leader that never caught up does not vouch for one that was cut off with %s',
  async (left, context) => {
    const { w, deleted, after, watching, seen, freeLease, expectOnceBy, first, second } = await setUp(context);
    const third = await w.proxy();
    const start = (via, more = {}) => w.start({ after, ...more }, { via, ...external });
    const leader = await start(first);
    await w.make(Widget, 'a').then(() => leader.settle());
    if (left === 'an old checkpoint') await leader.restart().then(() => settled(leader));
    const [lagging, last] = await Promise.all([start(second), start(third, { watching })]);
    await until(() => second.interruptWatches('stall', watches));
    const held = third.inject(watches, { hold: 'events' });
    const [, waiting] = [first, third].map((via) => via.inject({ ...leaseWrites, name: w.name }, { status: 500 }));
    await w.remove(Widget, 'a');
    await until(() => deleted.length > 0).then(() => leader.settle());
    await leader.stop();
    await freeLease();
    await said(lagging, 'Active');
    await lagging.stop();
    waiting.remove();
    await said(last, 'Active');
    held.remove();
    await seen.opened;
    await expectOnceBy(last);
  },
);

test.concurrent('a Secret that only a late watch still shows does not stand for a cleanup that is owed', async (context) => {
  const { w, after, busy, watching, leavePending, expectOnceBy, first } = await setUp(context);
  const made = on.create(Widget, { name: 'a' }, async ({ step }) => void (await step('login', () => 'a password')));
  const leader = await w.start({ made, busy, watching, after }, { via: first, concurrency: 1 });
  first.inject(secretWatches, { hold: 'events' });
  await w.make(Widget, 'a');
  await until(() => count(first, secretDeletions));
  await leavePending();
  await leader.stop();
  await expectOnceBy(await w.start({ made, after }));
});

test.concurrent('a pending deletion that a lagging leader has handled is pending no more', async (context) => {
  const { w, after, busy, watching, leavePending, expectOnceBy, first, second } = await setUp(context);
  const edited = latch();
  const editing = on.event(Widget, ({ object }) => void (object.metadata.annotations?.later && edited.open()));
  const leader = await w.start({ busy, watching, editing, after }, { via: first, concurrency: 1 });
  await w.make(Widget, 'a').then(() => leader.settle());
  await leavePending();
  const lagging = await w.start({ after }, { via: second });
  await until(() => second.interruptWatches('stall', watches));
  await w.edit(Widget, 'busy', { metadata: { annotations: { later: 'yes' } } });
  await edited.opened;
  await leader.stop();
  await until(() => count(second, secretDeletions));
  await lagging.stop();
  await expectOnceBy(await w.start({ after }));
});

test.concurrent('a Secret that the server no longer has does not end a pending deletion', async (context) => {
  const { w, after, busy, watching, leavePending, expectOnceBy, first, second } = await setUp(context);
  const [stored, goOn] = [latch(), latch()];
  const made = on.create(Widget, { name: 'a' }, async ({ step }) => {
    await step('login', () => 'a password');
    stored.open();
    await goOn.opened;
  });
  const leader = await w.start({ made, busy, watching, after }, { via: first, concurrency: 1 });
  const lagging = await w.start({ made, after }, { via: second });
  await until(() => second.interruptWatches('stall', watches));
  await w.make(Widget, 'a').then(() => stored.opened);
  await relist(second, secretWatches);
  await until(() => second.interruptWatches('stall', secretWatches));
  goOn.open();
  await until(() => count(first, secretDeletions));
  await leavePending();
  await leader.stop();
  await until(() => count(second, { ...secretDeletions, status: 404 }));
  await lagging.stop();
  await expectOnceBy(await w.start({ made, after }), leader, lagging);
});

test.concurrent('a relist during a handover does not pass a pending deletion', async (context) => {
  const { w, after, busy, watching, leavePending, expectOnceBy, first, second } = await setUp(context);
  const [started, goOn] = [latch(), latch()];
  const slow = on.create(Plain, () => Promise.resolve(started.open()).then(() => goOn.opened));
  const leader = await w.start({ busy, watching, after }, { via: first, concurrency: 1 });
  const lagging = await w.start({ after, slow }, { via: second, shutdownGrace: '1m' });
  await until(() => second.interruptWatches('stall', watches));
  await w.make(Widget, 'a').then(() => leader.settle());
  await leavePending();
  await leader.stop();

  await w.make(Plain, 'slow').then(() => started.opened);
  const stopped = lagging.stop();
  await said(lagging, 'Handing over');
  await relist(second, watches);
  goOn.open();
  await stopped;
  await expectOnceBy(await w.start({ after }), lagging);
});

test.concurrent('a cleanup that ran from its Secret does not run again when the watch tells of the object', async (context) => {
  const { w, deleted, after, watching, seen, expectOnceBy, first, second } = await setUp(context);
  const leader = await w.start({ after }, { via: first, ...external });
  const lagging = await w.start({ after, watching }, { via: second, ...external });
  const held = second.inject(watches, { hold: 'events' });
  await w.make(Widget, 'a').then(() => leader.settle());
  await until(() => first.interruptWatches('stall', watches));
  await w.remove(Widget, 'a');
  await leader.stop();
  await until(() => count(second, secretDeletions));
  expect(deleted).toEqual(['a']);
  held.remove();
  await seen.opened;
  await expectOnceBy(lagging);
});

test.concurrent('a Secret that is about to be deleted does not stand for a cleanup that is owed', async (context) => {
  const { w, after, watching, seen, expectOnceBy, first } = await setUp(context);
  const made = on.create(Widget, async ({ step }) => void (await step('login', () => 'a password')));
  const config = { leaseDuration: '15s', shutdownGrace: '1m' };
  const renewed = () => {
    const before = count(first, { ...leaseWrites, name: w.name, status: 200 });
    return until(() => count(first, { ...leaseWrites, name: w.name, status: 200 }) > before);
  };
  const leader = await w.start({ made, watching, after }, { via: first, ...config });
  await renewed();
  const standby = await w.start({ made, after }, config);
  const held = first.inject({ verb: 'delete', resource: 'secrets' }, { hold: 'request' });
  await w.make(Widget, 'a');
  await until(() => held.hits > 0);
  await w.remove(Widget, 'a').then(() => seen.opened);
  // The standby gives no sign that it has read the first.
  await renewed().then(renewed);
  const stopped = leader.stop();
  await said(leader, 'Handing over');
  held.remove();
  await stopped;
  await expectOnceBy(standby, leader);
});

test.concurrent.for(['began with a free Lease', 'took over'])(
  'a leader that %s from one that was cut off hands over all, though some kind is quiet',
  async (how, context) => {
    const { w, after, busy, watching, leavePending, freeLease, expectOnceBy, first } = await setUp(context);
    const quiet = on.delete(Plain, () => {});
    const config = { concurrency: 1, resources: [resource(Widget, { store: 'memory' })] };
    const cutOff = await w.start({ after, quiet }, { via: first, ...config });
    await cutOff.restart().then(() => settled(cutOff));
    first.inject({ ...leaseWrites, name: w.name }, { status: 500 });
    await cutOff.stop();
    if (how !== 'took over') await freeLease();
    const leader = await w.start({ busy, watching, after, quiet }, config);
    if (how === 'took over') await freeLease();
    await said(leader, 'Active');

    const standby = await w.start({ after, quiet }, config);
    await w.make(Widget, 'a').then(() => leader.settle());
    await leavePending();
    await leader.stop();
    await expectOnceBy(standby);
  },
);

test.concurrent('an object that was cleaned up after on a false NotFound is cleaned up after again', async (context) => {
  const { w, deleted, after, first } = await setUp(context);
  const made = [];
  const handlers = { after, made: on.create(Widget, ({ object }) => void made.push(object.metadata.name)) };
  const leader = await w.start(handlers, external);
  const gold = { resources: [resource(Widget, { store: 'external', labelSelector: 'tier=gold' })] };
  await w.make(Widget, 'a').then(() => leader.settle());
  await leader.stop();
  const lie = first.inject({ verb: 'get', resource: 'widgets', name: 'a' }, { status: 404 });
  const t = await w.start(handlers, { via: first, ...gold });
  await until(() => count(first, secretDeletions));
  lie.remove();
  await w.edit(Widget, 'a', { metadata: { labels: { tier: 'gold' } } }).then(() => t.settle());
  await w.remove(Widget, 'a').then(() => t.settle());
  expect([made, deleted]).toEqual([
    ['a', 'a'],
    ['a', 'a'],
  ]);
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

test.concurrent('an object whose state outlasts a false NotFound is cleaned up after when it really goes', async (context) => {
  const { w, first } = await setUp(context);
  const calls = [];
  const handlers = {
    ensure: on.reconcile(Widget, () => void (calls.at(-1) === 'ensure' || calls.push('ensure'))),
    after: on.delete(Widget, { finalizer: false }, () => void calls.push('cleanup')),
  };
  const t = await w.start(handlers, { via: first, resources: [resource(Widget, { labelSelector: 'tier=gold' })] });
  const label = (tier) => w.edit(Widget, 'a', { metadata: { labels: { tier } } });
  await w.make(Widget, 'a', {}, { labels: { tier: 'gold' } }).then(() => t.settle());
  const lie = first.inject({ verb: 'get', resource: 'widgets', name: 'a' }, { status: 404 });
  await label('iron');
  await until(() => count(first, secretDeletions));
  lie.remove();
  await label('gold').then(() => t.settle());
  await w.remove(Widget, 'a').then(() => t.settle());
  expect(calls).toEqual(['ensure', 'cleanup', 'ensure', 'cleanup']);
});

test.concurrent('a leader that began with a free Lease, and could not list, hands on the doubt that it found', async (context) => {
  const { w, deleted, after, freeLease, first, second } = await setUp(context);
  const [third, fourth] = await Promise.all([w.proxy(), w.proxy()]);
  // A replica that can list no kind at all does not take the Lease.
  const other = on.create(Plain, () => {});
  const start = (via) => w.start({ after, other }, { via, ...external });
  const leader = await start(first);
  await w.make(Widget, 'a').then(() => leader.settle());
  await leader.restart().then(() => settled(leader));
  const [lagging, last] = await Promise.all([start(second), start(third)]);
  await until(() => second.interruptWatches('stall', watches));
  const [, waiting] = [first, third].map((via) => via.inject({ ...leaseWrites, name: w.name }, { status: 500 }));
  await w.remove(Widget, 'a');
  await until(() => deleted.length > 0).then(() => leader.settle());
  await leader.stop();
  await freeLease();
  await said(lagging, 'Active');
  await lagging.stop();

  for (const verb of ['list', 'watch']) fourth.inject({ verb, resource: 'widgets' }, { status: 500 });
  const unlisted = await start(fourth);
  await said(unlisted, 'Active');
  await unlisted.stop();
  waiting.remove();
  await settled(last);
  expect(deleted).toEqual(['a']);
});

test.concurrent('a Secret that owes no cleanup does not end one that the last version owes', async (context) => {
  const { w, deleted, watching, seen, expectOnceBy, first, second } = await setUp(context);
  const handlers = {
    made: on.create(Widget, () => {}),
    after: on.delete(Widget, { finalizer: false, labels: { tier: 'gold' } }, () => void deleted.push('a')),
  };
  const leader = await w.start(handlers, { via: first, ...external });
  const lagging = await w.start({ ...handlers, watching }, { via: second, ...external });
  const held = second.inject(watches, { hold: 'events' });
  await w.make(Widget, 'a').then(() => leader.settle());
  await until(() => first.interruptWatches('stall', watches));
  await w.edit(Widget, 'a', { metadata: { labels: { tier: 'gold' } } });
  await w.remove(Widget, 'a');
  await leader.stop();
  await until(() => count(second, secretDeletions));
  held.remove();
  await seen.opened;
  await expectOnceBy(lagging);
});
