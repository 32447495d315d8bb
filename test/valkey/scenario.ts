// The life of a database under examples/valkey. Each step goes on from the one before.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readiness } from 'opgen';
import * as k8s from 'opgen/k8s';
import { expect } from 'vitest';
import { monitorCrd } from '../../examples/valkey/test/monitor-crd.js';
import { copyExample } from '../examples/example.js';
import { type Cluster, isReady, untilEqual } from '../releases/operator.js';
import type { Release } from '../releases/projects.js';
import { kubectl } from '../support/kubectl.js';
import { backUp, restore } from '../support/restore.js';
import { Database, db, NAMESPACE, type Reach, ServiceMonitor, Valkey, ValkeyBackup } from './database.js';

export const HOME = 'valkey-system';
export const SERVER_IMAGE = 'localhost/valkey:1';
export const PROGRAMS = ['valkey-server', 'valkey-cli', 'valkey-check-rdb'];

export interface Place {
  readonly cluster: Cluster;
  /** Fills the project's dist/. */
  build(release: Release): Promise<unknown>;
  readonly reach: Reach;
  addVolumes(count: number): Promise<void>;
}

const CLI = ['valkey-cli', '-e', '-s', '/run/valkey/socket'];
const BACKED_UP = [
  ...[k8s.PersistentVolumeClaim, k8s.Secret, k8s.Service, k8s.StatefulSet, k8s.PodDisruptionBudget],
  ...[Valkey, ValkeyBackup],
];

