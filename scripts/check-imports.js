// Checks that runtime/ imports nothing of the generator's, and that its folders import one way only,
// that the core reaches features only through features.ts, that no files import each other in a circle, and that plan/ stays pure.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

// A folder may import those before it. '.' stands for the files directly in runtime/.
const layers = [
  'common',
  'diff',
  'kube',
  'k8s',
  'telemetry',
  'watch',
  'handlers',
  'state',
  'peering',
  'plan',
  'context',
  'controller',
  '.',
  // Features need these parts of tooling/ too. They can import neither a feature nor the rest.
  'tooling/yaml',
  'tooling/proxy',
  'features',
  'tooling',
  'testing',
];
const generatorPackages = /^(@oclif\/|ts-morph|json-schema-to-typescript|handlebars|esbuild)/;
const impurities = /\b(?:await|async|Date\.now|performance\.now|Math\.random|setTimeout)\b/;

const runtime = resolve(process.argv[2] ?? fileURLToPath(new URL('../runtime', import.meta.url)));

function folderOf(path) {
  const [first, second] = relative(runtime, path).split(sep);
  if (second === undefined) return '.';
  return layers.includes(`${first}/${second}`) ? `${first}/${second}` : first;
}

/** By feature, the others that it may import. */
const pairs = {
  'other-cluster': ['kubeconfig', 'shared'],
  monitoring: ['lifecycle'],
  watches: ['children'],
  need: ['children'],
  protection: ['watches'],
  'webhook-leftovers': ['admission'],
};
const featureOf = (path) => (folderOf(path) === 'features' ? relative(runtime, path).split(sep)[1] : undefined);

function problemWithFeature(file, target, specifier) {
  const own = featureOf(file);
  if (own)
    return own === target || pairs[own]?.includes(target) ? undefined : `${own} and ${target} are no listed pair`;
  const name = relative(runtime, file);
  const isAllowed = name === 'index.ts' || (name === 'features.ts' && specifier.endsWith('/feature.js'));
  return isAllowed ? undefined : 'the core knows a feature only by its row in features.ts';
}

function problemWith(file, specifier) {
  if (generatorPackages.test(specifier)) return "it is one of the generator's packages";
  if (!specifier.startsWith('.')) return undefined;
  const [from, to] = [folderOf(file), folderOf(resolve(dirname(file), specifier))];
  if (to === '..') return 'it is outside runtime/';
  const target = featureOf(resolve(dirname(file), specifier));
  if (target && !/^(testing|tooling)/.test(from)) return problemWithFeature(file, target, specifier);
  for (const folder of [from, to]) if (!layers.includes(folder)) return `${folder}/ has no place in the order`;
  return layers.indexOf(to) > layers.indexOf(from) ? `${to}/ comes after ${from}/` : undefined;
}

for (const name of readdirSync(runtime, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  const file = join(runtime, name);
  const source = readFileSync(file, 'utf8');
  const [impure] = (folderOf(file) === 'plan' && source.match(impurities)) || [];
  if (impure) {
    console.error(`runtime/${name} must not use ${impure}: plan/ only decides`);
    process.exitCode = 1;
  }
  for (const [, specifier] of source.matchAll(/\b(?:from |import\(|import )'([^']+)'/g)) {
    const problem = problemWith(file, specifier);
    if (!problem) continue;
    console.error(`runtime/${name} must not import ${specifier}: ${problem}`);
    process.exitCode = 1;
  }
}

/** Each circle of imports that a walk comes upon, as the files along it. Imports of types count. */
function circlesOfImports() {
  const [circles, visited] = [[], new Set()];
  const visit = (name, path) => {
    if (path.includes(name)) circles.push([...path.slice(path.indexOf(name)), name]);
    if (visited.has(name) || !existsSync(join(runtime, name))) return;
    visited.add(name);
    const source = readFileSync(join(runtime, name), 'utf8');
    const specifiers = [...source.matchAll(/\b(?:from |import\(|import )'(\.[^']+)\.js'/g)].map(([, it]) => it);
    for (const specifier of new Set(specifiers)) visit(join(dirname(name), `${specifier}.ts`), [...path, name]);
  };
  for (const name of readdirSync(runtime, { recursive: true })) if (name.endsWith('.ts')) visit(name, []);
  return circles;
}

for (const circle of circlesOfImports()) {
  console.error(`runtime/ must have no circle of imports: ${circle.join(' -> ')}`);
  process.exitCode = 1;
}
