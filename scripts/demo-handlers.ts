import { on } from 'opgen';
import { ConfigMap } from 'opgen/k8s';
import { Widget } from '../generated/example.com/v1/widget.js';

export const provision = on.create(Widget, ({ object, log, patch }) => {
  log.info('Giving the new widget an address');
  patch({ status: { url: `https://${object.metadata.name}.example.com` } });
});

export const resize = on.update(Widget, { field: 'spec.size' }, ({ field, log }) => {
  log.info(`Resizing from ${field.from} to ${field.to}`);
});

export const sync = on.reconcile(Widget, { owns: [ConfigMap] }, async ({ object, children, patch, setCondition }) => {
  const { size } = object.spec;
  await children.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { size: String(size) } });
  patch({ status: { size } });
  setCondition({ type: 'Ready', status: true, reason: 'Configured' });
});

export const cleanUp = on.delete(Widget, ({ object, log }) => {
  log.info(`Releasing ${object.status?.url}`);
});
