import { gzipSync } from 'node:zlib';
import { rememberedText } from '../../runtime/plan/entry.js';
// What each piece of news makes of an object's entry.

import { describe, expect, test } from 'vitest';
import {
  advance,
  handoverFor,
  isEchoHarmless,
  isFinished,
  isGone,
  needsTurn,
  nextTurnAt,
  orphan,
  pendingDeletion,
} from '../../runtime/plan/entry.js';
import { statePatch } from '../../runtime/state/on-object.js';
import { encodeState } from '../../runtime/state/state.js';
import { Snapshot } from '../../runtime/watch/snapshot.js';
import { marks } from './stored.js';

const after = (...news) => news.flat().reduce((entry, one) => advance(entry, one, 'u'), orphan);
const kindWith = (...types) => ({ marks, changes: types.map((type) => ({ type })) });
const textOf = (serial) => encodeState({ uid: 'u', apiVersion: 'v1', serial, handlers: {} });
const thing = (metadata = {}) => ({
  metadata: { name: 'a', uid: 'u', resourceVersion: '20', generation: 1, ...metadata },
});
const withState = (serial) => ({ ...thing(), ...statePatch('status', marks, textOf(serial)) });

function changed(object = thing(), { previous, isMatch = false, kind = kindWith('update'), ...rest } = {}) {
  const change = {
    object,
    snapshot: new Snapshot(object, false),
    previous: previous && new Snapshot(previous, false),
    ...rest,
  };
  return { type: 'changed', change, isMatch, kind };
}

const span = { after: '19', by: '20' };
const deletion = { uid: 'u', ...span };
const [stateChanged, turnBegan, foundGone, failed, recovered, termBegan] =
  'stateChanged turnBegan foundGone failed recovered termBegan'.split(' ').map((type) => ({ type }));
const rested = { type: 'rested', atVersion: '20' };
const turnEnded = { type: 'turnEnded', now: 1000 };
const recalled = { type: 'recalled', last: new Snapshot(thing(), false), deletion };
const rechecked = (live) => ({ type: 'rechecked', live });
const idle = { type: 'rest', retryAt: Infinity, requeueAt: Infinity };

const ways = {
  orphan: [],
  cached: [changed()],
  vanished: [changed(), foundGone],
  deleted: [changed(), changed(thing(), { gone: 'deleted', span })],
  missing: [changed(), changed(thing(), { gone: 'missing', span })],
};
const presences = Object.keys(ways);

describe('presence', () => {
  test.each([
    ['a version', changed(), 'cached cached vanished cached cached'],
    ['a deletion', changed(thing(), { gone: 'deleted' }), 'deleted deleted deleted deleted deleted'],
    ['a recalled deletion', recalled, 'missing cached vanished deleted missing'],
    ['a NotFound', foundGone, 'orphan vanished vanished deleted missing'],
    ['finding it again', rechecked(thing()), 'orphan cached cached deleted missing'],
  ])('after %s', (_, news, expected) => {
    expect(presences.map((from) => after(ways[from], news).presence).join(' ')).toBe(expected);
  });

  test('decides which fields there are, whatever the news', () => {
    const left = { type: 'leftInTerm', term: { origin: {} }, isCaughtUp: true };
    const all = [
      changed(),
      ways.missing[1],
      left,
      recalled,
      termBegan,
      stateChanged,
      turnBegan,
      foundGone,
      rested,
      turnEnded,
      rechecked(undefined),
      rechecked(thing()),
    ];
    const fields = (entry) =>
      Object.keys(entry)
        .filter((key) => /^(restsAt|recheckAt|last|deletion|handover)$/.test(key))
        .join(' ');
    const expected = { cached: 'restsAt', vanished: 'recheckAt' };
    for (const entry of presences.flatMap((from) => all.map((news) => after(ways[from], news))))
      expect(fields(entry)).toBe(expected[entry.presence] ?? 'last deletion handover');
  });

  test('does not change what is known of the object', () => {
    const term = {};
    const known = [
      changed(withState(1), { isMatch: true }),
      { type: 'verified', term },
      { type: 'adopted', original: 'o' },
      failed,
    ];
    const away = changed(withState(1), { gone: 'missing' });
    const expected = { serialOnObject: 1, hasMatched: true, verifiedIn: term, adopted: 'o', errorsInARow: 1 };
    expect(after(known, foundGone, away, changed(withState(1)))).toMatchObject(expected);
  });

  test.each([
    ['orphan', false, true],
    ['cached', false, false],
    ['vanished', true, false],
    ['deleted', true, true],
    ['missing', false, true],
  ])('%s is gone: %s, and may be dropped: %s', (presence, gone, mayDrop) => {
    const entry = after(ways[presence]);
    expect([isGone(entry, {}), isGone(entry, { found: 'gone' })]).toEqual([gone, true]);
    expect([isFinished(entry, { dropsEntry: true }), isFinished(entry, idle)]).toEqual([mayDrop, false]);
  });
});

