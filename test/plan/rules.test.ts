// Single decisions about finalizers and starts, for the inputs that a scenario reaches only by a race.
import { describe, expect, test } from 'vitest';
import { marksOf } from '../../runtime/common/names.js';
import { NEVER_YET } from '../../runtime/common/rate-limit.js';
import { define } from '../../runtime/handlers/definition.js';
import { on } from '../../runtime/index.js';
import { nextAction } from '../../runtime/plan/next-action.js';
import { woken } from '../../runtime/plan/reconcile.js';
import { blankMemory, newTurn } from '../../runtime/plan/types.js';
import { Version } from '../../runtime/plan/version.js';
import { Forms } from '../../runtime/state/form.js';
import { nothing, Thing } from './world.js';

const NOW = 1_000_000;
const marks = marksOf({ name: 'op', prefix: 'example.com' });
const forms = new Forms([]);
const all = {
  sync: on.reconcile(Thing, nothing),
  made: on.create(Thing, nothing),
  changed: on.update(Thing, nothing),
  removed: on.delete(Thing, nothing),
  gold: on.delete(Thing, { labels: { tier: 'gold' }, unmatched: true }, nothing),
};
const objectWith = (metadata) => ({
  apiVersion: Thing.apiVersion,
  kind: 'Thing',
  metadata: { name: 'a', uid: 'u', resourceVersion: '5', ...metadata },
});
const form = forms.of(objectWith({}));
const owed = { cause: 'delete', from: form };
const held = { finalizers: [marks.finalizer] };
const terminating = { ...held, deletionTimestamp: '2020-01-01T00:00:00Z' };
const notBefore = (nextAt) => ({ ...NEVER_YET, nextAt });

/** `progress` is what is stored, by handler. */
function actionFor(ids, { metadata, progress, turn, memory, ...input } = {}) {
  const [config] = define({ name: 'op', handlers: [Object.fromEntries(ids.map((id) => [id, all[id]]))] }).kinds;
  const kind = { ...config, forms, marks, finalizers: [marks.finalizer] };
  const state = { uid: 'u', apiVersion: Thing.apiVersion, serial: 1, handlers: progress };
  const loaded = kind.changes.length > 0 ? { stored: progress && { state, place: 'status' } } : undefined;
  return nextAction({
    ...{ kind, store: 'status', now: NOW, may: 'handle', presence: 'cached', handover: 'unhandled', edits: [] },
    isUndisturbed: true,
    version: new Version(objectWith(metadata), kind),
    memory: { ...blankMemory, ...memory },
    turn: { ...newTurn, found: 'inScope', loaded, ...turn },
    ...input,
  }).action;
}

const [adds, reads, runs, rests] = ['addFinalizer', 'readLive', 'run', 'rest'].map((type) => ({ type }));
const shortly = { ...rests, retryAt: NOW + 250 };

describe('the finalizer', () => {
  const slowed = { repairs: notBefore(NOW + 700) };
  const tried = (type) => ({ tried: [type] });
  const settled = { progress: { removed: owed } };
  const changed = { cause: 'update', from: form };

  test.each([
    ['goes on first', {}, adds],
    ["goes on beside another's", { metadata: { finalizers: ['other'] } }, adds],
    ["is on beside another's", { ...settled, metadata: { finalizers: ['other', marks.finalizer] } }, rests],
    ["does not go on by a stale cache's word", { mayBeStale: true }, reads],
    ['goes on a new object however often it was repaired', { memory: slowed }, adds],
    ['is put back slowly', { ...settled, memory: slowed }, { ...rests, retryAt: NOW + 700 }],
    ['is no repair for a new delete handler', { progress: { changed }, memory: slowed }, adds],
    [
      'cannot go on an object that is being deleted',
      { ...settled, metadata: { ...terminating, finalizers: [] } },
      runs,
    ],
    [
      'that does not stay on is a problem',
      { turn: tried('addFinalizer') },
      { problem: expect.stringContaining('webhook') },
    ],
    ['is tried again if another client has written', { turn: tried('addFinalizer'), isUndisturbed: false }, shortly],
  ])('%s', (_, input, expected) => {
    const hasUpdate = input.progress?.changed || !input.progress;
    expect(actionFor(hasUpdate ? ['changed', 'removed'] : ['removed'], input)).toMatchObject(expected);
  });

  const unneeded = { metadata: held, progress: {} };
  const outOfScope = { presence: 'missing', turn: { found: 'outOfScope' } };

  test.each([
    ['comes off when nothing needs it', {}, { type: 'removeFinalizer' }],
    ['comes off once a turn', { turn: tried('removeFinalizer') }, shortly],
    ["does not come off by a stale cache's word", { mayBeStale: true }, reads],
    ['is left once the object has gone during the turn', { presence: 'deleted' }, rests],
    ['stays while the object is in use', { usage: 'unknown' }, { ...rests, requeueAt: Infinity }],
    [
      'comes off an object in use that has left the scope',
      { ...outOfScope, usage: 'unknown' },
      { type: 'removeFinalizer' },
    ],
    [
      'stays, and is looked at again, while one in use is being deleted out there',
      { ...outOfScope, usage: 'unknown', metadata: terminating },
      { ...rests, requeueAt: NOW + 10_000 },
    ],
  ])('%s', (_, input, expected) => expect(actionFor(['made'], { ...unneeded, ...input })).toMatchObject(expected));
});

