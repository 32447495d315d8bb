// The built operator beside its peers, on one real API server. It needs Linux, and prints Markdown tables.
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { temporaryFolder } from '../lib/runtime/testing/leash.js';
import { benchAdmission } from './admission.js';
import { startCluster } from './cluster.js';
import { measureFailover, ticking } from './failover.js';
import { measureHandling } from './handling.js';
import { announcing, measureReload } from './reload.js';
import { buildOperator, checkout, median } from './support.js';

const { values: options } = parseArgs({
  options: {
    parts: { type: 'string', default: 'failover,handling,admission,reload' },
    sizes: { type: 'string', default: '2000,10000,20000' },
    only: { type: 'string' },
    rounds: { type: 'string', default: '3' },
  },
});
const [parts, sizes, rounds] = [options.parts.split(','), options.sizes.split(',').map(Number), Number(options.rounds)];

const copying = (...types) => `
import { on } from 'opgen';
import { Widget } from '../generated/example.com/v1/widget.js';
${types.map((type) => `export const ${type} = on.${type}(Widget, ({ object, patch }) => patch({ status: { size: object.spec.size } }));`).join('\n')}
`;
const operatorWith = (store) => `
import { defineOperator, resource } from 'opgen';
import { Widget } from './generated/example.com/v1/widget.js';
import * as widget from './handlers/widget.js';
export default defineOperator({ name: 'bench', handlers: [widget], resources: [resource(Widget, { store: '${store}' })] });
`;

const folder = temporaryFolder('bench');
const build = (name, handlers, store = 'status') =>
  buildOperator(join(folder.path, name), {
    'src/handlers/widget.ts': handlers,
    'src/operator.ts': operatorWith(store),
  });
// As in a pod, the health and metrics server is on.
const flags = ({ kubeconfig }) => ['--kubeconfig', kubeconfig, '--health-port=0', '--log-level=warn'];

const printTable = (head, rows) =>
  console.log(`\n${[head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n')}`);
const printTimes = (title, times) =>
  printTable(
    [title, 'median, s', 'longest, s'],
    Object.entries(times).map(([name, seconds]) => [name, median(seconds), Math.max(...seconds)]),
  );
const rounded = (value) => String(Number(value.toPrecision(3)));

async function failover() {
  const bundle = await build('ticking', ticking);
  const cluster = await startCluster(join(bundle, '../../deploy/setup'));
  const gaps = await measureFailover(cluster, [bundle, ...flags(cluster)], rounds).finally(cluster.stop);
  printTimes('gap in handling after', gaps);
}

const figures = {
  writesAnObject: ['writes an object', false],
  readsAnObject: ['reads an object', false],
  seconds: ['time to handle all, s', true],
  cpuSeconds: ['CPU, s', true],
  peakMegabytes: ['peak memory, MB', true],
  editMilliseconds: ['median edit to status, ms', true],
  writesOnRestart: ['writes on restart', false],
  firstSeconds: ['start to first object, s', true],
  freshEditSeconds: ['an edit during the backlog, s', false],
};

async function handling() {
  const bundles = {
    reconcile: await build('reconcile', copying('reconcile')),
    'create + update': await build('changes', copying('create', 'update')),
    external: await build('external', copying('create', 'update'), 'external'),
  };
  const cluster = await startCluster(join(bundles.reconcile, '../../deploy/setup'));
  const contenders = [
    ...['floor', 'informer'].map((name) => [name, [join(checkout, `bench/peers/${name}.js`), cluster.kubeconfig]]),
    ...Object.entries(bundles).map(([name, bundle]) => [name, [bundle, ...flags(cluster)]]),
  ].filter(
    ([name]) => name === 'floor' || !options.only || options.only.split(',').some((start) => name.startsWith(start)),
  );
  try {
    for (const size of sizes) {
      // The largest size shows growth, and only the smallest is quick enough to repeat.
      const running = contenders.filter(([name]) => size <= 10_000 || !['informer', 'external'].includes(name));
      const runs = running.map(() => []);
      for (let round = 0; round < (size === sizes[0] ? rounds : 1); round++) {
        for (const [position, [, args]] of running.entries())
          runs[position].push(await measureHandling(cluster, args, size));
      }
      const cell = (figure, position, isRatio) => {
        const [value, floor] = [position, 0].map((it) => median(runs[it].map((run) => run[figure])));
        return rounded(value) + (isRatio && position > 0 ? ` (${(value / floor).toFixed(2)}x)` : '');
      };
      printTable(
        [`${size} objects`, ...running.map(([name]) => name)],
        Object.entries(figures).map(([figure, [title, isRatio]]) => [
          title,
          ...running.map((_, position) => cell(figure, position, isRatio)),
        ]),
      );
    }
  } finally {
    await cluster.stop();
  }
}

async function admission() {
  const rows = Object.entries(await benchAdmission()).map(([name, { reviewsPerSecond, ratioToBare }]) => [
    name,
    reviewsPerSecond,
    `${ratioToBare}x`,
  ]);
  printTable(['admission', 'reviews a second', 'against bare'], rows);
}

async function reload() {
  const bundle = await build('reload', announcing);
  printTimes('reload after saving', await measureReload(join(bundle, '../..'), rounds));
}

console.log(`Node ${process.version}, ${cpus().length} cores (${cpus()[0].model})`);
try {
  for (const [name, part] of Object.entries({ failover, handling, admission, reload }))
    if (parts.includes(name)) await part();
} finally {
  await folder.remove();
}
