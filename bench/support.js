import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const checkout = fileURLToPath(new URL('..', import.meta.url));

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Generates a Widget project in `root`, writes `files` over it, and builds dist/operator.mjs. */
export async function buildOperator(root, files) {
  const opgen = (...args) =>
    promisify(execFile)(process.execPath, [join(checkout, 'bin/opgen.js'), ...args], { cwd: root });
  mkdirSync(root, { recursive: true });
  writeFileSync(join(root, 'package.json'), '{ "name": "bench" }');
  await opgen('generate', join(checkout, 'crds/widget.yaml'));
  mkdirSync(join(root, 'node_modules'));
  symlinkSync(checkout, join(root, 'node_modules/opgen'));
  for (const name of ['typescript', 'vitest', '@types'])
    symlinkSync(join(checkout, 'node_modules', name), join(root, 'node_modules', name));
  for (const [path, text] of Object.entries(files)) writeFileSync(join(root, path), text);
  await opgen('build', '--no-image');
  return join(root, 'dist/operator.mjs');
}

export async function until(condition, what, limit = 900_000) {
  for (const deadline = Date.now() + limit; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for ${what}`);
}

const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** A Node program, with its use of the machine as Linux counts it. */
export function start(args, cwd) {
  const child = spawn(process.execPath, args, { cwd, stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(child, 'close').then(() => running.delete(child));
  running.add(child);
  const cpuSeconds = () => {
    const [user, system] = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(' ').slice(13, 15);
    return (Number(user) + Number(system)) / 100;
  };
  return {
    child,
    cpuSeconds,
    peakMegabytes: () => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]) / 1024,
    /** Waits until it has used next to no processor time for a second. */
    async idle() {
      for (let before = -1; cpuSeconds() - before > 0.015; await sleep(1000)) before = cpuSeconds();
    },
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return ended;
    },
  };
}
