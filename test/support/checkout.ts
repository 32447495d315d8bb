import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));

/** Stands in for `npm install`, with this checkout's packages. `compiler` is the one that serves as typescript. */
export function linkPackages(project: string, compiler?: string): string {
  const modules = join(project, 'node_modules');
  if (existsSync(modules)) return project;
  mkdirSync(modules);
  symlinkSync(checkout, join(modules, 'opgen'));
  const packages = { '@types': '@types', vitest: 'vitest', ...(compiler && { typescript: compiler }) };
  for (const [name, ours] of Object.entries(packages))
    symlinkSync(join(checkout, 'node_modules', ours), join(modules, name));
  return project;
}
