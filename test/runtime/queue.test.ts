import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Queue } from '../../runtime/common/queue.js';
import { until } from '../support/until.js';

test('a long backlog that needs no I/O lets the event loop run, so that the Lease is renewed', async (context) => {
  let [done, doneAtFirstPause] = [0, 0];
  // Each key takes ten milliseconds.
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => done * 10);
  context.onTestFinished(() => clock.mockRestore());
  const queue = new Queue(4, async () => void done++);
  setImmediate(() => (doneAtFirstPause = done));
  for (let n = 0; n < 200; n++) queue.add(String(n), 'backlog');
  await until(() => queue.isIdle);
  expect(done).toBe(200);
  expect(doneAtFirstPause).toBeLessThan(20);
});

test.each(['fresh', 'backlog'])('namespaces take turns among %s keys, each in its own order', async (priority) => {
  const order = [];
  const queue = new Queue(1, async (key) => void order.push(key));
  for (const key of ['busy/1', 'busy/2', 'busy/3', 'busy/2', 'busy/4', 'quiet/1', 'global', 'quiet/2'])
    queue.add(key, priority);
  expect(queue.depth).toBe(7);
  await until(() => queue.isIdle);
  expect(order).toEqual(['busy/1', 'quiet/1', 'global', 'busy/2', 'quiet/2', 'busy/3', 'busy/4']);
});

test('a key that an edit takes out of the backlog is served once', async () => {
  const order = [];
  const queue = new Queue(1, async (key) => void order.push(key));
  for (const key of ['a/1', 'b/1', 'a/2']) queue.add(key, 'backlog');
  queue.add('b/1');
  await until(() => queue.isIdle);
  expect(order).toEqual(['b/1', 'a/1', 'a/2']);
});

test("a turn is outside the context of whoever caused it, and a cleared key's wait starts anew", async () => {
  const storage = new AsyncLocalStorage();
  const [contexts, waits] = [[], []];
  const queue = new Queue(
    1,
    async () => void contexts.push(storage.getStore()),
    (waited) => waits.push(waited),
  );
  queue.add('a');
  queue.clear(() => true);
  await setTimeout(20);
  const addedAt = performance.now();
  storage.run('handler', () => queue.add('a'));
  await null;
  expect(contexts).toEqual([undefined]);
  expect(waits[0]).toBeLessThanOrEqual(performance.now() - addedAt);
});
