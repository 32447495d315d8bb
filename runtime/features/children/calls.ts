import { setImmediate as nextTick } from 'node:timers/promises';
import type { Clock } from '../../common/time.js';
import type { RunPlugin } from '../../context/host.js';
import { PacedError, PermanentError, WaitingError } from '../../handlers/failure.js';
import { requeueOf } from '../../handlers/returned.js';

/** A child that the handler waits for has failed. */
export class NotReadyError extends PermanentError {}

/** The same for a child whose next change would not wake the handler. */
export class UnwatchedNotReadyError extends PacedError {}

export const isNotReady = (error: unknown): boolean =>
  error instanceof NotReadyError || error instanceof UnwatchedNotReadyError;

/** Follows one run's calls of `children`, so that a child that is not ready decides the run whatever the handler catches. */
export class ChildCalls {
  readonly #running = new Set<Promise<unknown>>();
  /** In the order in which they were thrown. */
  readonly #errors: unknown[] = [];
  #mayWait = false;

  constructor(private readonly clock: Clock) {}

  get hasWaited(): boolean {
    return this.#errors.some((error) => isNotReady(error) || error instanceof WaitingError);
  }

  async follow<T>(call: Promise<T>, mayWait: boolean): Promise<T> {
    this.#mayWait ||= mayWait;
    this.#running.add(call);
    try {
      return await call;
    } catch (error) {
      if (this.#mayWait) this.#errors.push(error);
      throw error;
    } finally {
      this.#running.delete(call);
    }
  }

  readonly conclude: NonNullable<RunPlugin['conclude']> = async (ended) => {
    // `Promise.all` ends the handler at the first child that is not ready. Its other branches go on, call after call.
    if (this.#mayWait) {
      do {
        await Promise.allSettled(this.#running);
        await nextTick();
      } while (this.#running.size > 0);
    }
    if (ended.status === 'rejected') {
      if (!(ended.reason instanceof WaitingError)) throw ended.reason;
      // It has swallowed the errors of those branches.
      const later = this.#errors.slice(this.#errors.indexOf(ended.reason));
      for (const error of later) if (!(error instanceof WaitingError)) throw error;
    }
    for (const error of this.#errors) if (isNotReady(error)) throw error;
    const value = ended.status === 'fulfilled' ? ended.value : undefined;
    const waits = this.#errors.filter((error) => error instanceof WaitingError);
    if (waits.length === 0) return value;
    const { waiting, requeueIn, requeueAt } = requeueOf(value, this.clock.now());
    const soonest = Math.min(requeueIn ?? Infinity, ...waits.map(({ recheckIn }) => recheckIn));
    const date = requeueAt && soonest === requeueIn ? new Date(requeueAt) : undefined;
    return {
      waiting: waiting ?? [...new Set(waits.map(({ message }) => message))].sort().join('; '),
      requeueAfter: date ?? (soonest === Infinity ? undefined : `${soonest}ms`),
    };
  };
}
