import { AdmissionError, on, PRESENT } from 'opgen';
import { ConfigMap, Pod, Secret } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { crdOf, deploymentOf, kindOf, namespaceOf, startWebhooks, useCluster } from './support.js';

const Widget = kindOf('Widget');
const Gizmo = { ...kindOf('Gizmo'), statusSubresource: true };
const cluster = useCluster(
  crdOf('Widget'),
  crdOf('Gizmo', ['v1'], { status: {} }),
  ...['team-a', 'team-b', 'other'].map(namespaceOf),
);
const serve = (name, handlers, config = {}) => startWebhooks(cluster, { name, handlers: [handlers], ...config });
const deny = () => {
  throw new AdmissionError('no');
};
const unreachable = /failed calling webhook/;

describe('with no replica left, the API server', () => {
  const createIn = (namespace, kind = ConfigMap, rest = {}) =>
    cluster.api.create(kind, { ...rest, metadata: { generateName: 'x-', namespace, ...rest.metadata } });

  test("lets the operator's pods and state, and the system's, be written", async () => {
    const handlers = [Pod, Secret, Widget].map((kind) => on.validate(kind, { id: 'all' }, deny));
    await (await serve('spared', handlers)).close();
    const { spec } = deploymentOf('x').spec.template;
    for (const namespace of ['spared-system', 'kube-system']) await createIn(namespace, Pod, { spec });
    await createIn('spared-system', Secret);
    await createIn('other', Secret, { type: 'opgen.dev/state' });
    await expect(createIn('other', Pod, { spec })).rejects.toThrow(unreachable);
    await expect(createIn('other', Secret)).rejects.toThrow(unreachable);
    await expect(createIn('spared-system', Widget)).rejects.toThrow(unreachable);
  });

  test.each([[['team-a']], [['team-?', '!*-b']], [['!other', '!team-b']]])('holds up only %j', async (namespaces) => {
    const check = on.validate(ConfigMap, { labels: { checked: PRESENT } }, deny);
    await (await serve('scoped', { check }, { namespaces })).close();
    const labelled = { metadata: { labels: { checked: '' } } };
    await expect(createIn('team-a', ConfigMap, labelled)).rejects.toThrow(unreachable);
    await createIn('team-a');
    for (const namespace of ['team-b', 'other']) await createIn(namespace, ConfigMap, labelled);
  });

  test.each([['text'], [null], [[1]]])('can tell bookkeeping on an object whose status is %j', async (status) => {
    const { metadata } = await createIn('default', Widget, { status });
    await (await serve('odd', { check: on.validate(Widget, deny) })).close();
    await expect(cluster.api.patch(Widget, metadata, {})).rejects.toThrow(unreachable);
    await cluster.api.patch(Widget, metadata, { metadata: { finalizers: ['odd.opgen.dev/finalizer'] } });
  });

  test('lets bookkeeping and deletion through, and nothing along with them', async () => {
    const finalizer = 'books.opgen.dev/finalizer';
    const annotations = { 'books.opgen.dev/opgen-state': '{}' };
    const ref = { name: 'books' };
    for (const kind of [Widget, Gizmo])
      await cluster.api.create(kind, { metadata: { ...ref, finalizers: ['a.io/a', 'b.io/b'] }, spec: { size: 1 } });
    const handlers = {
      check: on.validate(Widget, deny),
      edit: on.mutate(Widget, deny),
      status: on.validate(Gizmo, { subresource: 'status' }, deny),
    };
    const operator = await serve('books', handlers, { permissions: [{ kind: Widget, verbs: ['patch'] }] });
    await operator.close();
    const patch = (change, kind = Widget) => cluster.api.patch(kind, ref, change);
    const reviewed = (change, kind = Widget) =>
      expect(patch(change, kind), JSON.stringify(change)).rejects.toThrow(unreachable);

    const finalizers = ['a.io/a', 'b.io/b', finalizer];
    await reviewed({});
    await reviewed({ metadata: { finalizers }, spec: { size: 2 } });
    await reviewed({ metadata: { finalizers }, spec: null });
    await reviewed({ metadata: { finalizers }, extra: 1 });
    await reviewed({ metadata: { finalizers }, status: 'text' });
    await reviewed({ metadata: { finalizers, labels: { a: 'b' } } });
    await reviewed({
      metadata: { finalizers, ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'p', uid: 'u' }] },
    });
    await reviewed({ metadata: { annotations: { ...annotations, a: 'b' } } });
    await reviewed({ metadata: { finalizers: [finalizer] } });
    await reviewed({ status: { opgen: { books: '1' }, url: 'x' } }, Gizmo);
    await expect(operator.api.patch(Widget, ref, { spec: { size: 2 } })).rejects.toThrow(unreachable);
    await patch({ metadata: { finalizers } });
    await patch({ metadata: { annotations } });
    await patch({ metadata: { annotations: { 'books.opgen.dev/opgen-retry': 'now' } } });
    await patch({ status: { opgen: { books: '1' } } }, Gizmo);

    await cluster.api.delete(Widget, ref);
    await reviewed({ metadata: { finalizers: [finalizer] }, spec: { size: 2 } });
    await operator.api.patch(Widget, ref, { status: { phase: 'Deleting' } });
    await patch({ metadata: { finalizers: [finalizer] } });
    await patch({ metadata: { finalizers: null, annotations: null } });
    expect(await cluster.api.get(Widget, ref)).toBeUndefined();
  });
});
