// What the user of a chart can set: each value's meaning, schema and place in the manifests.
import { isObject, type JsonObject } from '../../runtime/diff/json.js';
import { valueAt } from '../../runtime/diff/path.js';
import { toYaml } from '../crd/yaml-schema.js';

type Path = readonly (string | number)[];

export interface Value {
  /** With dots, as `--set` takes it. */
  readonly name: string;
  readonly help: string;
  readonly schema: JsonObject;
  /** The default, where the manifests have none. */
  readonly initial?: unknown;
  readonly place?: Place;
}

export interface Place {
  /** Of the object that is named as the operator. */
  readonly kind: 'Deployment' | 'ServiceAccount';
  readonly path: Path;
  /** Whether the value goes beside what the manifests have there. If not, that is its default. */
  readonly adds?: true;
}

const POD = ['spec', 'template', 'spec'];
export const CONTAINER = [...POD, 'containers', 0];

const text = { type: 'string' };
const flag = { type: 'boolean' };
const map = { type: 'object' };
const textMap = { type: 'object', additionalProperties: text };
const list = { type: 'array', items: map };
const namedList = { type: 'array', items: { ...map, required: ['name'], properties: { name: text } } };
const duration = { ...text, pattern: '^([0-9]+(ms|s|m|h))*$' };

const at = (...path: Path): Place => ({ kind: 'Deployment', path });
const beside = (...path: Path): Place => ({ ...at(...path), adds: true });

const podField = (name: string, help: string, schema: JsonObject): Value => ({
  name,
  help,
  schema,
  place: at(...POD, name),
});

export const valuesOf = (repository: string, isStandalone: boolean): Value[] => [
  {
    name: 'replicaCount',
    help: isStandalone
      ? 'At most 1, since the operator is standalone.'
      : 'How many Pods to run. All of them answer webhooks. With sharding, which extraArgs: [--sharding] turns on, they also divide the objects.',
    schema: { type: 'integer', minimum: 0, ...(isStandalone && { maximum: 1 }) },
    place: at('spec', 'replicas'),
  },
  {
    name: 'image.repository',
    help: 'The image without its tag, as in a mirror.',
    schema: { ...text, minLength: 1 },
    initial: repository,
  },
  {
    name: 'image.tag',
    help: 'With neither a tag nor a digest, the image is the one that was built with this chart.',
    schema: { type: ['string', 'integer'] },
    initial: '',
  },
  { name: 'image.digest', help: 'As in sha256:0123...', schema: { ...text, pattern: '^(sha256:[0-9a-f]{64})?$' } },
  {
    name: 'image.pullPolicy',
    help: 'When a node pulls the image.',
    schema: { ...text, enum: ['Always', 'IfNotPresent', 'Never'] },
    place: at(...CONTAINER, 'imagePullPolicy'),
  },
  podField('imagePullSecrets', 'As in [{ name: registry-login }].', namedList),
  {
    name: 'resources',
    help: 'Each Pod caches the watched objects, so raise the memory limit for many or large ones.',
    schema: map,
    place: at(...CONTAINER, 'resources'),
  },
  {
    name: 'extraArgs',
    help: 'Flags of the operator, as in [--log-level=debug].',
    schema: { type: 'array', items: text },
    place: beside(...CONTAINER, 'args'),
  },
  {
    name: 'extraEnv',
    help: 'As in [{ name: REGION, value: eu }].',
    schema: { ...namedList, items: { ...namedList.items, properties: { name: text, value: text } } },
    place: beside(...CONTAINER, 'env'),
  },
  {
    name: 'extraEnvFrom',
    help: 'As in [{ secretRef: { name: credentials } }].',
    schema: list,
    place: beside(...CONTAINER, 'envFrom'),
  },
  { name: 'extraVolumes', help: 'Further volumes of the Pods.', schema: namedList, place: beside(...POD, 'volumes') },
  {
    name: 'extraVolumeMounts',
    help: 'Where the container mounts them.',
    schema: namedList,
    place: beside(...CONTAINER, 'volumeMounts'),
  },
  {
    name: 'podLabels',
    help: 'Further labels of the Pods.',
    schema: textMap,
    place: beside('spec', 'template', 'metadata', 'labels'),
  },
  {
    name: 'podAnnotations',
    help: 'Further annotations of the Pods.',
    schema: textMap,
    place: beside('spec', 'template', 'metadata', 'annotations'),
  },
  { name: 'podSecurityContext', help: 'Of the Pods.', schema: map, place: at(...POD, 'securityContext') },
  { name: 'securityContext', help: 'Of the container.', schema: map, place: at(...CONTAINER, 'securityContext') },
  podField('nodeSelector', 'The labels that a node must have.', textMap),
  podField('affinity', 'As in a Pod.', map),
  podField('tolerations', 'As in a Pod.', list),
  podField('topologySpreadConstraints', 'As in a Pod.', list),
  podField('priorityClassName', 'As in a Pod.', text),
  {
    name: 'serviceAccount.annotations',
    help: "Such as those for a cloud's workload identity.",
    schema: textMap,
    place: { kind: 'ServiceAccount', path: ['metadata', 'annotations'], adds: true },
  },
  {
    name: 'crds.enabled',
    help: 'Whether the chart installs and upgrades the CRDs. It never deletes one.',
    schema: flag,
    initial: true,
  },
  {
    name: 'rbac.aggregateClusterRoles',
    help: "Whether the cluster's view, edit and admin roles cover the operator's namespaced kinds.",
    schema: flag,
    initial: true,
  },
  {
    name: 'serviceMonitor.enabled',
    help: 'Makes a ServiceMonitor and a Service for /metrics. It needs the Prometheus operator.',
    schema: flag,
    initial: false,
  },
  { name: 'serviceMonitor.labels', help: 'Those that your Prometheus selects by.', schema: textMap },
  { name: 'serviceMonitor.interval', help: "As in 30s; by default Prometheus's own.", schema: duration },
  { name: 'serviceMonitor.scrapeTimeout', help: "As in 10s; by default Prometheus's own.", schema: duration },
  {
    name: 'prometheusRule.enabled',
    help: 'Makes a PrometheusRule with alerts on what the ServiceMonitor scrapes.',
    schema: flag,
    initial: false,
  },
  { name: 'prometheusRule.labels', help: 'Those that your Prometheus selects by.', schema: textMap },
  {
    name: 'grafanaDashboard.enabled',
    help: "Makes a ConfigMap with a dashboard, for Grafana's sidecar to load.",
    schema: flag,
    initial: false,
  },
  {
    name: 'grafanaDashboard.labels',
    help: 'Those that the sidecar selects by.',
    schema: textMap,
    initial: { grafana_dashboard: '1' },
  },
];