describe('timers and daemons that are stopping', () => {
  const waits = { type: 'waitForTasks' };
  const unmatched = { metadata: held, progress: { gold: owed } };

  test.each([
    ['hold up a cleanup', ['made', 'removed'], { metadata: terminating, progress: { removed: owed } }, waits],
    ['hold up one for ceasing to match', ['gold'], unmatched, waits],
    ['hold up no other handler', ['made', 'removed'], { metadata: held }, runs],
    [
      'hold up no deletion without a cleanup',
      ['made'],
      { metadata: terminating, progress: {} },
      { type: 'removeFinalizer' },
    ],
  ])('%s', (_, ids, input, expected) =>
    expect(actionFor(ids, { ...input, hasStoppingTasks: true })).toMatchObject(expected),
  );
});

describe('a start', () => {
  const cleanedUp = { metadata: held, progress: { removed: owed }, mayBeStale: true };
  const waiting = (memory, attempt = { waiting: 'for it' }) => ({
    progress: { made: { cause: 'create', attempt: { on: form, failures: 0, retryAt: NOW + 5000, ...attempt } } },
    memory: { ...woken(blankMemory, 'made', undefined), ...memory },
  });
  const noRestart = { restarts: notBefore(NOW + 700) };

  test.each([
    ['of a change handler needs a live read after a takeover', ['made'], { mayBeStale: true }, reads],
    ['of a reconcile handler needs one if a cleanup may have run', ['sync', 'removed'], cleanedUp, reads],
    ['of a reconcile handler needs none otherwise', ['sync', 'made'], { mayBeStale: true, progress: {} }, runs],
    ['is not held up by others that use the object', ['made'], { metadata: held, usage: 'unknown' }, runs],
    ['waits for its limit', ['sync'], { turn: { limited: ['sync'] } }, { ...rests, requeueAt: NOW + 3_600_000 }],
    ['after a wait is not slowed as one after a failure is', ['made'], waiting(noRestart), runs],
    ['after a failure is', ['made'], waiting(noRestart, { error: 'no', failures: 1 }), { retryAt: NOW + 700 }],
    ['that is due anyway is not', ['made'], waiting(noRestart, { error: 'no', failures: 1, retryAt: NOW }), runs],
  ])('%s', (_, ids, input, expected) => expect(actionFor(ids, input)).toMatchObject(expected));

  test('of a cleanup that is woken in a loop waits until the loop may go on', () => {
    const attempt = { on: form, failures: 0, waiting: 'for it', retryAt: NOW + 5000 };
    const at = (nextAt) => {
      const memory = { ...woken(blankMemory, 'removed', undefined), writingTurns: notBefore(nextAt) };
      return actionFor(['removed'], { metadata: terminating, progress: { removed: { ...owed, attempt } }, memory });
    };
    expect([at(NOW + 700), at(NOW)]).toMatchObject([{ ...rests, retryAt: NOW + 700 }, runs]);
  });
});
