import { expect, test } from 'vitest';
import { checkpointOf } from '../../runtime/features/past-deletions/checkpoints.js';
import { handoverAtTakeover, handoverOf, keepsEntry } from '../../runtime/plan/handover.js';
import { forNewTerm, withOwnWrite } from '../../runtime/plan/memory.js';
import { blankMemory } from '../../runtime/plan/types.js';

const deletion = (after, by, uid = 'u') => ({ uid, after: `${after}`, by: `${by}` });

test.each([
  [undefined, 'unknown'],
  [{ version: '10' }, 'unhandled'],
  [{ version: '15' }, 'unknown'],
  [{ version: '20' }, 'handled'],
  [{ version: '20', pending: ['other'] }, 'handled'],
  [{ version: '20', pending: ['u'] }, 'unhandled'],
])('after the checkpoint %j, a deletion between 10 and 20 is %s', (checkpoint, expected) => {
  expect(handoverOf(deletion(10, 20), checkpoint)).toBe(expected);
  expect(handoverAtTakeover(deletion(10, 20), { checkpoint, isFinal: true, isStateOnObject: false })).toBe(expected);
  expect(keepsEntry(deletion(10, 20), checkpoint, false)).toBe(expected !== 'handled');
  expect(keepsEntry(deletion(10, 20), checkpoint, true)).toBe(checkpoint !== undefined && expected !== 'handled');
});

test.each([
  [19, true, '10', 'unhandled'],
  [19, false, '10', 'unknown'],
  [10, true, '10', 'unknown'],
  [10, false, '20', 'handled'],
])(
  'after a kill, a deletion between %i and 20 (state on the object: %s, checkpoint %s) is %s',
  (after, isStateOnObject, version, expected) => {
    const takeover = { checkpoint: { version }, isFinal: false, isStateOnObject };
    expect(handoverAtTakeover(deletion(after, 20), takeover)).toBe(expected);
  },
);

test.each([
  [14, 'unknown'],
  [15, 'unhandled'],
])('after a final checkpoint that is unsure until 15, a deletion between %i and 20 is %s', (after, expected) => {
  const takeover = { checkpoint: { version: '10', unsureUntil: '15' }, isFinal: true, isStateOnObject: false };
  expect(handoverAtTakeover(deletion(after, 20), takeover)).toBe(expected);
});

test('a checkpoint names up to 100 pending deletions, and past that stays before the first', () => {
  const pending = Array.from({ length: 101 }, (_, at) => deletion(at === 50 ? 5 : 10 + at, 200, `u${at}`));
  expect(checkpointOf('300', [])).toStrictEqual({ version: '300' });
  expect(checkpointOf('300', pending.slice(1))).toEqual({
    version: '300',
    since: '5',
    pending: pending.slice(1).map(({ uid }) => uid),
  });
  expect(checkpointOf('300', pending)).toEqual({ version: '5' });
});

test("handlers' writes are kept once each and in order, until a new term", () => {
  const memory = [9, 5, 11, 9, 10].reduce(
    (memory, version) => withOwnWrite(memory, { metadata: { resourceVersion: `${version}` } }),
    { ...blankMemory, coveredVersion: '5' },
  );
  expect(memory.ownWrites.map(({ metadata }) => metadata.resourceVersion)).toEqual(['9', '10', '11']);
  expect(forNewTerm(memory).ownWrites).toEqual([]);
  expect(forNewTerm(blankMemory)).toBe(blankMemory);
});
