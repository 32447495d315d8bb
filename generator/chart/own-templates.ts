// The templates that have no counterpart in deploy/.
import { settingTable } from '../../runtime/common/settings.js';
import { toYaml } from '../crd/yaml-schema.js';
import { labelsOf } from '../deploy/workload.js';
import type { Reference } from '../image/reference.js';
import { alertRules } from './alerts.js';
import { dashboard } from './dashboard.js';
import { dashboardName, metricsServiceName } from './marks.js';
import { onlyIf, RELEASE_NAMESPACE, Slots, templateOf } from './template.js';

/** The roles, probes, Service and webhooks are made for these as the code has them. */
const FIXED_SETTINGS = ['name', 'prefix', 'homeNamespace', 'standalone', 'healthPort', 'webhookPort'] as const;

/** `image` gives the reference to run. A tag that the user sets is never outranked by the digest of the build. */
export const helpers = (name: string, { tag, digest }: Reference): string => `{{- define "${name}.image" -}}
{{- $tag := .Values.image.tag -}}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end -}}
{{- .Values.image.repository -}}
{{- with $tag }}:{{ . }}{{ end -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- if not (or $tag .Values.image.digest) }}${digest ? `@${digest}` : `:${tag}`}{{ end -}}
{{- end }}
`;

export const checks =
  (): string => `{{- range $flag := list ${FIXED_SETTINGS.map((name) => `"${settingTable[name].flag}"`).join(' ')} }}
  {{- $why := "The chart's other objects depend on it: set it in defineOperator, and build again. The home namespace is the release's." }}
  {{- range $.Values.extraArgs }}
    {{- if regexMatch (printf "^--%s(=|$)" $flag) . }}
      {{- fail (printf "extraArgs cannot set --%s. %s" $flag $why) }}
    {{- end }}
  {{- end }}
  {{- range $.Values.extraEnv }}
    {{- if eq .name (printf "OPGEN_%s" (upper $flag | replace "-" "_")) }}
      {{- fail (printf "extraEnv cannot set %s. %s" .name $why) }}
    {{- end }}
  {{- end }}
{{- end }}
`;

export function serviceMonitor(name: string, healthPort: unknown): string {
  const slots = new Slots();
  const labels = { ...labelsOf(name), 'app.kubernetes.io/component': 'metrics' };
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: metricsServiceName(name), namespace: RELEASE_NAMESPACE, labels },
    spec: {
      clusterIP: 'None',
      selector: labelsOf(name),
      ports: [{ name: 'metrics', port: healthPort, targetPort: 'health' }],
    },
  };
  const endpoint = {
    port: 'metrics',
    path: '/metrics',
    interval: slots.field('serviceMonitor.interval'),
    scrapeTimeout: slots.field('serviceMonitor.scrapeTimeout'),
  };
  const monitor = {
    apiVersion: 'monitoring.coreos.com/v1',
    kind: 'ServiceMonitor',
    metadata: {
      name,
      namespace: RELEASE_NAMESPACE,
      labels: { ...labelsOf(name), more: slots.more('serviceMonitor.labels') },
    },
    spec: { selector: { matchLabels: labels }, endpoints: [endpoint] },
  };
  return onlyIf('serviceMonitor.enabled', slots.fill(templateOf([service, monitor].map(toYaml).join('---\n'))));
}

/** An object that the values under `group` switch on and add labels to. */
function optional(
  group: string,
  apiVersion: string,
  kind: string,
  operator: string,
  name: string,
  content: object,
): string {
  const slots = new Slots();
  const labels = { ...labelsOf(operator), more: slots.more(`${group}.labels`) };
  const object = { apiVersion, kind, metadata: { name, namespace: RELEASE_NAMESPACE, labels }, ...content };
  return onlyIf(`${group}.enabled`, slots.fill(templateOf(toYaml(object))));
}

export const prometheusRule = (name: string): string =>
  optional('prometheusRule', 'monitoring.coreos.com/v1', 'PrometheusRule', name, name, {
    spec: alertRules(name, RELEASE_NAMESPACE),
  });

/** Grafana's sidecar writes the dashboards of all namespaces to one folder, so the file's name has this one. */
export const grafanaDashboard = (name: string): string =>
  optional('grafanaDashboard', 'v1', 'ConfigMap', name, dashboardName(name), {
    data: {
      [`${name}.${RELEASE_NAMESPACE}.json`]: `${JSON.stringify(dashboard(name, RELEASE_NAMESPACE), undefined, 1)}\n`,
    },
  });

export const notes = (
  name: string,
  prefix: unknown,
): string => `${name} is installed in the namespace {{ .Release.Namespace }}.

To remove it, first run this, which takes its finalizers off your objects:

  opgen uninstall --name ${name} --home-namespace {{ .Release.Namespace }}${prefix ? ` --prefix ${prefix}` : ''}

"helm uninstall" keeps the CRDs and their objects.
`;
