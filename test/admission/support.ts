import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineKind } from 'opgen';
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from 'opgen/k8s';
import { startControlPlane } from 'opgen/testing';
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest';
import { resolveSettings } from '../../runtime/common/settings.js';
import { untraced } from '../../runtime/common/trace.js';
import { connect } from '../../runtime/connect.js';
import {
  convertedCrds,
  servicePermissions,
  urlPermissions,
  webhookConfigurations,
} from '../../runtime/features/admission/manifests.js';
import { serveAdmission } from '../../runtime/features/admission/serve.js';
import { define } from '../../runtime/handlers/definition.js';
import { createApi } from '../../runtime/kube/api.js';
import { createLogger } from '../../runtime/telemetry/log.js';
import { noMetrics } from '../../runtime/telemetry/metrics.js';
import { Reports } from '../../runtime/telemetry/reports.js';
import { writeKubeconfig } from '../../runtime/testing/kubeconfig.js';
import { applyManifests } from '../../runtime/tooling/manifests.js';
import { isWrite, readAudit } from '../support/audit.js';
import { listenAsBalancer } from '../support/balancer.js';

export const kindOf = (kind: string, version = 'v1') =>
  defineKind({
    group: 'example.com',
    version,
    kind,
    plural: `${kind.toLowerCase()}s`,
    namespaced: true,
    statusSubresource: false,
    own: true,
  });

