import { setImmediate as nextTurn } from 'node:timers/promises';

const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/**
 * Holds back a signal that would end the process until `work` has settled. `checkpoint` rejects if one has come, so
 * that the work can tidy up. A second one ends the process at once.
 */
export async function holdingInterrupts(work: (checkpoint: () => Promise<void>) => Promise<void>): Promise<void> {
  let held: NodeJS.Signals | undefined;
  const release = (): void => {
    for (const signal of signals) process.off(signal, hold);
  };
  const hold = (signal: NodeJS.Signals): void => {
    held = signal;
    release();
  };
  // A command that listens itself ends in its own time.
  for (const signal of signals) if (process.listenerCount(signal) === 0) process.on(signal, hold);
  try {
    await work(async () => {
      // Signals are delivered between two turns of the event loop.
      await nextTurn();
      await nextTurn();
      if (held) throw new Error(`Interrupted by ${held}`);
    });
  } finally {
    release();
    if (held) process.kill(process.pid, held);
  }
}
