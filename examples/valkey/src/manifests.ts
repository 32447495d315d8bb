import { defineKind } from 'opgen';
import type { Container, PodDisruptionBudgetInput, ServiceInput, StatefulSetInput } from 'opgen/k8s';
import type { Valkey } from './generated/index.js';

export const ServiceMonitor = defineKind({ group: 'monitoring.coreos.com', version: 'v1', plural: 'servicemonitors' });

export const LABEL = 'example.com/valkey';
/** The StatefulSet's controller puts this on each Pod. */
export const POD_NAME = 'statefulset.kubernetes.io/pod-name';
export const PORT = 6379;
export const DATA = '/data';
export const CLI = ['valkey-cli', '-e', '-s', '/run/valkey/socket'];

export const labelsOf = ({ metadata }: Valkey) => ({ [LABEL]: metadata.name });

const passwordAs = (name: string, { metadata }: Valkey) => ({
  name,
  valueFrom: { secretKeyRef: { name: metadata.name, key: 'password' } },
});

function serverFor(valkey: Valkey): Container {
  // Kubernetes expands $(NAME) in arguments, and $$ is a plain $.
  const theirs = Object.entries(valkey.spec.config ?? {}).flatMap(([key, value]) =>
    [`--${key}`, value].map((word) => word.replaceAll('$', () => '$$')),
  );
  const ours = [
    `--dir ${DATA} --appendonly yes --repl-diskless-sync-delay 0`,
    `--bind $(POD_IP) --port ${PORT} --replica-announce-ip $(POD_IP) --unixsocket /run/valkey/socket`,
    '--requirepass $(REDISCLI_AUTH) --primaryauth $(REDISCLI_AUTH)',
    // As a replica of itself, a server takes no write and feeds no other until the operator has given it a role.
    `--replicaof $(POD_IP) ${PORT}`,
  ].flatMap((line) => line.split(' '));
  return {
    name: 'valkey',
    image: valkey.spec.image,
    command: ['valkey-server'],
    // With the settings in the template, and not in a ConfigMap, a server that crashes comes back with those that it had.
    args: [...theirs, ...ours],
    env: [
      passwordAs('REDISCLI_AUTH', valkey),
      { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
    ],
    ports: [{ name: 'valkey', containerPort: PORT }],
    readinessProbe: { exec: { command: [...CLI, 'PING'] }, periodSeconds: 2, timeoutSeconds: 2 },
    volumeMounts: [
      { name: 'data', mountPath: DATA },
      { name: 'run', mountPath: '/run/valkey' },
    ],
  };
}

const exporterFor = (valkey: Valkey, image: string): Container => ({
  name: 'exporter',
  image,
  env: [passwordAs('REDIS_PASSWORD', valkey), { name: 'REDIS_ADDR', value: 'unix:///run/valkey/socket' }],
  ports: [{ name: 'metrics', containerPort: 9121 }],
  volumeMounts: [{ name: 'run', mountPath: '/run/valkey' }],
});

export function statefulSetFor(valkey: Valkey, replicas: number): StatefulSetInput {
  const { metadata, spec } = valkey;
  return {
    metadata: { name: metadata.name },
    spec: {
      replicas,
      serviceName: `${metadata.name}-servers`,
      podManagementPolicy: 'Parallel',
      // Kubernetes would restart the Pods by their numbers, whichever is the primary.
      updateStrategy: { type: 'OnDelete' },
      selector: { matchLabels: labelsOf(valkey) },
      template: {
        metadata: { labels: labelsOf(valkey) },
        spec: {
          securityContext: { runAsUser: 999, fsGroup: 999 },
          containers: [serverFor(valkey), ...(spec.exporterImage ? [exporterFor(valkey, spec.exporterImage)] : [])],
          volumes: [{ name: 'run', emptyDir: {} }],
        },
      },
      volumeClaimTemplates: [
        {
          metadata: { name: 'data' },
          spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: spec.storage } } },
        },
      ],
    },
  };
}

export const primaryServiceFor = (valkey: Valkey, pod: string): ServiceInput => ({
  metadata: { name: valkey.metadata.name },
  spec: { selector: { ...labelsOf(valkey), [POD_NAME]: pod }, ports: [{ name: 'valkey', port: PORT }] },
});

export const serversServiceFor = (valkey: Valkey): ServiceInput => ({
  metadata: { name: `${valkey.metadata.name}-servers`, labels: labelsOf(valkey) },
  spec: {
    clusterIP: 'None',
    selector: labelsOf(valkey),
    ports: [
      { name: 'valkey', port: PORT },
      { name: 'metrics', port: 9121 },
    ],
  },
});

export const budgetFor = (valkey: Valkey): PodDisruptionBudgetInput => ({
  metadata: { name: valkey.metadata.name },
  spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow', selector: { matchLabels: labelsOf(valkey) } },
});

export const monitorFor = (valkey: Valkey) => ({
  metadata: { name: valkey.metadata.name },
  spec: { selector: { matchLabels: labelsOf(valkey) }, endpoints: [{ port: 'metrics' }] },
});
