import { on } from 'opgen';
import { Namespace } from 'opgen/k8s';
import { test } from 'vitest';
import { messages, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();

test('an Event that a namespace refuses because it is being deleted is dropped without a warning', async (context) => {
  const [w, { expect }] = [await newWorld(context), context];
  let runs = 0;
  const gone = on.delete(Widget, ({ recordEvent }) => {
    recordEvent({ reason: 'Cleaned', message: 'all gone' });
    runs++;
  });
  const t = await w.start({ gone });
  await w.make(Widget, 'a', {}).then(() => t.settle());
  await w.api.delete(Namespace, { name: w.namespace });
  // The API server learns of the deletion from a watch of its own.
  await until(() =>
    w.make(Widget, `b${performance.now()}`, {}).then(
      () => false,
      (error) => error.code === 403,
    ),
  );
  await w.api.delete(Widget, { name: 'a', namespace: w.namespace });
  await until(() => runs > 0).then(() => t.settle());
  expect(messages(t, 'warn')).toEqual([]);
});
