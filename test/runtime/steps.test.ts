// How often a long list is saved, and what a crash would repeat.
import { expect, test } from 'vitest';
import { coalesced } from '../../runtime/common/async.js';
import { StepRunner } from '../../runtime/context/steps.js';
import { until } from '../support/until.js';

const range = (length) => Array.from({ length }, (_, item) => item);

function runnerWithStore() {
  const store = { saved: 0, stepsWritten: 0 };
  const save = coalesced(async () => {
    store.saved = Object.keys(runner.done).length;
    store.stepsWritten += store.saved;
  });
  const runner = new StepRunner({ throwIfAborted() {} }, { done: undefined, save }, (_id, _key, fn) => fn());
  return { runner, store };
}

test.each([
  ['plain items', () => 1],
  ['items with a step', (runner) => runner.step('inner', () => 1)],
  ['items with a list', (runner) => runner.each('inner', [1], { key: String }, () => 1)],
])('ten times the %s write at most twelve times the steps', async (_, work) => {
  const written = [];
  for (const count of [1000, 10_000]) {
    const { runner, store } = runnerWithStore();
    await runner.each('list', range(count), { key: String }, () => work(runner));
    expect(store.saved).toBe(count);
    written.push(store.stepsWritten);
  }
  expect(written[1] / written[0]).toBeLessThan(12);
});

test('up to 200 items each is saved before the next, and later at most a twentieth is unsaved', async () => {
  const { runner, store } = runnerWithStore();
  await runner.each('list', range(1000), { key: String, concurrency: 1 }, (done) => {
    expect(done - store.saved).toBeLessThanOrEqual(done <= 200 ? 0 : done / 20);
  });
});

test('a batch is saved although the next item never ends, and a step beside the list is saved at once', async () => {
  const { runner, store } = runnerWithStore();
  await runner.each('list', range(204), { key: String, concurrency: 1 }, async (item) => {
    if (item === 203) await until(() => store.saved === 203);
  });
  const beside = runner.step('beside', () => {}).then(() => store.saved);
  const list = runner.each('more', [1], { key: String }, () => beside);
  expect(await list).toEqual([205]);
});
