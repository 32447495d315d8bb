// The scenario with real valkey-server processes for Pods. test/cluster has it on a node.
import { test } from 'vitest';
import { writeDist } from '../releases/dist.js';
import { startLoopbackCluster } from '../releases/loopback.js';
import { isShort } from '../support/size.js';
import { lacks, lacksControllerManager } from '../support/tools.js';
import { NAMESPACE } from './database.js';
import { startLoopbackNode } from './loopback-node.js';
import { HOME, PROGRAMS, runScenario } from './scenario.js';

const CONTROLLERS = ['statefulset', 'garbagecollector', 'namespace', 'persistentvolume-binder', 'pvc-protection'];

// Only on Linux is all of 127.0.0.0/8 loopback.
const skip = isShort || process.platform !== 'linux' || lacks(...PROGRAMS) || (await lacksControllerManager());

test('the valkey example keeps every key through its life', { skip, timeout: 1_200_000 }, async () => {
  await using cluster = await startLoopbackCluster(HOME, CONTROLLERS);
  await using node = await startLoopbackNode(cluster.client, NAMESPACE);
  await runScenario({ cluster, build: writeDist, reach: node.reach, addVolumes: node.addVolumes });
});
