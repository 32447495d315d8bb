import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { messageOf, UserError } from '../../runtime/common/errors.js';
import { isObject } from '../../runtime/diff/json.js';
import type { Report } from '../crd/read.js';
import type { Changes } from './changes.js';
import { filesUnder } from './owned.js';
import { OPGEN_ROOT, render } from './templates.js';

type Section = Record<string, string>;

interface Manifest {
  version?: string;
  type?: string;
  files?: string[];
  scripts?: Section;
  dependencies?: Section;
  devDependencies?: Section;
}

/** Stages package.json. To one that is there already, as after `npm install`, it only adds what is missing. */
export async function stagePackage(changes: Changes, name: string, report: Report): Promise<void> {
  const text = changes.read('package.json');
  const theirs = parse(text ?? '{}');
  const opgen: Manifest = JSON.parse(readFileSync(join(OPGEN_ROOT, 'package.json'), 'utf8'));
  const listed = { ...theirs.devDependencies, ...theirs.dependencies };
  const specifier = listed.opgen ?? (await specifierOfThisCopy(changes, opgen));
  const ours: Manifest = JSON.parse(
    render('package.json', { name, opgen: JSON.stringify(specifier), tools: opgen.devDependencies }),
  );

  const merged = { ...ours, ...theirs };
  const { test, ...otherScripts } = theirs.scripts ?? {};
  merged.scripts = { ...ours.scripts, ...(test?.includes('no test specified') ? otherScripts : theirs.scripts) };
  for (const section of ['dependencies', 'devDependencies'] as const) {
    const missing = Object.entries(ours[section] ?? {}).filter(([dependency]) => !listed[dependency]);
    merged[section] = { ...theirs[section], ...Object.fromEntries(missing) };
  }
  // `npm init` writes "commonjs" unasked, but where there is code already its type is not ours to change.
  if (theirs.type === 'module' || !hasCode(changes.root)) merged.type = 'module';
  else if (text) {
    merged.type = theirs.type;
    report('Warning: an operator is an ES module. Set "type": "module" in package.json.');
  }
  const indent = /^[ \t]+/m.exec(text ?? '')?.[0] ?? '  ';
  changes.write('package.json', `${JSON.stringify(merged, undefined, indent)}\n`);
}

function parse(text: string): Manifest {
  try {
    const manifest: unknown = JSON.parse(text.replace(/^\ufeff/, ''));
    if (isObject(manifest)) return manifest;
    throw new Error('it is not an object');
  } catch (error) {
    throw new UserError(`Cannot read package.json: ${messageOf(error)}`);
  }
}

const hasCode = (root: string): boolean =>
  [...filesUnder(root, '.', 1), ...filesUnder(root, 'src')].some((file) => /\.[jt]s$/.test(file));

/**
 * opgen is on no registry, so a project depends on the copy that made it. A checkout is linked. An installed copy is
 * packed into the project: what it was installed from may be gone, and npm cannot link into a node_modules.
 */
async function specifierOfThisCopy(changes: Changes, { version, files = [] }: Manifest): Promise<string> {
  const copy = resolve(OPGEN_ROOT);
  if (existsSync(join(copy, 'generator'))) {
    const root = existsSync(changes.root) ? realpathSync(changes.root) : changes.root;
    if (root === copy) throw new UserError("This is opgen's own folder. Start the project in another.");
    return `file:${(root.startsWith(copy + sep) ? relative(root, copy) : copy).replaceAll(sep, '/')}`;
  }
  const { create } = await import('tar');
  const entries = readdirSync(copy).filter(
    (name) => files.includes(name) || /^(package\.json|README|LICENSE)/.test(name),
  );
  const path = `vendor/opgen-${version}.tgz`;
  const options = { cwd: copy, prefix: 'package', gzip: true, portable: true, mtime: new Date('2000-01-01T00:00:00Z') };
  changes.writeOnce(path, await buffer(create(options, entries.sort())));
  return `file:${path}`;
}