describe('a turn', () => {
  const atRest = [changed(), turnBegan, rested];
  const woken = { type: 'woken', handlerId: 'sync' };

  test.each([
    ['the echo of its own write', [...atRest, changed()], false],
    ['a new object', [changed()], true],
    ['a wake', [...atRest, woken], true],
    ['a new term', [...atRest, termBegan], true],
    ['news of its state', [...atRest, stateChanged], true],
    ['such news during the last turn', [changed(), turnBegan, stateChanged, woken, rested], true],
    ['such news before the last turn', [...atRest, stateChanged, turnBegan, rested], false],
    ['a NotFound', [...atRest, foundGone], true],
    ['a return to the scope', [...atRest, ways.missing[1], changed()], true],
  ])('is needed after %s', (_, news, expected) => {
    expect([needsTurn(after(news), '20'), needsTurn(after(news), '21'), needsTurn(after(news), undefined)]).toEqual([
      expected,
      true,
      true,
    ]);
  });

  test.each([
    ['a cached object', ways.cached, Infinity],
    ['a NotFound', ways.vanished, 6000],
    ['a further turn', [...ways.vanished, { ...turnEnded, now: 0 }], 5000],
    ['a second NotFound', [...ways.vanished, { ...turnEnded, now: 0 }, rechecked(undefined)], 6000],
    ['finding a namesake', [...ways.vanished, rechecked(thing({ uid: 'other' }))], 6000],
    ['finding a Pod in its grace period', [...ways.vanished, rechecked(thing({ deletionTimestamp: 'now' }))], Infinity],
  ])('asks the server again after %s', (_, news, expected) => {
    const entry = after(news, turnEnded);
    expect([
      nextTurnAt(entry, idle),
      nextTurnAt(entry, { ...idle, retryAt: 1 }),
      nextTurnAt(entry, { ...idle, requeueAt: 2 }),
    ]).toEqual([expected, 1, 2]);
  });

  test.each([
    [[], 'vanished'],
    [['other'], 'cached'],
  ])('that finds a terminating object with the finalizers %j leaves it %s', (finalizers, expected) => {
    expect(after(ways.vanished, rechecked(thing({ deletionTimestamp: 'now', finalizers }))).presence).toBe(expected);
  });

  test('counts errors until one goes well', () => {
    expect([after(failed, failed).errorsInARow, after(failed, recovered).errorsInARow]).toEqual([2, 0]);
  });
});

describe('the memory', () => {
  const wrote = (...types) => ({ type: 'handlerWrote', object: thing(), kind: kindWith(...types) });
  const blocked = (leaseDuration = 10_000) => ({ type: 'blocked', generation: 1, leaseDuration, now: 1000 });

  test.each([
    ['for an update handler', [wrote('create', 'update')], 1],
    ['for a field handler', [wrote('field')], 1],
    ['for no other', [wrote('create', 'delete')], 0],
    ['not into a new term', [wrote('update'), termBegan], 0],
    ['not past a false NotFound', [wrote('update'), foundGone, rechecked(thing())], 0],
  ])("keeps a handler's write %s", (_, news, expected) => {
    expect(after(changed(), news).memory.ownWrites).toHaveLength(expected);
  });

  test.each([
    ['one block', [blocked()], 21_000],
    ['two', [blocked(), changed(), blocked()], 41_000],
    ['many', Array(20).fill(blocked()), 901_000],
    ['one, with a very long Lease', [blocked(1_000_000)], 2_001_000],
    ['an edit', [blocked(), changed(thing({ generation: 2 }))], 0],
    ['a block that follows an edit', [blocked(), changed(thing({ generation: 2 })), blocked()], 21_000],
  ])('holds the handlers back after %s', (_, news, heldUntil) => {
    expect(after(changed(), news).memory).toEqual({ ...orphan.memory, heldUntil });
  });

  test('is what a decision makes it, with the wakes since', () => {
    const decided = { type: 'decided', memory: { ...orphan.memory, endedAt: '20' } };
    const { memory } = after(changed(), turnBegan, decided, rested, { type: 'woken', handlerId: 'sync' });
    expect([memory.endedAt, [...memory.reconciles.keys()]]).toEqual(['20', ['sync']]);
  });

  test('has the last version before the first match', () => {
    const step = (generation, isMatch) => changed(thing(), { previous: thing({ generation }), isMatch });
    expect(after(step(1, false), step(2, true), step(3, true)).memory.unmatched).toBe(
      JSON.stringify(thing({ generation: 2 })),
    );
    expect(after(changed(thing(), { isMatch: true }), step(3, true)).memory.unmatched).toBeUndefined();
  });
});

