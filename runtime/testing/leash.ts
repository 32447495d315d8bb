// Processes and folders that cannot outlive this process. Each has a shell that waits on a pipe from us, and the kernel
// closes that pipe however we end, by SIGKILL too.
import { type ChildProcess, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface Leashed {
  readonly running: boolean;
  /** The last lines that it printed. */
  tail(): string;
  kill(): Promise<void>;
}

export interface TemporaryFolder extends AsyncDisposable {
  readonly path: string;
  remove(): Promise<void>;
}

function shell(script: string, args: string[], output: number | 'ignore', cwd?: string): ChildProcess {
  // Detached: a group of its own, which a Ctrl-C or a kill of our group does not reach before it has tidied up.
  const child = spawn('/bin/sh', ['-c', script, 'opgen', ...args], {
    cwd,
    detached: true,
    stdio: ['ignore', output, output, 'pipe'],
  });
  child.unref();
  (child.stdio[3] as Socket | null)?.on('error', () => {}).unref();
  return child;
}

/** Runs a program in `cwd`, with its output in the file `log`. It does not keep this process alive. */
export function runLeashed(program: string, args: string[], cwd: string, log: string): Leashed {
  const output = openSync(log, 'w');
  const child = shell('(read _ <&3; kill -s KILL 0) & exec "$@" 3<&-', [program, ...args], output, cwd);
  closeSync(output);
  let running = true;
  const ended = new Promise<void>((resolve) => {
    const end = () => {
      running = false;
      child.stdio[3]?.destroy();
      resolve();
    };
    child.once('exit', end).once('error', end);
  });
  return {
    get running() {
      return running;
    },
    tail: () => readFileSync(log, 'utf8').trimEnd().split('\n').slice(-10).join('\n'),
    async kill() {
      child.ref();
      child.kill('SIGKILL');
      await ended;
    },
  };
}

/** A folder that only this user can read. */
export function temporaryFolder(name: string, parent: string = tmpdir()): TemporaryFolder {
  const path = join(parent, `opgen-${name}-${randomBytes(6).toString('hex')}`);
  // The second pass takes what a dying process wrote during the first.
  const sweeper = shell('read _ <&3; rm -rf "$1"; sleep 1; rm -rf "$1"', [path], 'ignore');
  // Without a shell the folder still goes on `remove`.
  sweeper.on('error', () => {});
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const remove = async () => {
    await rm(path, { recursive: true, force: true, maxRetries: 3 });
    sweeper.kill('SIGKILL');
    sweeper.stdio[3]?.destroy();
  };
  return { path, remove, [Symbol.asyncDispose]: remove };
}
