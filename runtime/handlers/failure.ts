import type { Duration } from '../common/duration-types.js';
import { rejectUnknown, UserError } from '../common/errors.js';
import { type BackoffRange, backoff, parseDuration } from '../common/time.js';

/** Asks for another attempt, after `delay` if that is given and after the usual backoff otherwise. */
export class TemporaryError<D extends string = string> extends Error {
  override readonly name: string = 'TemporaryError';
  /** In milliseconds. */
  readonly delay: number | undefined;

  constructor(
    message: string,
    options: {
      /** How long to wait before the next attempt, such as `'30s'`. */
      delay?: Duration<D>;
      /** The error that led to this one. */
      cause?: unknown;
    } = {},
  ) {
    super(message, options);
    rejectUnknown(options, ['delay', 'cause'], 'TemporaryError');
    this.delay =
      options.delay === undefined ? undefined : parseDuration(options.delay, 'The delay of a TemporaryError');
  }
}

/** The operator itself has held the handler back, so another attempt follows whatever `attempts` says. */
export class PacedError extends TemporaryError {}

/** Stops the attempts until the object changes, or until `opgen retry`. */
export class PermanentError extends Error {
  override readonly name: string = 'PermanentError';
}

/** Ends a reconcile handler that has to wait for a child. That is no failure. */
export class WaitingError extends Error {
  override readonly name: string = 'WaitingError';

  /** `recheckIn` is for a child whose changes no watch may show. */
  constructor(
    message: string,
    readonly recheckIn: number,
  ) {
    super(message);
  }
}

/** `D` is the durations as they are written. The template keeps a backoff's range from being taken for one. */
export interface FailureOptions<D extends string = string> {
  /** Attempts in all before it gives up, as on a PermanentError. Unlimited by default. */
  readonly attempts?: number;
  /** The first wait, `'1s'` by default, which doubles up to `'5m'`; or both ends. */
  readonly backoff?:
    | Duration<`${D}`>
    | {
        /** The first wait. */
        readonly min?: Duration<D>;
        /** The longest wait. */
        readonly max?: Duration<D>;
      };
  /** Aborts `signal` when one attempt takes longer. */
  readonly timeout?: Duration<D>;
}

export interface FailurePolicy {
  readonly attempts: number;
  readonly backoff: BackoffRange;
  readonly timeout: number | undefined;
}

export const failureOptionNames = ['attempts', 'backoff', 'timeout'];

export function failurePolicy(
  { attempts = Infinity, backoff = {}, timeout }: FailureOptions,
  place: string,
): FailurePolicy {
  if (attempts !== Infinity && !(Number.isInteger(attempts) && attempts > 0)) {
    throw new UserError(`attempts in ${place} must be a whole number above 0, not ${JSON.stringify(attempts)}`);
  }
  const range = typeof backoff === 'object' ? backoff : { min: backoff };
  rejectUnknown(range, ['min', 'max'], `backoff in ${place}`);
  const min = parseDuration(range.min ?? '1s', `backoff in ${place}`);
  const max = parseDuration(range.max ?? '5m', `backoff in ${place}`);
  return {
    attempts,
    backoff: { min: range.max ? Math.min(min, max) : min, max: range.max ? max : Math.max(min, max) },
    timeout: timeout === undefined ? undefined : parseDuration(timeout, `timeout in ${place}`),
  };
}

/** The wait before the attempt after this one; undefined if there is to be none. */
export function retryDelay(policy: FailurePolicy, error: unknown, attempt: number): number | undefined {
  if (error instanceof PacedError) return error.delay;
  if (error instanceof PermanentError || attempt >= policy.attempts) return undefined;
  return (error instanceof TemporaryError ? error.delay : undefined) ?? backoff(attempt, policy.backoff);
}
