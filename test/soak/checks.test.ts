// Each check of the soak is shown a record that breaks its promise, and the nearest one that does not.
import { describe, expect, test } from 'vitest';
import { checkCluster, checkFired, checkResources, checkSilence } from '../../soak/aftermath.js';
import { checkPromises } from '../../soak/promises.js';

const v = (rev, size = 0, echo = 0) => ({ rev, size, echo });
const checksOf = (violations) => [...new Set(violations.map(({ check }) => check))];

/** The journal of one object, which replica `a` has met at rev 1 and handled. */
function story(store = 'status') {
  const lines = [];
  let [now, runs, process] = [0, 0, ''];
  const line = (type, fields = {}) => lines.push({ at: now, type, uid: 'u', process, term: process, ...fields });
  const s = {
    lines,
    line,
    wait(milliseconds) {
      now += milliseconds;
    },
    /** Goes on as that replica, whether or not it is active. */
    as(name) {
      process = name;
    },
    takeOver(name) {
      s.as(name);
      line('active');
    },
    seen: (version, isHeld = false) => line('seen', { name: 'item', store, version, isHeld }),
    stored: (facts = {}) => line('stored', { done: {}, baselines: {}, steps: [], ...facts }),
    start(handler, from, to) {
      line('start', { run: `#${++runs}`, handler, from, to });
      return `#${runs}`;
    },
    run(handler, from, to, { outcome = 'returned', settled = true, step = false, replays = undefined } = {}) {
      const run = s.start(handler, from, to);
      if (step) line('step', { run, step: 'first' });
      line('end', { run, outcome, steps: step || replays ? { first: replays ?? run } : {} });
      if (settled) line('settled', { run });
      return run;
    },
    follow: (from, to, options = {}) => s.run('follow', from, to, options),
    cleanUp: (options = {}) => s.run('cleanUp', v(1), v(1), options),
  };
  s.takeOver('a');
  s.seen(v(1));
  s.run('provision', undefined, v(1));
  s.run('resize', undefined, v(1));
  s.stored({ external: store === 'external' });
  return s;
}

const unstored = { settled: false };

/** `follow` returns for rev 2, `between` happens, and it is run for rev 2 again. */
const twice = (options, between) => (s) => {
  s.seen(v(2));
  s.follow(v(1), v(2), options);
  between(s);
  s.follow(v(1), v(2));
};

/** A step is run by an attempt that is aborted, `between` happens, and it is run again. */
const stepTwice = (between) => (s) => {
  s.seen(v(2));
  between(s, s.follow(v(1), v(2), { step: true, outcome: 'aborted', settled: false }));
  s.follow(v(1), v(2), { step: true });
};

/** `resize` writes a version, and the driver another. */
const ownWrite = (follows) => (s) => {
  s.seen(v(2, 1));
  s.run('resize', v(1), v(2, 1));
  s.seen(v(2, 1, 2));
  s.seen(v(3, 1, 2));
  follows(s);
};

/** `a` is in a handler when `b` takes over. */
const overtaken = (then) => (s) => {
  const run = s.start('mirror', undefined, v(1));
  s.takeOver('b');
  s.as('a');
  then(s, run);
};

/** It goes without its finalizer, and `a` works on for a time before `b` takes over. */
const wiped =
  (time, { byList = false } = {}) =>
  (s) => {
    s.line('delete');
    s.line('gone', { resourceVersion: '9' });
    s.line('noticed', { resourceVersion: byList ? '8' : '9' });
    s.wait(time);
    s.start('mirror', undefined, v(1));
    s.takeOver('b');
  };

const held = (during) => (s) => {
  s.seen(v(1), true);
  during(s);
  s.line('gone');
};

const all =
  (...acts) =>
  (s) => {
    for (const act of acts) act(s);
  };
