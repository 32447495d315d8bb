import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll } from 'vitest';
import { findCrds } from '../../generator/crd/read.js';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { kindModule } from '../../generator/emit/kind-module.js';
import { linkPackages as link, checkout as repository } from '../support/checkout.js';
import { writeTree as write } from '../support/scratch.js';

export { link, repository, write };

export const shared = process.env.TEST_SHARED ?? join(repository, '..', 'shared');
export const hasShared = existsSync(join(shared, 'corpus'));

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'opgen-generator-')));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** A new folder that holds these files. */
export const folder = (files = {}) => write(mkdtempSync(join(scratch, 'case-')), files);

export const read = (dir, path) => readFileSync(join(dir, path), 'utf8');

/** Every file under a folder with its text, and every folder with null. */
export const snapshot = (dir) =>
  Object.fromEntries(
    readdirSync(dir, { recursive: true, withFileTypes: true }).map((entry) => {
      const path = join(entry.parentPath, entry.name);
      return [relative(dir, path), entry.isFile() ? readFileSync(path, 'utf8') : null];
    }),
  );

export const string = { type: 'string' };
export const integer = { type: 'integer' };
export const object = (properties, more = {}) => ({ type: 'object', properties, ...more });
export const list = (items, more = {}) => ({ type: 'array', items, ...more });

export const version = (name, schema, more = {}) => ({
  name,
  served: true,
  storage: true,
  schema: { openAPIV3Schema: schema },
  ...more,
});

/** A CRD of one version with this `spec`, unless the options give a whole `schema` or the `versions`. */
export function crd(kind, spec = object({ size: integer }), options = {}) {
  const { group = 'example.com', scope = 'Namespaced', schema = object({ spec }), versions, ...more } = options;
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural }, versions: versions ?? [version('v1', schema, more)] },
  };
}

export const source = (content, name = 'input.yaml') => ({
  name,
  text: typeof content === 'string' ? content : toYaml(content),
});

export function checked(manifest) {
  const [{ crd }] = findCrds([source(manifest)], () => {});
  return crd;
}

export const moduleOf = (manifest) => kindModule(checked(manifest), checked(manifest).versions[0], false);

export function run(args, cwd, { input = '', env = {} } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, NODE_ENV: 'production', ...env }, maxBuffer: 1e8 };
    const child = execFile(process.execPath, args, options, (error, stdout, stderr) =>
      resolve({ status: error ? (error.signal ?? error.code) : 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

export const opgen = (args, cwd, options = {}) => run([join(repository, 'bin/opgen.js'), ...args], cwd, options);

export const compilers = { '5.9': 'typescript-5', 6: 'typescript', 7: 'typescript-7' };

/** Compiles a folder as strictly as TypeScript can, and returns the errors. */
export async function typeErrors(dir, compiler = compilers[7]) {
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    noUnusedLocals: true,
    verbatimModuleSyntax: true,
    skipLibCheck: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2023',
    lib: ['es2023', 'esnext.disposable'],
    types: ['node'],
  };
  write(link(dir), { 'strict.json': JSON.stringify({ compilerOptions }) });
  if (!existsSync(join(dir, 'package.json'))) write(dir, { 'package.json': '{ "type": "module" }' });
  const tsc = join(repository, 'node_modules', compiler, 'bin/tsc');
  const { status, stdout, stderr } = await run([tsc, '-p', 'strict.json', '--pretty', 'false'], dir);
  const errors = [...stdout.matchAll(/^(\S+)\((\d+),\d+\): error (.*(?:\n .*)*)/gm)].map(([, file, line, message]) => ({
    file,
    line: Number(line),
    message,
  }));
  if (status !== 0 && errors.length === 0) throw new Error(`tsc failed: ${stdout}${stderr}`);
  return errors;
}

/** A module that types a resource as a literal of its kind's Input type, in a folder beside `types`. */
export function literalModule(resource) {
  const name = `${resource.kind.replace(/(?:^|-)(.)/g, (_, first) => first.toUpperCase())}Input`;
  const path = `./types/${resource.apiVersion}/${resource.kind.toLowerCase()}.js`;
  return `import type { ${name} } from '${path}';\nexport const value: ${name} = ${JSON.stringify(resource)};\n`;
}
