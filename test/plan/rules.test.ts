// Single decisions, for the inputs that a scenario reaches only by a race.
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
import { StateError } from '../../runtime/state/state.js';
import { nothing, Thing } from './world.js';

const NOW = 1_000_000;
const marks = marksOf({ name: 'op', prefix: 'example.com' });
const forms = new Forms([]);
const all = {
  sync: on.reconcile(Thing, nothing),
  ready: on.reconcile(Thing, { condition: 'Ready' }, nothing),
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
function decisionFor(ids, { metadata, progress, stored, hasExternal, turn, memory, ...input } = {}) {
  const [config] = define({ name: 'op', handlers: [Object.fromEntries(ids.map((id) => [id, all[id]]))] }).kinds;
  const kind = { ...config, forms, marks, finalizers: [marks.finalizer] };
  const state = { uid: 'u', apiVersion: Thing.apiVersion, serial: 1, handlers: progress };
  const loaded =
    kind.changes.length > 0 ? { stored: progress && { state, place: 'status', ...stored }, hasExternal } : undefined;
  return nextAction({
    ...{ kind, store: 'status', now: NOW, may: 'handle', presence: 'cached', handover: 'unhandled', edits: [] },
    isUndisturbed: true,
    mayBeStale: false,
    version: new Version(objectWith(metadata), kind),
    memory: { ...blankMemory, ...memory },
    turn: { ...newTurn, found: 'inScope', loaded, ...turn },
    ...input,
  });
}

const actionFor = (ids, input) => decisionFor(ids, input).action;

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

const [saves, removesState] = [{ type: 'saveState' }, { type: 'removeState' }];
const stays = { ...rests, retryAt: Infinity, requeueAt: Infinity };
const finished = { ...stays, dropsEntry: true };
const withheld = { made: { cause: 'create', attempt: { on: form, failures: 1, error: 'lost', withheld: 1 } } };

describe('an object out of the cache', () => {
  const missing = { presence: 'missing', turn: { found: undefined, loaded: undefined } };
  const loads = (isLive) => ({ type: 'loadState', isLive });
  const found = (found, more) => ({ ...missing, turn: { found, loaded: undefined }, ...more });

  test.each([
    ['is looked for', ['made'], missing, reads],
    ['is dropped if nothing can be owed to it', ['sync'], missing, finished],
    ['is looked for if it has the finalizer', ['sync'], { ...missing, metadata: held }, reads],
    [
      'is looked for if only its name is known',
      ['sync'],
      { ...missing, presence: 'orphan', version: undefined },
      reads,
    ],
    [
      'is dropped if it was deleted with the finalizer',
      ['sync'],
      { ...missing, presence: 'deleted', metadata: held },
      finished,
    ],
    ['waits for the watch if the server has it in the scope', ['made'], found('returning'), shortly],
    ['has its state read from the cache', ['made'], found('gone'), loads(false)],
    ['has it read live after a takeover', ['made'], found('outOfScope', { mayBeStale: true }), loads(true)],
    [
      'has it read live if another replica may have cleaned up',
      ['made'],
      found('gone', { handover: 'unknown' }),
      loads(true),
    ],
    [
      'has it read from the cache if it still exists',
      ['made'],
      found('outOfScope', { handover: 'unknown' }),
      loads(false),
    ],
  ])('%s', (_, ids, input, expected) => expect(actionFor(ids, input)).toMatchObject(expected));

  test('that has vanished is left until the watch tells', () => {
    expect(actionFor(['made'], { ...missing, presence: 'vanished' })).toEqual(stays);
  });

  const gone = { presence: 'deleted', turn: { found: 'gone' } };
  const unconfirmed = { level: 'warn', reason: 'CleanupUnconfirmed', handler: 'removed', namesHandler: true };

  test.each([
    ['may have been cleaned up', { handover: 'unknown' }, finished, [unconfirmed]],
    ['was cleaned up', { handover: 'handled' }, finished, []],
    ['has no external state left', { handover: 'unknown', store: 'external' }, finished, []],
    ['had no cleanup left', { handover: 'unknown', progress: { removed: { ...owed, done: true } } }, finished, []],
    ['has external state left', { handover: 'unknown', hasExternal: true }, runs, []],
  ])('that %s', (_, input, action, notices) => {
    const progress = { removed: owed, changed: { cause: 'update', from: form } };
    expect(decisionFor(['changed', 'removed'], { ...gone, progress, ...input })).toMatchObject({ action, notices });
  });

  test.each([
    ['has its state removed', {}, removesState],
    ['is then dropped', { turn: { found: 'gone', tried: ['removeState'] } }, finished],
    ['even if a handover has begun', { turn: { found: 'gone', tried: ['removeState'] }, may: 'finish' }, finished],
    ['is otherwise left to the next replica', { may: 'finish' }, { ...stays, dropsEntry: false }],
    ['has it removed if nothing else is known of it', { version: undefined }, removesState],
    [
      'keeps what cannot be read',
      { version: undefined, turn: { found: 'gone', loaded: new StateError('no') } },
      finished,
    ],
  ])('that is gone %s', (_, input, expected) =>
    expect(actionFor(['made'], { ...gone, progress: {}, ...input })).toMatchObject(expected),
  );
});

describe('stored state', () => {
  const stored = (facts, more) => ({ progress: {}, stored: facts, ...more });
  const [old, left] = [{ hasOldSecret: true }, { presence: 'missing', turn: { found: 'outOfScope' } }];

  test.each([
    ['stays in its store', stored({}), stays],
    ['moves from another', stored({ place: 'annotations' }), saves],
    ['moves once a turn', stored({ place: 'annotations' }, { turn: { tried: ['saveState'] } }), shortly],
    ['moves only after a live read', stored({ place: 'annotations' }, { mayBeStale: true }), reads],
    [
      'moves slowly',
      stored({ place: 'annotations' }, { memory: { repairs: notBefore(NOW + 700) } }),
      { retryAt: NOW + 700 },
    ],
    ['does not move on an object that has left the scope', stored({ place: 'annotations' }, left), rests],
    ['does not move into the memory', stored({}, { store: 'memory' }), stays],
    ['stays in a Secret, which may be a fallback', stored({ place: 'external' }), stays],
    ['is written anew if that is a copy', stored({ place: 'external', isCopy: true }), saves],
    ['is written anew if it shows a result', stored({ isExposed: true }, left), saves],
    ['has its old Secret deleted', stored(old), removesState],
    [
      'has it deleted beside annotations too',
      stored({ ...old, place: 'annotations' }, { store: 'annotations' }),
      removesState,
    ],
    ['has it deleted only after a live read', stored(old, { mayBeStale: true }), reads],
    ['keeps it if the object has gone during the turn', stored(old, { presence: 'deleted' }), rests],
    ['keeps it if the state is only in the memory', stored({ ...old, place: 'memory' }, { store: 'memory' }), stays],
    ['is read live if it lacks results after a takeover', { progress: withheld, mayBeStale: true }, reads],
  ])('%s', (_, input, expected) => expect(actionFor(['made'], input)).toMatchObject(expected));
});

describe('a restored object', () => {
  const metadata = { labels: { 'velero.io/restore-name': 'r' } };
  const told = [{ level: 'warn', reason: 'StateNotRestored', message: expect.stringContaining('counts as new') }];

  test.each([
    ['waits for its state', ['made'], {}, { ...rests, retryAt: NOW + 5000 }, []],
    ['and then counts as new', ['changed', 'made'], { memory: { heldUntil: NOW } }, runs, told],
    ['which is no news without a create handler', ['changed'], { memory: { heldUntil: NOW } }, saves, []],
    ['does not wait if it has it', ['made'], { progress: {} }, stays, []],
    ['does not wait without change handlers', ['sync'], {}, runs, []],
  ])('%s', (_, ids, input, action, notices) =>
    expect(decisionFor(ids, { metadata, ...input })).toMatchObject({ action, notices }),
  );

  test('is told of once in its turn', () => {
    const { memory, turn } = decisionFor(['made'], { metadata, memory: { heldUntil: NOW } });
    expect(decisionFor(['made'], { metadata, memory, turn: { ...turn, running: undefined } }).notices).toEqual([]);
  });
});

test.each([
  ['nothing is done once the term is over', ['made'], { may: 'nothing', metadata: held, progress: {} }, stays],
  ['a handover leaves a new object untouched', ['made'], { may: 'finish' }, stays],
  ['a handover stores what a handler has done', ['made'], { may: 'finish', turn: { position: 1 } }, saves],
  [
    'a handover stores a version from before the match',
    ['changed'],
    { may: 'finish', memory: { unmatched: JSON.stringify(objectWith({})) } },
    saves,
  ],
  ['a handover stores a new handler of a known object', ['changed'], { may: 'finish', progress: {} }, saves],
  ['a deletion is shown', ['ready'], { metadata: terminating }, { type: 'showDeletion' }],
  ['a deletion is shown only after a live read', ['ready'], { metadata: terminating, mayBeStale: true }, reads],
  [
    'a deletion is not shown during a handover',
    ['ready'],
    { metadata: terminating, may: 'finish' },
    { type: 'removeFinalizer' },
  ],
  [
    'leftovers go once the handlers are whole',
    ['made'],
    { hasLeftovers: true, progress: {} },
    { type: 'removeLeftovers' },
  ],
  ['leftovers stay during a handover', ['made'], { hasLeftovers: true, progress: {}, may: 'finish' }, stays],
  [
    'leftovers stay during a deletion',
    ['made'],
    { hasLeftovers: true, progress: {}, metadata: { ...terminating, finalizers: [] } },
    stays,
  ],
  ["the echo of a turn's write needs no turn", ['made'], { progress: {}, isEchoHarmless: true }, { atVersion: '5' }],
  [
    'unless the turn could start nothing',
    ['made'],
    { progress: {}, isEchoHarmless: true, may: 'finish' },
    { atVersion: undefined },
  ],
])('%s', (_, ids, input, expected) => expect(actionFor(ids, input)).toMatchObject(expected));
