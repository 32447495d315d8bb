import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join, posix } from 'node:path';
import { UserError } from '../../runtime/common/errors.js';
import { bundleName } from './bundle.js';
import { findPackage, type Project, readPackage } from './project.js';

/** Files on disk, by their path beside the bundle. */
type Files = Map<string, string>;

/** The files and folders of "opgen.files", at the paths that they have in the project. */
export function extraFiles({ root, files: names }: Project): Files {
  const files: Files = new Map();
  for (const name of names) {
    const path = posix.normalize(name).replace(/\/$/, '');
    const refuse = (why: string) => new UserError(`${join(root, 'package.json')}: "${name}" in "opgen.files" ${why}.`);
    if (isAbsolute(path) || /^\.\.?(\/|$)/.test(path)) throw refuse('is not a file or folder inside the project');
    if (path.startsWith(bundleName) || path === 'dist') throw refuse('is what the build writes');
    if (!existsSync(join(root, path))) throw refuse('does not exist');
    collect(join(root, path), path, files, () => false);
  }
  return files;
}

/** The packages of "opgen.external" and all that they depend on, as a node_modules without links. */
export function externalPackages({ root, external }: Project): Files {
  const files: Files = new Map();
  const placed = new Map<string, string>();
  // Breadth first: a package's own dependencies are all placed before anything below it looks for one.
  const queue = [{ folder: root, scopes: [''], needs: external.map((name) => ({ name, optional: false })) }];
  for (const { folder, scopes, needs } of queue) {
    for (const { name, optional } of needs) {
      const found = findPackage(name, folder);
      if (!found && optional) continue;
      if (!found) throw new UserError(`${name}, which ${join(folder, 'package.json')} needs, is not installed.`);
      const visible = scopes.map((scope) => placed.get(`${scope}node_modules/${name}`)).find(Boolean);
      if (visible === found) continue;
      const parents = visible ? scopes : [''];
      const path = `${parents[0]}node_modules/${name}`;
      placed.set(path, found);
      collect(found, path, files, (child) => child === `${path}/node_modules` || child === `${path}/.git`);
      queue.push({ folder: found, scopes: [`${path}/`, ...parents], needs: dependenciesOf(found) });
    }
  }
  return files;
}

function dependenciesOf(folder: string): { name: string; optional: boolean }[] {
  const { dependencies = {}, optionalDependencies = {}, peerDependencies } = readPackage(folder);
  return Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies })
    .sort()
    .map((name) => ({ name, optional: name in optionalDependencies || !(name in dependencies) }));
}

function collect(
  file: string,
  path: string,
  files: Files,
  skip: (path: string) => boolean,
  above: string[] = [],
): void {
  if (skip(path)) return;
  if (!existsSync(file)) throw new UserError(`Cannot ship ${file}: it is a link to nothing.`);
  const stats = statSync(file);
  if (stats.isFile()) files.set(path, file);
  if (!stats.isDirectory()) return;
  const real = realpathSync(file);
  if (above.includes(real)) throw new UserError(`Cannot ship ${file}: it is a link to a folder that holds it.`);
  for (const name of readdirSync(file)) collect(join(file, name), `${path}/${name}`, files, skip, [...above, real]);
}