/** A CRD that keeps any field. Its first version is the stored one. */
export const crdOf = (kind: string, versions = ['v1'], subresources = {}) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.example.com` },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: versions.map((name, position) => ({
      name,
      served: true,
      storage: position === 0,
      subresources,
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    })),
  },
});

export const namespaceOf = (name: string) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const deploymentOf = (name: string, metadata = {}) => ({
  metadata: { name, ...metadata },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: 'app' }] } },
  },
});

/** One control plane for a test file, with an administrator's `api` in the namespace default. */
export function useCluster(...manifests: object[]) {
  const cluster = {} as Awaited<ReturnType<typeof start>>;
  const start = async () => {
    const plane = await startControlPlane({ audit: true });
    const client = await connect({ kubeconfig: plane.kubeconfig });
    const apply = (...objects: object[]) => applyManifests(client, objects);
    await apply(...manifests);
    return { plane, client, apply, api: createApi(client, { fieldManager: 'test', namespace: 'default' }) };
  };
  beforeAll(async () => void Object.assign(cluster, await start()));
  afterAll(async () => {
    cluster.client?.close();
    await cluster.plane?.stop();
  });
  return cluster;
}

/** A kubeconfig for a ServiceAccount in the home namespace that has these permissions and no more. */
export async function accountWith({ plane, client, apply }, home: string, name: string, permissions) {
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name, namespace: home } };
  const grant = (role: string, some) => [
    {
      ...rbac,
      kind: role,
      rules: some.map(({ kind, verbs, names }) => ({
        apiGroups: [kind.group],
        resources: [kind.plural],
        resourceNames: names,
        verbs,
      })),
    },
    {
      ...rbac,
      kind: `${role}Binding`,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: role, name },
      subjects: [{ kind: 'ServiceAccount', name, namespace: home }],
    },
  ];
  const { true: local = [], false: everywhere = [] } = Object.fromEntries(
    [true, false].map((isLocal) => [isLocal, permissions.filter(({ namespaces }) => Boolean(namespaces) === isLocal)]),
  );
  const account = { ...rbac, apiVersion: 'v1', kind: 'ServiceAccount' };
  await apply(namespaceOf(home), account, ...grant('Role', local), ...grant('ClusterRole', everywhere));
  const path = `/api/v1/namespaces/${home}/serviceaccounts/${name}/token`;
  const { status } = await client.request({ method: 'POST', path, body: { spec: {} } });
  const { cluster } = JSON.parse(readFileSync(plane.kubeconfig, 'utf8')).clusters[0];
  const kubeconfig = join(dirname(plane.kubeconfig), `kubeconfig-${name}`);
  const ca = Buffer.from(cluster['certificate-authority-data'], 'base64').toString();
  await writeKubeconfig(kubeconfig, { server: plane.url, ca, token: status.token });
  return kubeconfig;
}

/** Webhooks outlast their operator, and would reach into the next test. */
export const removeConfigurations = (cluster, name: string) =>
  Promise.all(
    [MutatingWebhookConfiguration, ValidatingWebhookConfiguration].map(async (kind) => {
      await cluster.api.delete(kind, { name });
      await admissionCaughtUp(cluster, kind);
    }),
  );

/** Admission follows the configurations by a watch, so once a new one is in force, every earlier change is. */
async function admissionCaughtUp(cluster, kind) {
  const name = `marker-${randomUUID()}.example.com`;
  const labels = { marker: name };
  const webhook = {
    name,
    clientConfig: { service: { name: 'missing', namespace: 'default' } },
    rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['podtemplates'] }],
    objectSelector: { matchLabels: labels },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
  await cluster.api.create(kind, { metadata: { name }, webhooks: [webhook] });
  const probe = { metadata: { name, labels }, template: deploymentOf('probe').spec.template };
  const refusal = () => tryCreate(cluster, '/api/v1/namespaces/default/podtemplates', probe).then(() => '', String);
  await vi.waitUntil(async () => (await refusal()).includes(`failed calling webhook "${name}"`), 60_000);
  await cluster.api.delete(kind, { name });
}

/** The admission part of one replica, in this process, with the least permissions. It ends with the test. */
export async function startWebhooks(cluster, config, { indexed = Promise.resolve(), active = true, wait = true } = {}) {
  const definition = define({ webhookUrl: 'https://127.0.0.1:0', ...config });
  const settings = resolveSettings(definition.settings);
  const [mode, permissions] = settings.webhookUrl
    ? ['url', urlPermissions(settings, convertedCrds(definition))]
    : ['service', servicePermissions(definition, settings)];
  const granted = [...permissions, ...definition.permissions];
  const kubeconfig = await accountWith(cluster, settings.homeNamespace, `${settings.name}-${mode}`, granted);
  const client = await connect({ kubeconfig, userAgent: `opgen/${settings.name}` });
  const logs = [];
  const log = createLogger(settings, (record) => logs.push(record));
  const state = { active };
  const reports = new Reports(log);
  const shared = { definition, settings, client, log, reports, indexed, metrics: noMetrics, watchTimeout: 60_000 };
  const webhooks = await serveAdmission({
    ...shared,
    signal: new AbortController().signal,
    trace: untraced,
    within: (call) => call(),
    readsFor: () => undefined,
    isLeader: () => state.active,
  });
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= webhooks.close());
  onTestFinished(async () => {
    await close();
    client.close();
    await removeConfigurations(cluster, settings.prefix);
  });
  if (wait) await webhooks.ready;
  const api = createApi(client, { fieldManager: settings.prefix, namespace: 'default' });
  return { ...webhooks, close, logs, reports, state, api, settings, definition };
}

/** Ships the configurations as deploy/ does, with the Service leading to a port on this machine. */
export async function installBehindService({ apply }, config, port: number) {
  const definition = define(config);
  const settings = resolveSettings(definition.settings);
  const configurations = JSON.parse(
    JSON.stringify(webhookConfigurations(definition, settings)).replaceAll('"port":443', `"port":${port}`),
  );
  const { name, namespace } = configurations[0].webhooks[0].clientConfig.service;
  const spec = { type: 'ExternalName', externalName: 'localhost' };
  const service = { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace }, spec };
  await apply(namespaceOf(namespace), service, ...configurations);
  return configurations;
}

/** Stands in for a Service's endpoints: each new connection goes to the next of `ports`. */
export async function startBalancer() {
  const ports: number[] = [];
  const { port, close } = await listenAsBalancer(() => ports);
  onTestFinished(close);
  return { port, ports };
}

/** How the API server calls the first webhook of a configuration. */
export async function endpointOf({ api }, kind, name: string) {
  const { url, service, caBundle } = (await api.get(kind, { name })).webhooks[0].clientConfig;
  const ca = Buffer.from(caBundle, 'base64').toString();
  return url
    ? { ca, path: new URL(url).pathname }
    : { ca, path: service.path, servername: `${service.name}.${service.namespace}.svc` };
}

export const reviewOf = (object: object, request = {}) =>
  JSON.stringify({
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { uid: 'u', operation: 'CREATE', namespace: 'default', object, ...request },
  });

/** One request on a new connection, which checks the certificate afresh. */
export function post(port: number, options, body: string | Buffer): Promise<{ code: number; text: string }> {
  const headers = { 'content-type': 'application/json', ...options.headers };
  return new Promise((resolve, reject) => {
    request({ host: '127.0.0.1', port, method: 'POST', agent: false, ...options, headers }, async (response) => {
      let text = '';
      for await (const chunk of response) text += chunk;
      resolve({ code: response.statusCode, text });
    })
      .on('error', reject)
      .end(body);
  });
}

/** Repeats `send` until `stop`, which gives the number of calls and their errors. */
export function stream(send: () => Promise<unknown>) {
  const result = { calls: 0, errors: [] as string[] };
  let stopped = false;
  const running = (async () => {
    for (; !stopped; await sleep(20), result.calls++) await send().catch((error) => result.errors.push(error.message));
  })();
  const stop = () => {
    stopped = true;
    return running.then(() => result);
  };
  onTestFinished(async () => void (await stop()));
  return { result, stop };
}

/** A dry run, so that it can be repeated. It gives the object as the webhooks left it. */
export const tryCreate = ({ client }, collection: string, body: object) =>
  client.request({ method: 'POST', path: collection, query: { dryRun: 'All' }, body });

export const configMaps = '/api/v1/namespaces/default/configmaps';

/** The requests by which an operator tried to change its webhook configurations. */
export const configurationWrites = async ({ plane }, operator: string) =>
  (await readAudit(plane, operator)).filter(
    (entry) => isWrite(entry) && entry.resource?.endsWith('webhookconfigurations'),
  );
