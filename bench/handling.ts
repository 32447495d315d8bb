// Built operators and their peers take turns over the same backlog.
import { fileURLToPath } from 'node:url';
import { type Measurement, measureBacklog } from './backlog.js';
import { startCluster } from './cluster.js';
import { inTurn, median, printTable, ratioOf, rounded, times } from './figures.js';
import { buildProjects, commandOf, type Project, type Setup } from './programs.js';

export const copying = (...types: string[]) => `
import { on } from 'opgen';
import { Widget } from '../generated/example.com/v1/widget.js';
${types.map((type) => `export const ${type} = on.${type}(Widget, ({ object, patch }) => patch({ status: { size: object.spec.size } }));`).join('\n')}
`;

const peers = ['floor', 'informer'];
const operators: Record<string, [handlers: string, store?: string]> = {
  reconcile: [copying('reconcile')],
  'create + update': [copying('create', 'update')],
  external: [copying('create', 'update'), 'external'],
};
export const contenderNames: readonly string[] = [...peers, ...Object.keys(operators)];

/** `isRelative` if it is shown as a ratio to the floor too. */
const figures: readonly { key: keyof Measurement; title: string; isRelative?: true }[] = [
  { key: 'writesAnObject', title: 'writes an object' },
  { key: 'readsAnObject', title: 'reads an object' },
  { key: 'seconds', title: 'time to handle all, s', isRelative: true },
  { key: 'cpuSeconds', title: 'CPU, s', isRelative: true },
  { key: 'peakMegabytes', title: 'peak memory, MB', isRelative: true },
  { key: 'editMilliseconds', title: 'median edit to status, ms', isRelative: true },
  { key: 'writesOnRestart', title: 'writes on restart' },
  { key: 'firstSeconds', title: 'start to first object, s', isRelative: true },
  { key: 'freshEditSeconds', title: 'an edit during the backlog, s' },
];

interface Result {
  readonly name: string;
  /** The revision, if it is the one to compare with. */
  readonly earlier?: string | undefined;
  readonly rounds: Measurement[];
}

function print(size: number, results: readonly Result[]): void {
  const valuesOf = (result: Result | undefined, key: keyof Measurement) => result?.rounds.map((it) => it[key]) ?? [];
  const present = results.filter(({ earlier }) => !earlier);
  const [floor] = present;
  printTable(
    [`${size} objects`, ...present.map(({ name }) => name)],
    figures.map(({ key, title, isRelative }) => [
      title,
      ...present.map((result) => {
        const value = median(valuesOf(result, key));
        const ratio = isRelative && result !== floor ? ` (${times(value / median(valuesOf(floor, key)))})` : '';
        return rounded(value) + ratio;
      }),
    ]),
  );

  const compared = results.filter(({ earlier }) => earlier);
  if (compared.length === 0) return;
  printTable(
    [`${size} objects, against ${compared[0]?.earlier}`, ...compared.map(({ name }) => name)],
    figures.map(({ key, title }) => [
      title,
      ...compared.map((earlier) => {
        const now = present.find(({ name }) => name === earlier.name);
        const [values, others] = [valuesOf(now, key), valuesOf(earlier, key)];
        return `${rounded(median(others))} to ${rounded(median(values))} (${times(ratioOf(values, others))})`;
      }),
    ]),
  );
}

/** `sizes` rise. The floor runs whether or not it is `chosen`. */
export async function handling(setup: Setup, sizes: readonly number[], chosen: readonly string[]): Promise<void> {
  const built: { name: string; project: Project }[] = [];
  for (const [name, [handlers, store]] of Object.entries(operators)) {
    if (!chosen.includes(name)) continue;
    for (const project of await buildProjects(setup, handlers, store)) built.push({ name, project });
  }
  // Peers alone still need a project's CRD.
  const projects =
    built.length > 0 ? built.map(({ project }) => project) : await buildProjects(setup, copying('reconcile'));
  await using cluster = await startCluster(projects);
  const contenders = [
    ...peers
      .filter((name) => name === 'floor' || chosen.includes(name))
      .map((name) => ({
        name,
        command: [fileURLToPath(new URL(`peers/${name}.js`, import.meta.url)), cluster.kubeconfig],
      })),
    ...built.map(({ name, project }) => ({
      name,
      earlier: project.revision === setup.revisions[0] ? undefined : project.revision.name,
      command: commandOf(project, cluster.kubeconfig),
    })),
  ];

  for (const size of sizes) {
    // The largest size shows growth, and only the smallest is quick enough to repeat.
    const results = contenders
      .filter(({ name }) => size <= 10_000 || size === sizes[0] || !['informer', 'external'].includes(name))
      .map((contender) => ({ ...contender, rounds: [] as Measurement[] }));
    for (let round = 0; round < (size === sizes[0] ? setup.rounds : 1); round++) {
      for (const { command, rounds } of inTurn(results, round))
        rounds.push(await measureBacklog(cluster, command, size));
    }
    print(size, results);
  }
}
