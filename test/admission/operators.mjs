// The handlers of the operators that run as processes, by name.
import { defineKind, index, on } from 'opgen';
import { ConfigMap, Deployment } from 'opgen/k8s';

const sidecars = index(ConfigMap, { labels: { role: 'sidecar' } }, (map) => [[map.metadata.namespace, map.data.image]]);
const inject = on.mutate(Deployment, ({ object, namespace }) => {
  for (const image of sidecars.get(namespace)) object.spec.template.spec.containers.push({ name: 'sidecar', image });
});
const work = ({ log, cause }) => log.info(`at work: ${cause}`);

const sign = on.mutate(ConfigMap, ({ object }) => {
  object.data = { pid: String(process.pid) };
});

const [V1, V2] = ['v1', 'v2'].map((version) =>
  defineKind({ group: 'example.com', version, kind: 'Gadget', plural: 'gadgets', namespaced: true }),
);
const sizes = index(V2, ({ spec }) => [['all', spec.size]]);

export const operators = {
  mesh: {
    sidecars,
    inject,
    created: on.create(Deployment, work),
    tick: on.timer(Deployment, { every: '100ms' }, work),
    daemon: on.daemon(Deployment, work),
  },
  quiet: { sign, check: on.validate(ConfigMap, () => {}) },
  rotating: { sign },
  cold: {
    sizes,
    rename: on.convert(V1, V2, {
      up: ({ spec }) => ({ spec: { size: spec.count } }),
      down: ({ spec }) => ({ spec: { count: spec.size } }),
    }),
    report: on.mutate(ConfigMap, ({ object }) => {
      object.data = { sizes: sizes.get('all').join() };
    }),
  },
};