describe('state is remembered', () => {
  const stored = (type, serial, place = 'external') => ({ type, stored: { text: textOf(serial), place } });
  const wiped = changed(thing(), { previous: withState(2) });

  test.each([
    ['when it is wiped', [wiped], 2],
    ['when it is set back', [changed(withState(1), { previous: withState(2) })], 2],
    ['not once it is back', [wiped, changed(withState(2))], undefined],
    ['not from a list that has no version before', [changed()], undefined],
    ['not without change handlers', [{ ...wiped, kind: kindWith() }], undefined],
    ['when it is loaded from a Secret', [stored('loaded', 2)], 2],
    ['not when it is loaded from the object', [stored('loaded', 3, 'status')], undefined],
    ['when it is saved, and the object lacks it', [stored('saved', 3)], 3],
    ['not when the object has it', [stored('saved', 2)], undefined],
    ['at its latest', [stored('saved', 4), stored('loaded', 3), wiped], 4],
  ])('%s', (_, news, serial) => {
    const entry = after(changed(withState(2)), news);
    expect(rememberedText(entry)).toBe(serial && textOf(serial));
    const harmless = ['status', 'annotations', 'memory', 'external'].map((store) => isEchoHarmless(entry, store));
    expect(harmless).toEqual([!serial, !serial, true, true]);
  });

  test.each(['loaded', 'saved'])('as the Secret that holds it, and not as a second copy, when it is %s', (type) => {
    const secret = new Snapshot({ ...thing(), data: { state: gzipSync(textOf(3)).toString('base64') } }, false);
    const entry = after(changed(withState(2)), { ...stored(type, 3), secret });
    expect(entry.remembered.source).toBe(secret);
    expect([2, 3].map((known) => rememberedText(entry, known))).toEqual([textOf(3), undefined]);
  });
});

describe('the handover of a deletion', () => {
  const term = { origin: {} };
  const takeover = { checkpoint: { version: '30' }, isFinal: true, isStateOnObject: true };
  const left = (facts) => ({ type: 'leftInTerm', term, isCaughtUp: false, takeover, ...facts });
  const since = (version) => left({ term: { origin: { since: version } } });

  test.each([
    ['outside a term', ways.deleted, 'unknown', true],
    ['that is recalled', [recalled], 'unknown', true],
    ['before a takeover', [...ways.deleted, { type: 'termBegan', takeover }], 'handled', false],
    ['before a first term', [...ways.deleted, termBegan], 'unhandled', true],
    ['of an orphan', [termBegan], 'unknown', false],
    ['that a lagging watch tells of', [...ways.deleted, left()], 'handled', false],
    ['that a current watch tells of', [...ways.deleted, left({ isCaughtUp: true })], 'unhandled', true],
    ['after a live read', [{ type: 'verified', term }, ...ways.deleted, left()], 'unhandled', true],
    ['after the Lease was taken', [...ways.deleted, since('19')], 'unhandled', true],
    ['before the Lease was taken', [...ways.deleted, since('21')], 'handled', false],
    ['at no known version', [...ways.missing, since('19')], 'handled', false],
    ['of an object that is back', [...ways.missing, left(), changed()], 'unhandled', false],
  ])('%s', (_, news, handover, isPending) => {
    const entry = after(news);
    expect([handoverFor(entry), pendingDeletion(entry)]).toEqual([handover, isPending ? deletion : undefined]);
  });
});