const takeOver = (s) => s.takeOver('b');
const storeRev2 = (s) => s.stored({ baselines: { follow: v(2) } });
const see = (version) => (s) => s.seen(version);
const follow = (from, to, options?) => (s) => s.follow(from, to, options);
const run = (handler, from, to, options?) => (s) => s.run(handler, from, to, options);
const cleanUp = (options?) => (s) => s.cleanUp(options);
const mirror = run('mirror', undefined, v(1));
const end = (s, run, outcome = 'returned') => s.line('end', { run, outcome });
const thaw = (s) => s.line('thaw');

const stories = [
  ['merged edits', all(see(v(2)), see(v(3)), follow(v(1), v(3))), []],
  ['an edit that is never handled', see(v(2)), ['unhandled']],
  ['an edit whose handler only failed', all(see(v(2)), follow(v(1), v(2), { outcome: 'failed' })), ['unhandled']],
  ['a field that is never handled', all(see(v(2, 1)), follow(v(1), v(2, 1))), ['unhandled']],
  ['a chain that starts late', all(see(v(3)), follow(v(2), v(3))), ['gap']],
  ['a chain with a hole', all(see(v(4)), follow(v(1), v(2)), follow(v(3), v(4))), ['gap']],
  ['a chain that goes back', all(see(v(2)), follow(v(1), v(3)), follow(v(3), v(2))), ['gap']],
  ['a hole in a field', all(see(v(3, 2)), follow(v(1), v(3, 2)), run('resize', v(2, 1), v(3, 2))), ['gap']],

  ['a repeat of an unstored result', twice(unstored, takeOver), []],
  ['a repeat of a result stored after the takeover', twice(unstored, all(takeOver, storeRev2)), []],
  ['a repeat of a stored result', twice(unstored, all(storeRev2, takeOver)), ['repeated']],
  ['a repeat of a reported result', twice({}, takeOver), ['repeated']],
  ['a repeat with no takeover', twice(unstored, all()), ['repeated']],
  ['a second creation', all(takeOver, run('provision', undefined, v(1))), ['repeated']],
  ['a second cleanup', held(all(cleanUp(), takeOver, cleanUp())), ['repeated']],
  ['a second cleanup after a kill', held(all(cleanUp(unstored), takeOver, cleanUp())), []],

  ['a repeat of an unstored step', stepTwice(takeOver), []],
  ['a repeat of a step with no takeover', stepTwice(all()), ['step']],
  ['a repeat of a stored step', stepTwice((s, run) => [s.stored({ steps: [`${run} first`] }), takeOver(s)]), ['step']],
  [
    "another version's step",
    (s) => [s.seen(v(3)), s.follow(v(2), v(3), { replays: s.follow(v(1), v(2), { step: true }) })],
    ['step'],
  ],

  ['an own write that is followed', ownWrite(all(follow(v(1), v(2, 1, 2)), follow(v(2, 1, 2), v(3, 1, 2)))), []],
  ['an own write that is merged', ownWrite(follow(v(1), v(3, 1, 2))), ['merged']],

  ['two handlers on one object', all((s) => s.start('mirror'), mirror), ['overlap']],
  ['a former leader that is aborted', overtaken((s, run) => end(s, run, 'aborted')), []],
  ['a former leader that goes on', overtaken(end), ['two replicas']],
  ['a thawed leader that finishes', overtaken((s, run) => [thaw(s), end(s, run)]), []],
  [
    'a thawed leader that starts more',
    overtaken((s, run) => [thaw(s), end(s, run), mirror(s), mirror(s)]),
    ['two replicas'],
  ],
  ['a replica that never led', all((s) => s.as('c'), mirror), ['two replicas']],

  ['a deletion', held(cleanUp()), []],
  ['a deletion with no cleanup', held(all()), ['uncleaned']],
  ['an early release', all(held(all()), cleanUp()), ['finalizer']],
  ['no release', all((s) => s.seen(v(1), true), cleanUp()), ['finalizer']],
  ['a cleanup of a live object', cleanUp(), ['order']],
  ['an update after the cleanup', held(all(cleanUp(), follow(v(1), v(2)))), ['order']],
  ['a wiped object that goes around a takeover', wiped(100), []],
  ['a wiped object that an active replica ignores', wiped(20_000), ['uncleaned']],
  ['a wiped object that the first list lacks', wiped(20_000, { byList: true }), []],
  [
    'a wiped object that a later list lacks',
    all((s) => s.wait(60_000), wiped(20_000, { byList: true })),
    ['uncleaned'],
  ],
  ['a crash', (s) => s.line('crash', { status: 1 }), ['crash']],
];

