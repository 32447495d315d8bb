import timers from 'node:timers/promises';
import { UserError } from './errors.js';

const units: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const part = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** Milliseconds in a duration such as `'1h30m'`. `place` names the option for the error. */
export function parseDuration(text: unknown, place: string): number {
  if (typeof text !== 'string' || text === '' || text.replace(part, '') !== '') {
    throw new UserError(
      `${place} must be a duration with a unit, such as '30s' or '1h30m', not ${JSON.stringify(text)}`,
    );
  }
  return [...text.matchAll(part)].reduce((sum, [, count, unit = '']) => sum + Number(count) * (units[unit] ?? 0), 0);
}

export const formatDuration = (ms: number): string =>
  ms < 1000 ? `${Math.round(ms)}ms` : `${Math.round(ms / 100) / 10}s`;

export interface BackoffRange {
  readonly min: number;
  readonly max: number;
}

/** The wait after the nth failure: doubling from `min` to `max`, less up to a quarter so that retries spread out. */
export const backoff = (failures: number, { min, max }: BackoffRange, random = Math.random()): number =>
  Math.min(min * 2 ** Math.min(failures - 1, 40), max) * (1 - random / 4);

/** Periods from this length on are shortened by up to a twentieth, and by five minutes at most. */
const LONG_PERIOD = 60_000;

/** So that objects that were made together do not poll together. It is never late, since a deadline may hang on it. */
export const jittered = (ms: number, random = Math.random()): number =>
  ms < LONG_PERIOD ? ms : ms - Math.floor(Math.min(ms / 20, 5 * LONG_PERIOD) * random);

/** Node fires a longer timer at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

/** The time by which handlers are scheduled, which a test can move. Leases, watches and timeouts do not go by it. */
export interface Clock {
  now(): number;
  /** Gives what cancels the call. It comes early for a time beyond the longest timer, so look at the clock again. */
  at(time: number, call: () => void): () => void;
}

export const realClock: Clock = {
  now: () => Date.now(),
  at(time, call) {
    const timer = setTimeout(call, Math.min(Math.max(time - Date.now(), 0) + 1, LONGEST_TIMER));
    return () => clearTimeout(timer);
  },
};

/** Waits, and returns early rather than throwing when the signal is aborted. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  for (let left = ms; left > 0 && !signal?.aborted; left -= LONGEST_TIMER)
    await timers.setTimeout(Math.min(left, LONGEST_TIMER), undefined, { signal }).catch(() => {});
}

/** Tries until it succeeds, with a backoff. Undefined if the signal is aborted first. */
export async function retried<T>(
  attempt: () => Promise<T>,
  onFailure: (error: unknown) => void,
  range: BackoffRange,
  signal: AbortSignal,
): Promise<T | undefined> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await attempt();
    } catch (error) {
      onFailure(error);
      await sleep(backoff(failures, range), signal);
    }
  }
  return undefined;
}

/** Whether the promise settles in time. It leaves no timer behind. */
export async function settlesWithin(promise: Promise<unknown>, ms: number, signal?: AbortSignal): Promise<boolean> {
  const timer = new AbortController();
  const giveUp = (): void => timer.abort();
  if (signal?.aborted) giveUp();
  signal?.addEventListener('abort', giveUp);
  const settled = Promise.allSettled([promise]).then(() => true);
  const inTime = await Promise.race([settled, sleep(ms, timer.signal).then(() => false)]);
  signal?.removeEventListener('abort', giveUp);
  giveUp();
  return inTime;
}

/** Both clocks count: the monotonic one stands still while a laptop sleeps, and the other can be set back. */
export function stopwatch(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}
