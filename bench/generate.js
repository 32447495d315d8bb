// The generator beside cdk8s import, on the same CRDs in the same run: npm run bench:generate [FOLDER].
// FOLDER holds <project>/crds/*.yaml. Each figure is the median of alternating runs, each a fresh process.
import { execFileSync, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const PEER = 'cdk8s-cli@2.207.60';
const RUNS = Number(process.env.RUNS ?? 5);
const root = fileURLToPath(new URL('..', import.meta.url));
const corpus = resolve(process.argv[2] ?? join(root, '../shared/corpus'));
if (!existsSync(corpus)) {
  console.error(`There is no ${corpus}. Name a folder that holds <project>/crds/*.yaml.`);
  process.exit(1);
}

const peerFolder = join(root, '.scratch', PEER);
const peer = join(peerFolder, 'node_modules/cdk8s-cli/bin/cdk8s');
if (!existsSync(peer)) {
  mkdirSync(peerFolder, { recursive: true });
  execFileSync('npm', ['install', '--prefix', peerFolder, '--ignore-scripts', '--no-audit', '--no-fund', PEER], {
    stdio: ['ignore', 2, 2],
  });
}

const work = mkdtempSync(join(tmpdir(), 'opgen-bench-'));
process.on('exit', () => rmSync(work, { recursive: true, force: true }));
const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true })
    .sort()
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());
const file = (name, text) => {
  writeFileSync(join(work, name), text);
  return join(work, name);
};

// Loaded into each process, to report what all its threads have used.
const meter = file(
  'meter.mjs',
  "import { writeSync } from 'node:fs';\nprocess.on('exit', () => writeSync(3, JSON.stringify(process.resourceUsage())));",
);

function measure(args) {
  const out = join(work, 'out');
  rmSync(out, { recursive: true, force: true });
  const start = performance.now();
  const { status, output } = spawnSync(process.execPath, ['--import', pathToFileURL(meter).href, ...args], {
    cwd: work,
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    encoding: 'utf8',
  });
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0) throw new Error(`${args.join(' ')} failed:\n${output[1]}${output[2]}`);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(output[3]);
  const bytes = existsSync(out) ? filesUnder(out).reduce((sum, path) => sum + statSync(path).size, 0) : 0;
  return {
    'CPU s': (userCPUTime + systemCPUTime) / 1e6,
    'wall s': seconds,
    'peak MB': maxRSS / 1024,
    'output MB': bytes / 1e6,
  };
}

/** Prints the medians of two commands, and the first as a share of the second. */
function compare(title, commands) {
  const names = Object.keys(commands);
  const runs = Array.from({ length: RUNS }, () => names.map((name) => measure(commands[name])));
  const median = (column, figure) => runs.map((run) => run[column][figure]).sort((a, b) => a - b)[RUNS >> 1];
  const row = (value) =>
    Object.fromEntries(Object.keys(runs[0][0]).map((figure) => [figure, Number((value(figure) || 0).toFixed(2))]));
  console.log(`\n${title}`);
  console.table({
    ...Object.fromEntries(names.map((name, column) => [name, row((figure) => median(column, figure))])),
    ratio: row((figure) => median(0, figure) / median(1, figure)),
  });
}

const opgen = (input, out = 'out') => [
  join(root, 'bin/opgen.js'),
  'generate',
  '--types-only',
  '--out',
  out,
  ...[input].flat(),
];
const cdk8s = (input) => [
  peer,
  'import',
  '--no-check-upgrade',
  '--no-save',
  '--language',
  'typescript',
  '--output',
  'out',
  input,
];

const crds = filesUnder(corpus).filter((path) => /[\\/]crds[\\/].*\.ya?ml$/.test(path));
const all = crds.map((path) => readFileSync(path, 'utf8')).join('\n---\n');
const prometheus = crds.find((path) => path.endsWith('_prometheuses.yaml'));
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}, medians of ${RUNS} runs`);

const whole = file('all.yaml', all);
compare(`All CRDs, as one file of ${(all.length / 1e6).toFixed(1)} MB`, { opgen: opgen(whole), [PEER]: cdk8s(whole) });
if (prometheus) compare('The Prometheus CRD', { opgen: opgen(prometheus), [PEER]: cdk8s(prometheus) });

// Each copy gets groups of its own.
const copies = Array.from({ length: 10 }, (_, copy) =>
  file(`copy-${copy}.yaml`, all.replace(/^( {2}(?:group|name): ["']?[\w.-]+\.\w+)(["']?)$/gm, `$1.copy${copy}$2`)),
);
compare('Ten times the CRDs', { 'ten times': opgen(copies), once: opgen(copies[0]) });

if (prometheus) {
  measure(opgen(prometheus, 'types'));
  mkdirSync(join(work, 'node_modules'));
  symlinkSync(root, join(work, 'node_modules/opgen'));
  file('package.json', '{ "type": "module" }');
  const paths = [
    ...['replicas', 'shards', 'retention', 'version', 'image', 'paused', 'logLevel', 'externalUrl', 'thanos.image'],
    ...['storage.volumeClaimTemplate.spec.storageClassName', 'web.tlsConfig.cert.secret.name', 'query.maxSamples'],
    ...['securityContext.runAsUser', 'alerting.alertmanagers', 'tsdb.outOfOrderTimeWindow', 'nodeSelector.zone'],
  ].map((path) => `'spec.${path}'`);
  paths.push(
    "['spec', 'containers', { name: 'prometheus' }, 'image']",
    "['spec', 'remoteWrite', 0, 'oauth2', 'tlsConfig', 'ca', 'secret', 'key']",
    "['status', 'conditions', { type: 'Available' }, 'status']",
    "'metadata.annotations.example.com/reload'",
  );
  const handlers = paths.map(
    (path, index) =>
      `export const h${index} = on.update(Prometheus, { field: ${path} }, ({ field, object, patch }) =>
        patch({ spec: { replicas: field.to === field.from ? object.spec.replicas : 1 } }));`,
  );
  const typeCheck = (name, lines) => [
    ...[
      join(root, 'node_modules/typescript/bin/tsc'),
      '--strict',
      '--noEmit',
      '--skipLibCheck',
      '--module',
      'nodenext',
    ],
    file(name, ["import { on } from 'opgen';", "import { Prometheus } from './types/index.js';", ...lines].join('\n')),
  ];
  compare('Type-checking handlers on Prometheus, with TypeScript 6', {
    [`${handlers.length} handlers`]: typeCheck('handlers.ts', handlers),
    none: typeCheck('none.ts', []),
  });
}
