// The scenarios with processes for Pods. test/cluster has them on a node.
import { beforeAll, describe, test } from 'vitest';
import { lacksRelease } from '../support/released.js';
import { isShort } from '../support/size.js';
import { lacks, lacksControllerManager } from '../support/tools.js';
import { writeDist } from './dist.js';
import { startLoopbackCluster } from './loopback.js';
import { Operator } from './operator.js';
import { needsReleased, releaseNames, useReleases } from './projects.js';
import { scenarios } from './scenarios.js';

const release = useReleases(writeDist);

// They take minutes, so they belong to the full size.
describe.skipIf(isShort || (await lacksControllerManager()))('releases', () => {
  // A build blocks this process, and with it the balancers of the scenarios that run beside it.
  beforeAll(() => Promise.all(releaseNames.filter((name) => !(needsReleased(name) && lacksRelease())).map(release)));

  // Side by side, since they mostly wait for Pods to end.
  for (const [name, tool, scenario] of scenarios) {
    const skip = tool === 'helm' ? lacks('helm') : name.endsWith('released opgen') && lacksRelease();
    test(`${name}, with ${tool}`, { concurrent: true, skip, timeout: 1_200_000 }, async () => {
      await using cluster = await startLoopbackCluster();
      await scenario(new Operator(cluster, tool, release));
    });
  }
});