export async function runScenario({ cluster, build, reach, addVolumes }: Place): Promise<void> {
  const database = new Database(cluster.client, reach);
  const { api } = database;
  const { root } = copyExample('valkey');
  const operatorPods = () => api.list(k8s.Pod, { namespace: HOME });
  const logs = async () => Promise.all((await operatorPods()).map(({ metadata }) => cluster.logs(metadata.name)));
  const waitFor = (what: string) =>
    kubectl(cluster, ['wait', '-n', NAMESPACE, '--for=condition=Ready', '--timeout=2m', what]);
  const said = async () => readiness(await api.get(Valkey, db)).message;

  async function release(name: string) {
    const image = `localhost/valkey-operator:${name}`;
    await build({ name, image, root });
    const dist = await cluster.load({ name, image, root });
    for (const file of ['setup.yaml', 'operator.yaml'])
      await kubectl(cluster, ['apply', '--server-side', '-f', join(dist, file)]);
    const stateOf = (pod) => [pod.spec.containers[0].image, isReady(pod)];
    await untilEqual(async () => (await operatorPods()).map(stateOf), Array(2).fill([image, true]));
  }

  function rewrite(path: string, from: string, to: string) {
    const text = readFileSync(join(root, path), 'utf8');
    expect(text).toContain(from);
    writeFileSync(join(root, path), text.replace(from, to));
  }

  async function expectFailover(from: string) {
    await untilEqual(database.primary, expect.not.stringMatching(from));
    await untilEqual(() => database.send('WAIT 2 100'), ['2']);
    await database.untilReady();
    await database.write(10, 2);
  }

  const steps = {
    async 'three servers come up, and take writes'() {
      await addVolumes(3);
      await release('1');
      await api.create(k8s.Namespace, { metadata: { name: NAMESPACE } });
      await api.create(Valkey, { metadata: db, spec: { image: SERVER_IMAGE, config: { maxmemory: '10mb' } } });
      await waitFor('valkey/db');
      expect(await database.primary()).toBe('db-0');
      await database.write(200, 2);
    },

    async 'a replica takes over from a primary that is killed'() {
      await kubectl(cluster, ['delete', '-n', NAMESPACE, 'pod/db-0', '--force', '--grace-period=0', '--wait=false']);
      await expectFailover('db-0');
    },

    async 'a setting that no server starts with gets no further than one replica'() {
      const [before, primary] = [await database.lives(), await database.primary()];
      await database.edit({ config: { maxmemory: 'plenty' } });
      const restarts = async () =>
        (await database.pods()).map(({ status }) => status.containerStatuses?.[0].restartCount);
      await untilEqual(async () => (await restarts()).some((count) => count >= 2), true);
      await untilEqual(said, expect.stringContaining('2 of 3 servers'));
      const after = await database.lives();
      expect(Object.keys(before).filter((name) => before[name] !== after[name])).toEqual([
        expect.not.stringMatching(primary),
      ]);
      await database.write(10, 1);
    },

    async 'a new setting reaches the replicas first, while clients write'() {
      const [before, primary] = [await database.pods(), await database.primary()];
      const replaced = new Set<string>();
      await database.underWrites(async () => {
        await database.edit({ config: { maxmemory: '20mb' } });
        await untilEqual(async () => {
          const uids = (await database.pods()).flatMap(({ metadata }) =>
            metadata.deletionTimestamp ? [] : metadata.uid,
          );
          for (const { metadata } of before) if (!uids.includes(metadata.uid)) replaced.add(metadata.name);
          return replaced.size;
        }, 3);
        await waitFor('valkey/db');
      });
      expect([...replaced].at(-1)).toBe(primary);
      for (const name of replaced)
        expect(await database.inPod(name, ...CLI, 'CONFIG', 'GET', 'maxmemory')).toBe(`maxmemory\n${20 * 2 ** 20}`);
    },

    async 'a replica takes over from a primary that crashes in its Pod'() {
      const primary = await database.primary();
      await database.write(10, 2);
      await database.send('SHUTDOWN NOSAVE NOW').catch(() => {});
      await expectFailover(primary);
    },

    async 'an immutable field changes, and no Pod restarts'() {
      const [lives, { metadata }] = [await database.lives(), await api.get(k8s.StatefulSet, db)];
      await database.edit({ storage: '2Gi' });
      await waitFor('valkey/db');
      const anew = await api.get(k8s.StatefulSet, db);
      expect(anew.metadata.uid).not.toBe(metadata.uid);
      expect(anew.spec.volumeClaimTemplates[0].spec.resources.requests.storage).toBe('2Gi');
      const owners = async () => (await database.pods()).map((pod) => pod.metadata.ownerReferences?.[0].uid);
      await untilEqual(owners, Array(3).fill(anew.metadata.uid));
      expect(await database.lives()).toEqual(lives);
    },

    async 'a backup holds every key'() {
      await api.create(ValkeyBackup, { metadata: { name: 'nightly' }, spec: { valkey: 'db' } });
      await waitFor('valkeybackup/nightly');
      const { pod, file } = (await api.get(ValkeyBackup, { name: 'nightly' })).status;
      const [size] = await database.send('DBSIZE');
      expect(await database.inPod(pod, 'valkey-check-rdb', file)).toContain(` ${size} keys read`);
    },

    async 'the operator is upgraded, with its handler renamed, and no Pod restarts'() {
      const [lives, password, earlier] = [await database.lives(), await database.password(), await logs()];
      expect(earlier.join()).not.toMatch(new RegExp(`${password}|missing RBAC rule|HandlersLoop`));
      rewrite('src/handlers/valkey.ts', 'export const sync', 'export const run');
      rewrite('src/manifests.ts', "clusterIP: 'None',", "clusterIP: 'None', publishNotReadyAddresses: true,");
      await database.underWrites(async () => {
        await release('2');
        await untilEqual(
          async () => (await api.get(k8s.Service, { name: 'db-servers' })).spec.publishNotReadyAddresses,
          true,
        );
        await database.untilReady();
      });
      expect([await database.lives(), await database.password()]).toEqual([lives, password]);
    },

    async 'the namespace is deleted, and restored without any status'() {
      const [primary, password] = [await database.primary(), await database.password()];
      // Or a primary that was forgotten would not show.
      expect(primary).not.toBe('db-0');
      const backup = await backUp(cluster.client, BACKED_UP, [NAMESPACE]);
      await kubectl(cluster, ['delete', 'namespace', NAMESPACE, '--timeout=2m']);
      await api.create(k8s.Namespace, { metadata: { name: NAMESPACE } });
      // As Velero does, so that the restored claims can bind them.
      for (const { metadata } of await api.list(k8s.PersistentVolume))
        await api.patch(k8s.PersistentVolume, metadata, { spec: { claimRef: null } });
      await restore(cluster.client, backup);
      await waitFor('valkey/db');
      expect([await database.primary(), await database.password()]).toEqual([primary, password]);
      await database.write(10, 2);
    },

    async 'a ServiceMonitor is made once the cluster has that kind, and goes with the exporter'() {
      const monitor = () => api.get(ServiceMonitor, db);
      // No exporter is run, so its image does not matter.
      await database.edit({ exporterImage: 'localhost/exporter:1' });
      await untilEqual(async () => (await api.get(k8s.StatefulSet, db)).spec.template.spec.containers.length, 2);
      await api.create(k8s.CustomResourceDefinition, monitorCrd);
      await untilEqual(monitor, expect.anything());
      const labels = (await monitor()).spec.selector.matchLabels;
      const scraped = await api.list(k8s.Service, { namespace: NAMESPACE, labels });
      expect(scraped.map(({ metadata }) => metadata.name)).toEqual(['db-servers']);
      await database.edit({ exporterImage: null });
      await waitFor('valkey/db');
      await untilEqual(monitor, undefined);
      await kubectl(cluster, ['delete', 'crd', monitorCrd.metadata.name]);
      await database.write(10, 2);
    },

    async 'a primary that is chosen by hand gets every write'() {
      const chosen = (await database.primary()) === 'db-1' ? 'db-2' : 'db-1';
      await database.expectHandover(async () => {
        await api.patch(k8s.Service, db, { spec: { selector: { 'statefulset.kubernetes.io/pod-name': chosen } } });
        await untilEqual(database.primary, chosen);
        await untilEqual(() => database.send('WAIT 2 100'), ['2']);
      });
    },

    async 'the primary hands over before its Pod is scaled away'() {
      await database.expectHandover(async () => {
        await database.edit({ servers: 1 });
        await waitFor('valkey/db');
        await untilEqual(async () => Object.keys(await database.lives()), ['db-0']);
      });
    },

    async 'a new Valkey of the same name goes on from what the deleted one left'() {
      const password = await database.password();
      await api.delete(Valkey, db);
      await untilEqual(database.lives, {});
      await api.create(Valkey, { metadata: db, spec: { image: SERVER_IMAGE, servers: 1 } });
      await waitFor('valkey/db');
      expect(await database.password()).toBe(password);
    },
  };

  for (const [name, step] of Object.entries(steps)) {
    try {
      await step();
      await database.expectAllKeys();
    } catch (error) {
      console.error((await logs()).map((log) => log.split('\n').slice(-25).join('\n')).join('\n'));
      throw new Error(`Failed at the step: ${name}`, { cause: error });
    }
  }
}
