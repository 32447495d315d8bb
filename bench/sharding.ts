// What more replicas add to the throughput, and how long objects wait when one of them ends.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { until } from '../test/support/until.js';
import { type Cluster, startCluster } from './cluster.js';
import { printSeconds, printTable, rounded, type Samples, times } from './figures.js';
import { buildProjects, commandOf, Program, type Project, type Setup } from './programs.js';

/** In milliseconds. Long enough that the machine, which runs the API server too, is not what limits five replicas. */
const ANSWER_AFTER = 1000;
const TICKING_OBJECTS = 24;

const calling = (port: number) => `
import { on } from 'opgen';
import { Widget } from '../generated/example.com/v1/widget.js';

export const provision = on.create(Widget, async ({ object, patch, signal }) => {
  await (await fetch(\`http://127.0.0.1:${port}/\${object.metadata.name}\`, { signal })).text();
  patch({ status: { size: object.spec.size } });
});
`;

const ticking = `
import { writeSync } from 'node:fs';
import { on } from 'opgen';
import { Widget } from '../generated/example.com/v1/widget.js';

export const tick = on.timer(Widget, { every: '50ms' }, ({ object }) => writeSync(1, \`\${object.metadata.name} \${Date.now()}\\n\`));
`;

async function build(setup: Setup, handlers: string): Promise<Project> {
  const [project] = await buildProjects({ ...setup, revisions: setup.revisions.slice(0, 1) }, handlers);
  return project as Project;
}

async function opgen({ revision, root }: Project, { kubeconfig }: Cluster, command: string): Promise<string> {
  const args = [join(revision.folder, 'bin/opgen.js'), command, '--kubeconfig', kubeconfig];
  return (await promisify(execFile)(process.execPath, args, { cwd: root })).stdout;
}

/** Waits until `opgen status` shows so many replicas in this way. */
const untilShown = (project: Project, cluster: Cluster, row: RegExp, count: number) =>
  until(async () => (await opgen(project, cluster, 'status')).match(row)?.length === count, `${count} times ${row}`);

async function throughput(setup: Setup, objects: number): Promise<void> {
  let calls: number[] = [];
  const service = createServer((_, response) => {
    calls.push(performance.now());
    setTimeout(() => response.end(), ANSWER_AFTER);
  }).listen(0, '127.0.0.1');
  await once(service, 'listening');
  const project = await build(setup, calling((service.address() as AddressInfo).port));
  await using cluster = await startCluster([project]);

  const rows: string[][] = [];
  let alone: number | undefined;
  for (const count of [1, 3, 5]) {
    const left = new Set(await cluster.prepare(objects));
    await opgen(project, cluster, 'pause');
    const command = [...commandOf(project, cluster.kubeconfig), ...(count > 1 ? ['--sharding'] : [])];
    const replicas = Array.from({ length: count }, () => new Program(command));
    await untilShown(project, cluster, / standby /g, count);
    const stopWatching = await cluster.watch((name) => left.delete(name));
    const requests = cluster.audit();
    calls = [];
    await opgen(project, cluster, 'resume');
    await replicas[0]?.until(() => left.size === 0, 'all objects were handled');
    const rate = objects / ((performance.now() - Math.min(...calls)) / 1000);
    alone ??= rate;
    const each = [calls.length, (await requests()).writes].map((total) => rounded(total / objects));
    rows.push([String(count), rounded(rate), times(rate / alone), ...each]);
    stopWatching();
    await Promise.all(replicas.map((replica) => replica.stop()));
  }
  service.close();
  printTable(['replicas', 'objects a second', 'against one', 'calls an object', 'writes an object'], rows);
}

/** By object, the times at which its timer has run since then. */
function ticksOf(replicas: readonly Program[], since: number): Map<string, number[]> {
  const ticks = new Map<string, number[]>();
  for (const [name = '', time] of replicas.flatMap(({ lines }) => lines.map((line) => line.split(' '))))
    if (Number(time) >= since && !ticks.get(name)?.push(Number(time))) ticks.set(name, [Number(time)]);
  return ticks;
}

const longestGap = (ticks: readonly number[]): number =>
  Math.max(...ticks.toSorted((a, b) => a - b).map((time, n, all) => time - (all[n - 1] ?? time))) / 1000;

async function waits(setup: Setup): Promise<void> {
  const project = await build(setup, ticking);
  await using cluster = await startCluster([project]);
  await cluster.prepare(TICKING_OBJECTS);
  const start = () => new Program([...commandOf(project, cluster.kubeconfig), '--sharding']);
  const samples: Samples = {};
  const replicas = [start(), start()];
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    for (let round = 0; round < setup.rounds; round++) {
      replicas.push(start());
      await untilShown(project, cluster, / active +2[12] /g, 3);
      const since = Date.now();
      // The rounds end at different points between two renewals.
      await sleep(2000 + (3000 * round) / setup.rounds);
      const ending = replicas.shift() as Program;
      await ending.stop(signal);
      await replicas[0]?.until(async () => {
        const before = Date.now();
        await sleep(250);
        return ticksOf(replicas, before).size === TICKING_OBJECTS;
      }, 'the takeover');
      const [moved, all] = [ticksOf([ending], since), [...ticksOf([ending, ...replicas], since)]];
      for (const isMoved of [true, false]) {
        const gaps = all.filter(([name]) => moved.has(name) === isMoved).map(([, ticks]) => longestGap(ticks));
        const name = `${signal}, ${isMoved ? 'its' : 'the other'} objects`;
        samples[name] = [...(samples[name] ?? []), Math.max(...gaps)];
      }
    }
  }
  await Promise.all(replicas.map((replica) => replica.stop()));
  printSeconds('with three replicas, the gap after', [{ name: 'present', samples }]);
}

export async function sharding(setup: Setup, objects: number): Promise<void> {
  await throughput(setup, objects);
  await waits(setup);
}
