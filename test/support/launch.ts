import { type SpawnOptions, spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/** Starts a program that is killed, if it still runs, when the test ends. */
export function launch(program: string, args: string[], options: SpawnOptions) {
  const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  let [read, closed] = [0, false];
  const launched = {
    stdout: '',
    stderr: '',
    /** Both streams, as they came. */
    output: '',
    /** The exit status, once all that held its output has ended. */
    ended: new Promise<number | null>((resolve, reject) => child.once('error', reject).once('close', resolve)).finally(
      () => {
        closed = true;
      },
    ),
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return launched.ended;
    },
    /** Waits for output that comes after the last match. */
    async next(pattern: RegExp): Promise<RegExpExecArray> {
      for (const deadline = Date.now() + 120_000; ; await sleep(20)) {
        const match = pattern.exec(launched.output.slice(read));
        if (match) {
          read += match.index + match[0].length;
          return match;
        }
        if (closed || Date.now() > deadline) throw new Error(`Never saw ${pattern} in:\n${launched.output}`);
      }
    },
  };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.setEncoding('utf8').on('data', (text: string) => {
      launched[stream] += text;
      launched.output += text;
    });
  }
  return launched;
}