const EMPTY: Readonly<Record<string, unknown>> = { string: '', object: {}, array: [] };

/** The value as the manifests' objects, by kind, settle it. */
export function settled(value: Value, objects: Readonly<Record<Place['kind'], unknown>>): Value {
  const { place, schema } = value;
  const present = place && valueAt(objects[place.kind], place.path);
  const initial = (place?.adds ? undefined : present) ?? value.initial ?? EMPTY[String(schema.type)];
  // A key of the operator's own would be written twice.
  const taken = place?.adds && isObject(present) ? { propertyNames: { not: { enum: Object.keys(present) } } } : {};
  return { ...value, initial, schema: { ...schema, ...taken } };
}

/** Values by the first part of their names. One with no dot is alone in its group. */
function groupsOf(values: readonly Value[]): [string, Value[]][] {
  const groupOf = ({ name }: Value): string => name.replace(/\..*/, '');
  return [...new Set(values.map(groupOf))].map((group) => [group, values.filter((value) => groupOf(value) === group)]);
}

const keyOf = ({ name }: Value): string => name.replace(/.*\./, '');

export function valuesYaml(values: readonly Value[]): string {
  const entry = (value: Value): string => `# ${value.help}\n${toYaml({ [keyOf(value)]: value.initial })}`;
  return groupsOf(values)
    .map(([group, members]) => {
      const entries = members.map(entry).join('');
      return members[0]?.name === group ? entries : `${group}:\n${entries.replace(/^(?=.)/gm, '  ')}`;
    })
    .join('\n');
}

/** It refuses unknown names, so that a misspelt value is not passed over. */
export function valuesSchema(values: readonly Value[]): object {
  const closed = (properties: object) => ({ type: 'object', additionalProperties: false, properties });
  const properties = groupsOf(values).map(([group, members]) => {
    const schemas = Object.fromEntries(
      members.map((value) => [keyOf(value), { description: value.help, ...value.schema }]),
    );
    return [group, members[0]?.name === group ? schemas[group] : closed(schemas)];
  });
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    // A parent chart passes on the first, and by custom switches a dependency with the second.
    ...closed({ global: map, enabled: flag, ...Object.fromEntries(properties) }),
  };
}
