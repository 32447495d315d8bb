// The scenario of test/valkey, with real images and Pods. It needs Valkey's programs on PATH.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { test } from 'vitest';
import type { Cluster } from '../releases/operator.js';
import { checkout } from '../support/checkout.js';
import { kubectl } from '../support/kubectl.js';
import { HOME, PROGRAMS, runScenario, SERVER_IMAGE } from '../valkey/scenario.js';
import { useNode } from './support.js';

const used = useNode();

test('the valkey example keeps every key through its life', { timeout: 1_200_000 }, async () => {
  const { node, client } = used;
  await node.makeImage(SERVER_IMAGE, { programs: PROGRAMS });
  const cluster: Cluster = {
    kubeconfig: node.kubeconfig,
    kubectl: node.kubectl,
    client,
    nodeName: node.name,
    load: ({ root }) => node.loadImage(join(root, 'dist/image.tar')).then(() => join(root, 'dist')),
    logs: (pod) => kubectl(node, ['logs', '-n', HOME, pod]),
  };
  const ports = new Map<string, number>();
  async function reach({
    spec: {
      clusterIP,
      ports: [{ port }],
    },
  }) {
    if (!ports.has(clusterIP)) ports.set(clusterIP, await node.forward(clusterIP, port));
    return { host: '127.0.0.1', port: ports.get(clusterIP) };
  }
  const build = ({ root, image }) =>
    promisify(execFile)(
      process.execPath,
      [join(checkout, 'bin/opgen.js'), 'build', '--base', 'host', '--image', image],
      { cwd: root },
    );
  await runScenario({ cluster, build, reach, addVolumes: node.addVolumes });
});
