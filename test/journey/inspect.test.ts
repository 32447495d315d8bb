// `--inspect`, through the protocol that editors speak.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startControlPlane } from 'opgen/testing';
import { expect, test } from 'vitest';
import { attachDebugger } from '../support/debugger.js';
import { kubectl } from '../support/kubectl.js';
import { sized } from '../support/size.js';
import { handlers, newProject, widget } from './project.js';

const LINE = 8;
const stamping = (word: string) =>
  handlers(`import { ConfigMap } from 'opgen/k8s';
export const stamp = on.resume(Widget, () => report());
export const make = on.create(Widget, { timeout: '1s' }, async ({ object, api, patch }) => {
  await report(); await api.create(ConfigMap, { metadata: { generateName: 'made-', namespace: 'default' } }); patch({ status: { url: object.metadata.name } }); });
function report(word = '${word}') {
  console.log('Ran', word);
}`);

const debug = (project, address: string) => attachDebugger(address, join(project.root, 'src/handlers/widget.ts'), LINE);
const lock = (cluster) =>
  kubectl(cluster, ['get', 'lease', '-n', 'widget-operator-system', 'widget-operator', '-o', 'json']).then(
    (text) => JSON.parse(text).spec,
  );
const urlOf = (cluster, name: string) => () =>
  kubectl(cluster, ['get', 'widget', name, '-o', 'jsonpath={.status.url}']);

test.skipIf(sized(true, false))(
  'dev stops at a breakpoint through reloads, and a pause costs no Lease and repeats no handler',
  async () => {
    const project = await newProject(stamping('one'));
    const [{ address, port }] = JSON.parse(project.read('.vscode/launch.json')).configurations;
    expect((await project.opgen(['dev', '--help'])).stdout).toContain(`${address}:${port}`);
    const dev = project.start(['dev', '--inspect-port', '0']);
    const editor = debug(project, (await dev.next(/can attach at (127.0.0.1:\d+)/))[1]);
    const [, kubeconfig] = await dev.next(/export KUBECONFIG='(.*)'\n/);
    const [, folder] = /PATH="\$PATH":'?([^'\n]*?)'? {2}#/.exec(dev.stdout) ?? [];
    const cluster = { kubeconfig, kubectl: folder ? join(folder, 'kubectl') : 'kubectl' };
    await expect.poll(() => editor.bound).toBe(1);

    await expect.poll(() => dev.output).toContain('Running.');
    const before = await lock(cluster);
    await kubectl(cluster, ['create', '-f', '-'], widget('gizmo'));
    await expect.poll(() => editor.pauses.length).toBe(1);
    expect(await editor.evaluate('word')).toBe('one');
    // Past the handler's timeout. The long one is past a usual Lease, and past the server's patience with a connection.
    await sleep(sized(1200, 150_000));
    await editor.resume();
    await expect.poll(urlOf(cluster, 'gizmo')).toBe('gizmo');
    expect([editor.pauses.length, dev.output.match(/Ran one/g)?.length]).toEqual([1, 1]);
    expect(await lock(cluster)).toMatchObject({ acquireTime: before.acquireTime, leaseDurationSeconds: 24 * 3600 });

    // These run as soon as a version starts, and the second save finds the operator paused.
    for (const [index, word] of ['two', 'three'].entries()) {
      project.write(stamping(word));
      await expect.poll(() => editor.pauses.length).toBe(2 + index);
      expect(await editor.evaluate('word')).toBe(word);
    }
    // A process that dies leaves no Lease for the next one to wait out.
    void editor.evaluate("process.kill(process.pid, 'SIGKILL')");
    await dev.next(/ended with SIGKILL/);
    project.write(stamping('four'));
    await expect.poll(() => editor.pauses.length).toBe(4);
    expect(await dev.stop('SIGINT')).toBe(0);
    expect(dev.output).toContain('Ran four');
  },
  400_000,
);

test.runIf(sized(false, true))(
  'run can be debugged, and dev --context hands back from a breakpoint',
  async () => {
    const [plane, project] = await Promise.all([startControlPlane(), newProject(stamping('deployed'))]);
    await using _ = plane;
    const env = { KUBECONFIG: plane.kubeconfig, OPGEN_SHARDING: 'true' };
    await using taken = createServer().listen(0, '127.0.0.1');
    await once(taken, 'listening');
    for (const command of ['run', 'dev'])
      expect(await project.opgen([command, '--inspect-port', String(taken.address().port)], env)).toMatchObject({
        status: 1,
        stderr: expect.stringContaining('Stop what uses that port'),
      });

    const deployed = project.start(['run', '--install', '--inspect-port', '0'], env);
    const first = debug(project, (await deployed.next(/ws:\/\/(127.0.0.1:\d+)/))[1]);
    await deployed.next(/Applied deploy\/setup/);
    await expect.poll(() => first.bound).toBe(1);
    await kubectl(plane, ['create', '-f', '-'], widget('gizmo'));
    await expect.poll(() => first.pauses.length).toBe(1);
    expect(await first.evaluate('word')).toBe('deployed');
    await first.detach();
    await expect.poll(urlOf(plane, 'gizmo')).toBe('gizmo');

    project.write(stamping('mine'));
    const dev = project.start(['dev', '--context', 'opgen-local', '--inspect-port', '0'], env);
    const editor = debug(project, (await dev.next(/can attach at (127.0.0.1:\d+)/))[1]);
    await dev.next(/the Lease is taken for 20m/);
    await expect.poll(() => editor.pauses.length).toBe(1);
    const { holderIdentity } = await lock(plane);
    await kubectl(plane, ['create', '-f', '-'], widget('meanwhile'));
    // Longer than the deployed operator's own Lease.
    await sleep(20_000);
    expect([(await lock(plane)).holderIdentity, await urlOf(plane, 'meanwhile')()]).toEqual([holderIdentity, '']);
    expect(await dev.stop('SIGINT')).toBe(0);
    await kubectl(plane, ['create', '-f', '-'], widget('after'));
    await expect.poll(urlOf(plane, 'after')).toBe('after');

    // With a debugger attached, it ends all the same.
    const last = debug(project, /ws:\/\/(127.0.0.1:\d+)/.exec(deployed.output)[1]);
    await expect.poll(() => last.bound).toBe(1);
    expect(await deployed.stop()).toBe(0);
  },
  400_000,
);
