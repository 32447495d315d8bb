import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, UserError } from '../../runtime/common/errors.js';
import { findPackage, type Project } from './project.js';

/** Runs the project's own compiler, so that the verdict is its editor's. */
export async function typeCheck({ root }: Project, signal?: AbortSignal): Promise<void> {
  const typescript = findPackage('typescript', root);
  if (!typescript)
    throw new UserError(`typescript is not installed in ${root}. Run "npm install --include=dev" there.`);
  if (!existsSync(join(root, 'tsconfig.json'))) throw new UserError(`${join(root, 'tsconfig.json')} does not exist.`);
  const args = [join(typescript, 'bin/tsc'), '--project', '.', '--noEmit', '--pretty', 'false'];
  const problems = await new Promise<string | undefined>((resolve) => {
    execFile(process.execPath, args, { cwd: root, signal, maxBuffer: 2 ** 26 }, (error, stdout) =>
      resolve(error ? stdout.trim() || messageOf(error) : undefined),
    );
  });
  if (problems === undefined || signal?.aborted) return;
  throw new UserError(
    `The project has type errors.\n${problems.replace(/^(.+)\((\d+),(\d+)\): error /gm, '$1:$2:$3: ')}`,
  );
}
