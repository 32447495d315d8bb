// What runs and what is written, in order, for an object that is in use, and for a change handler that is woken.
import { describe, expect, test } from 'vitest';
import { on, references } from '../../runtime/index.js';
import { labelled, settled, size } from './scenarios.js';
import { nothing, Thing, World } from './world.js';

const sync = on.reconcile(Thing, nothing);
const ready = on.reconcile(Thing, { condition: 'Ready' }, nothing);
const made = on.create(Thing, nothing);
const removed = on.delete(Thing, nothing);
const watching = on.delete(Thing, { watches: [references(Thing, () => 'other')] }, nothing);
const usedBy = (holder) => ({ usage: { message: `used by ${holder}` } });
const unused = { usage: undefined };
const waits = { waiting: 'for it', requeueIn: 60_000 };

describe('an object in use', () => {
  test('has the finalizer for that long, and until the server has confirmed the end', async () => {
    const world = await settled({ handlers: { sync } });
    for (let round = 0; round < 6; round++) {
      expect(await world.revisit(usedBy('a'))).toBe('add finalizer');
      expect(await world.revisit({ usage: 'unknown' })).toBe('');
      expect(await world.revisit(unused)).toBe('remove finalizer');
    }
  });

  test('says who holds it while it is being deleted, and only then runs its delete handler', async () => {
    const world = await settled({ handlers: { ready, removed } });
    expect(await world.revisit(usedBy('a'))).toBe('');
    expect(await world.delete()).toBe('show: used by a');
    expect(await world.revisit(usedBy('b'))).toBe('show: used by b');
    expect(await world.revisit({ usage: 'unknown' })).toBe('show: It is being deleted');
    expect(await world.revisit(unused)).toMatch(/^show: It is being deleted, run removed .*remove finalizer/);
  });

  test('is not cleaned up for ceasing to match', async () => {
    const gold = on.delete(Thing, { labels: { tier: 'gold' }, unmatched: true }, nothing);
    const world = await settled({ handlers: { gold }, object: labelled({ tier: 'gold' }) });
    await world.revisit(usedBy('a'));
    expect(await world.edit(labelled(null))).toBe('');
    expect(await world.revisit(unused)).toMatch(/^run gold/);
  });

  test('is cleaned up all the same once someone has forced it to go', async () => {
    const world = await settled({ handlers: { removed } });
    await world.revisit(usedBy('a'));
    await world.delete();
    expect(await world.edit({ metadata: { finalizers: null } })).toMatch(/run removed/);
  });
});

test('nothing runs for an object that is held back, and no turn is asked for', async () => {
  const world = await settled({ handlers: { sync, removed } });
  world.isHeldBack = true;
  expect([await world.edit(size(1)), world.active.wakeAt]).toEqual(['', Infinity]);
  expect(await world.revisit({ isHeldBack: false })).toMatch(/^run sync 1/);
  world.isHeldBack = true;
  expect(await world.delete()).toMatch(/^run removed/);
});

test("a deletion's conditions are left alone while its handler waits", async () => {
  const world = await settled({ handlers: { ready, removed }, scripts: { removed: [waits] } });
  expect((await world.delete()).match(/show|run/g)).toEqual(['show', 'run']);
  expect(await world.revisit({})).toBe('');
});

describe('a wake', () => {
  const runsAfterWake = async (world, id) => {
    world.active.wake(id);
    return (await world.settle()).match(/run \w+/g) ?? [];
  };

  test('ends the wait of a change handler once, and runs none that is not due', async () => {
    const world = new World({ handlers: { made, watching }, scripts: { made: [waits, waits, {}] } });
    await world.settle();
    expect(await runsAfterWake(world, 'watching')).toEqual([]);
    for (const expected of [['run made'], ['run made'], []])
      expect(await runsAfterWake(world, 'made')).toEqual(expected);
    expect(world.active.wakeAt).toBe(Infinity);
  });

  test('gives a failed one another try, ever more slowly', async () => {
    const world = await settled({ handlers: { watching }, scripts: { watching: [{ failIn: Infinity }] } });
    await world.delete();
    const counts = [];
    for (let wakes = 0; wakes < 4; wakes++) counts.push((await runsAfterWake(world, 'watching')).length);
    expect(counts).toEqual([1, 1, 1, 0]);
    expect(await world.settle(1000)).toMatch(/^run watching 0>0 after 4/);
  });

  test.each([
    ['waits, with watches', watching, waits, true],
    ['waits, with none', removed, waits, false],
    ['has given up', watching, { failIn: Infinity }, false],
  ])('is assumed in a new term for a handler that %s', async (_, drop, script, runs) => {
    const world = await settled({ handlers: { drop }, scripts: { drop: [script] } });
    await world.delete();
    expect((await world.restart()).includes('run drop')).toBe(runs);
  });
});

describe('a cleanup that has begun', () => {
  const filter = { field: 'spec.size', value: 0 };
  const drop = on.delete(Thing, filter, nothing);

  test.each([
    ['waits', waits],
    ['has failed', { failIn: 1000 }],
    ['has given up', { failIn: Infinity }],
  ])('and %s ends when someone edits the object out of its filter', async (_, script) => {
    const world = await settled({ handlers: { drop }, scripts: { drop: [script] } });
    await world.delete();
    expect(await world.edit(size(1))).not.toMatch(/run/);
    expect(world.stored.isGone).toBe(true);
  });

  test('ends too if that edit came while no replica ran', async () => {
    const world = await settled({ handlers: { drop }, scripts: { drop: [waits] } });
    await world.delete();
    expect(await world.restart(undefined, () => world.stored.patch(size(1)))).not.toMatch(/run/);
    expect(world.stored.isGone).toBe(true);
  });

  test.each([
    ['it asks for unmatched objects', { ...filter, unmatched: true }, {}, size(1)],
    ['it has left the filter by its own patch', filter, { patch: size(1) }, labelled({ a: 'b' })],
    ['only the status has left the filter', { field: 'status.ip' }, {}, { status: { ip: null } }],
  ])('goes on if %s', async (_, options, script, edit) => {
    const handlers = { drop: on.delete(Thing, options, nothing) };
    const world = await settled({ handlers, scripts: { drop: [{ ...script, ...waits }] } });
    await world.edit({ status: { ip: '10.0.0.1' } });
    await world.delete();
    expect(await world.edit(edit)).toMatch(/run drop/);
  });
});
