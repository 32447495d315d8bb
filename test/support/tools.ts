import { delimiter, join } from 'node:path';
import { findBinaries, isExecutable } from '../../runtime/testing/binaries.js';

const onPath = (tool: string) => (process.env.PATH ?? '').split(delimiter).some((dir) => isExecutable(join(dir, tool)));

/** For `skipIf`: whether a program, or 'root', is missing. In CI that is an error, so that nothing is skipped there. */
export function lacks(...needs: string[]): boolean {
  const missing = needs.filter((need) => (need === 'root' ? process.getuid?.() !== 0 : !onPath(need)));
  if (missing.length > 0 && process.env.CI === 'true') throw new Error(`CI must provide ${missing.join(', ')}.`);
  return missing.length > 0;
}

/** The same for kube-controller-manager, which an envtest release does not have. */
export async function lacksControllerManager(): Promise<boolean> {
  const missing = !isExecutable(join(await findBinaries(['etcd', 'kube-apiserver']), 'kube-controller-manager'));
  if (missing && process.env.CI === 'true') throw new Error('CI must provide kube-controller-manager.');
  return missing;
}
