// A namespace that is being deleted refuses all that is new with a 403, which is no fault of the operator's.
import { on } from 'opgen';
import { ConfigMap, Namespace } from 'opgen/k8s';
import { expect, test } from 'vitest';
import { messages, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();

async function deleteNamespace(w) {
  await w.api.delete(Namespace, { name: w.namespace });
  // The API server learns of the deletion from a watch of its own.
  await until(() =>
    w.make(ConfigMap, `probe${performance.now()}`).then(
      () => false,
      (error) => error.code === 403,
    ),
  );
}

test('an Event is dropped without a warning', async (context) => {
  const w = await newWorld(context);
  let runs = 0;
  const gone = on.delete(Widget, ({ recordEvent }) => {
    recordEvent({ reason: 'Cleaned', message: 'all gone' });
    runs++;
  });
  const t = await w.start({ gone });
  await w.make(Widget, 'a').then(() => t.settle());
  await deleteNamespace(w);
  await w.remove(Widget, 'a');
  await until(() => runs > 0).then(() => t.settle());
  expect(messages(t, 'warn')).toEqual([]);
});

test('a child that cannot be made again costs a warning, and leaves the operator healthy', async (context) => {
  const w = await newWorld(context);
  const sync = on.reconcile(Widget, { owns: [ConfigMap] }, async ({ children }) => {
    await children.apply(ConfigMap, { metadata: { name: 'child' } });
  });
  const t = await w.start({ sync }, { healthPort: 0 });
  await w.make(Widget, 'a').then(() => t.settle());
  await deleteNamespace(w);
  await w.remove(ConfigMap, 'child');
  const failure = await until(() => t.logs.find(({ msg }) => /^Attempt 1 failed .*being terminated/.test(msg)));
  const health = await fetch(`http://127.0.0.1:${t.operator.ports.health}/healthz`);
  expect([failure.level, health.status]).toEqual(['warn', 200]);
});
