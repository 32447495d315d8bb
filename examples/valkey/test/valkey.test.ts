import { readiness } from 'opgen';
import { Pod, Service, StatefulSet } from 'opgen/k8s';
import { testOperator } from 'opgen/testing';
import { expect, test } from 'vitest';
import { Valkey, ValkeyBackup } from '../src/generated/index.js';
import { CLI, LABEL, POD_NAME, ServiceMonitor } from '../src/manifests.js';
import operator from '../src/operator.js';
import { monitorCrd } from './monitor-crd.js';

const db = { name: 'db' };
const ADDRESSES: Record<string, string> = { 'db-0': '127.0.0.10', 'db-1': '127.0.0.11', 'db-2': '127.0.0.12' };

test('chooses a primary, replaces it with the freshest replica, and backs it up', async () => {
  // No Pod runs here, so this plays the servers: whom each follows, or null for a primary.
  const follows: Record<string, string | null | undefined> = { ...ADDRESSES };
  const backups: string[] = [];
  await using t = await testOperator(operator, {
    manifests: [monitorCrd],
    exec({ name }, command) {
      const [verb, word] = command.slice(CLI.length);
      if (verb === 'REPLICAOF') follows[name] = word === 'NO' ? null : word;
      if (verb === '--rdb') backups.push(`${name} ${word}`);
      const isFresh = follows[name] === ADDRESSES[name];
      const isLinked = Object.keys(follows).some((pod) => follows[pod] === null && ADDRESSES[pod] === follows[name]);
      const asReplica = `role:slave\nmaster_host:${follows[name]}\nmaster_link_status:${isLinked ? 'up' : 'down'}
master_link_down_since_seconds:${isFresh ? -1 : 0}\nslave_repl_offset:${name.at(-1)}`;
      return { stdout: `${follows[name] ? asReplica : 'role:master'}\nmaster_failover_state:no-failover` };
    },
  });
  const served = async () => (await t.api.get(Service, db))?.spec?.selector?.[POD_NAME];
  const state = async () => {
    const valkey = await t.api.get(Valkey, db);
    return valkey?.status && readiness(valkey);
  };

  await t.api.apply(Valkey, { metadata: db, spec: { image: 'valkey:9', exporterImage: 'exporter:1' } });
  await t.api.apply(ValkeyBackup, { metadata: { name: 'first' }, spec: { valkey: 'db' } });
  await t.settle();
  expect(await t.api.get(ServiceMonitor, db)).toBeDefined();
  expect([await state(), backups]).toMatchObject([{ ready: false }, []]);

  // And this plays the StatefulSet's controller.
  const { spec, status } = await t.markReady(StatefulSet, db);
  const labels = { [LABEL]: 'db', 'controller-revision-hash': status?.updateRevision ?? '' };
  const containers = spec?.template.spec?.containers.map(({ name, image }) => ({ name, image })) ?? [];
  for (const [name, podIP] of Object.entries(ADDRESSES)) {
    await t.api.create(Pod, { metadata: { name, labels }, spec: { containers } });
    await t.api.patch(Pod, { name }, { status: { podIP } });
    await t.markReady(Pod, { name });
  }
  await expect.poll(state, { timeout: 60_000 }).toMatchObject({ ready: true });
  await t.settle();
  expect([await served(), follows]).toEqual(['db-0', { 'db-0': null, 'db-1': '127.0.0.10', 'db-2': '127.0.0.10' }]);
  expect(backups).toEqual([expect.stringMatching(/^db-0 \/data\/backup-.*\.rdb$/)]);

  delete follows['db-0'];
  await t.markFailed(Pod, { name: 'db-0' });
  await t.settle();
  expect([await served(), follows]).toEqual(['db-2', { 'db-1': '127.0.0.12', 'db-2': null }]);
  await expect
    .poll(state, { timeout: 60_000 })
    .toMatchObject({ ready: false, message: expect.stringContaining('2 of 3 servers') });
});
