import { existsSync } from 'node:fs';
import { mkdir, readlink, rename, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { temporaryFolder } from './leash.js';

export function cacheFolder(env: NodeJS.ProcessEnv = process.env): string {
  return join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'opgen');
}

/**
 * Makes the folder `target` by letting `fill` write another, which then takes its place whole. The lock only spares a
 * second download: the rename is what keeps the cache sound.
 */
export async function fillOnce(
  target: string,
  fill: (folder: string) => Promise<void>,
  onWait: () => void,
): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const lock = `${target}.lock`;
  for (let tries = 0; !(await tryLock(lock)); tries++) {
    if (tries === 1) onWait();
    await sleep(100);
  }
  try {
    if (existsSync(target)) return;
    await using staging = temporaryFolder('partial', dirname(target));
    const folder = join(staging.path, 'content');
    await fill(folder);
    await rename(folder, target).catch((error) => {
      if (!existsSync(target)) throw error;
    });
  } finally {
    await rm(lock, { force: true });
  }
}

async function tryLock(lock: string): Promise<boolean> {
  try {
    await symlink(String(process.pid), lock);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
  const holder = await readlink(lock).catch(() => undefined);
  if (holder !== undefined && !isAlive(Number(holder))) await rm(lock, { force: true });
  return false;
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