describe('the journal', () => {
  test.each(stories)('%s', (_, tell, expected) => {
    const s = story();
    tell(s);
    expect(checksOf(checkPromises(s.lines).violations)).toEqual(expected);
  });

  test('external state is owed its cleanup, whoever was active', () => {
    const s = story('external');
    wiped(100)(s);
    expect(checksOf(checkPromises(s.lines).violations)).toEqual(['uncleaned']);
  });

  test('an object must be created, and before it is updated', () => {
    const lines = story().lines.filter(({ run }) => run !== '#1');
    expect(checksOf(checkPromises(lines).violations)).toEqual(['unhandled', 'order']);
  });
});

describe('the aftermath', () => {
  const status = { size: '1', provisioned: true };
  const gadget = { name: 'g', uid: 'g', store: 'status', size: '1', status, child: 'c', hasFinalizer: true };
  const map = { name: 'm', uid: 'm', store: 'external', size: '1', hasFinalizer: true };
  const sound = { objects: [gadget, map], states: ['m'], children: { c: '1' }, leases: 4, problems: [] };
  const withGadget = (change) => ({ objects: [{ ...gadget, ...change }, map] });

  test.each([
    [{}, []],
    [withGadget({ hasFinalizer: false }), ['finalizer']],
    [withGadget({ isTerminating: true }), ['finalizer']],
    [withGadget({ status: { ...status, size: '2' } }), ['reconcile']],
    [withGadget({ status: { size: '1' } }), ['state']],
    [{ children: { c: 'damaged' } }, ['reconcile']],
    [{ children: { c: '1', d: '1' } }, ['orphan']],
    [{ states: [] }, ['state']],
    [{ states: ['m', 'g'] }, ['orphan']],
    [{ leases: 5 }, ['orphan']],
    [{ problems: ['a watch fails'] }, ['health']],
  ])('a cluster with %j', (change, expected) => {
    expect(checksOf(checkCluster({ ...sound, ...change }, 3))).toEqual(expected);
  });

  test('silence allows reads, Leases and reconciling, and nothing else', () => {
    const quiet = [
      { verb: 'patch', resource: 'leases' },
      { verb: 'watch', resource: 'gadgets' },
    ];
    expect(checkSilence(quiet, [{ type: 'start', handler: 'mirror' }])).toEqual([]);
    expect(checkSilence([{ verb: 'create', resource: 'events' }], [])).toHaveLength(1);
    expect(checkSilence([], [{ type: 'start', handler: 'follow' }])).toHaveLength(1);
  });

  test.each([
    ['warming up, and a spike', [5, 6, 12, 12, 12, 40, 30, 13], 40, []],
    ['steady growth', [10, 11, 12, 13, 14, 15, 16, 17], 40, ['heap']],
    ['no samples', [], 40, ['heap']],
    ['many sockets', [9, 9, 9, 9], 200, ['sockets']],
  ])('%s', (_, mebibytes, sockets, expected) => {
    expect(checksOf(checkResources({ heap: mebibytes.map((size) => size * 2 ** 20), sockets }))).toEqual(expected);
  });

  test('a fault that fired too seldom', () => {
    const messages = checkFired({ kill: 19, freeze: 20, reset: 0, lag: 1 }, { kill: 20, freeze: 20 });
    expect(messages.map(({ message }) => message)).toEqual(['kill: 19 of 20', 'reset: 0 of 1']);
  });
});
