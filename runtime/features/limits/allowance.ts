import { FairLine, Line } from '../../common/line.js';
import type { Clock } from '../../common/time.js';
import type { Quota } from '../../handlers/limit.js';

/** One handler's wish to run for one object. */
export interface Waiter {
  /** Its own among all, and it starts with its object's key, as in `default/a`. */
  readonly name: string;
  /** Told that its turn has come. False if it cannot run now, and lets the next go first. */
  offer(): boolean;
}

/** What one limit allows for one key. Room is kept for a waiter from its offer until it starts or leaves. */
export class Allowance {
  readonly #line = new FairLine();
  /** All that have joined. */
  readonly #byName = new Map<string, Waiter>();
  /** Those that have let others go first, and are ready again. */
  readonly #first = new Line<Waiter>();
  readonly #offered = new Set<Waiter>();
  readonly #aside = new Set<Waiter>();
  /** When the runs of the last period started, oldest first. */
  readonly #starts: number[] = [];
  #running = 0;
  #alarm: { readonly time: number; cancel(): void } | undefined;

  /** `onUnused` is called when a new one would do the same. */
  constructor(
    private readonly quota: Quota,
    private readonly clock: Clock,
    private readonly onUnused: () => void,
  ) {}

  /** The time before which the rate lets nobody in the line start. */
  get closedUntil(): number {
    const [oldest] = this.#starts;
    const isSpent = this.#starts.length + this.#offered.size >= this.quota.starts;
    return isSpent && oldest !== undefined ? oldest + this.quota.period : 0;
  }

  join(waiter: Waiter): void {
    this.#byName.set(waiter.name, waiter);
    this.#line.add(waiter.name);
    this.#serve();
  }

  /** If its turn has come, gives what to call once when the run has ended. */
  start(waiter: Waiter): (() => void) | undefined {
    if (!this.#offered.has(waiter)) return undefined;
    this.#running++;
    if (this.quota.period > 0) this.#starts.push(this.clock.now());
    this.leave(waiter);
    return () => {
      this.#running--;
      this.#serve();
    };
  }

  leave(waiter: Waiter): void {
    this.#line.delete(waiter.name);
    this.#byName.delete(waiter.name);
    for (const place of [this.#first, this.#offered, this.#aside]) place.delete(waiter);
    this.#serve();
  }

  /** Gives the room that is kept for it, if any, to the next. */
  stepAside(waiter: Waiter): void {
    if (!this.#offered.delete(waiter)) return;
    this.#aside.add(waiter);
    this.#serve();
  }

  /** If it has let others go first, it is the next. */
  stepBack(waiter: Waiter): void {
    if (!this.#aside.delete(waiter)) return;
    this.#first.add(waiter);
    this.#serve();
  }

  close(): void {
    this.#alarm?.cancel();
    this.#alarm = undefined;
  }

  #serve(): void {
    const { concurrency, starts, period } = this.quota;
    const since = this.clock.now() - period;
    while ((this.#starts[0] ?? Infinity) <= since) this.#starts.shift();
    while (this.#offered.size < Math.min(concurrency - this.#running, starts - this.#starts.length)) {
      const waiter = this.#first.take() ?? this.#byName.get(this.#line.take() ?? '');
      if (!waiter) break;
      (waiter.offer() ? this.#offered : this.#aside).add(waiter);
    }
    this.#serveAt((this.#starts[0] ?? Infinity) + period);
    if (this.#byName.size + this.#running + this.#starts.length === 0) this.onUnused();
  }

  #serveAt(time: number): void {
    if (time === this.#alarm?.time) return;
    this.close();
    if (time === Infinity) return;
    const ring = (): void => {
      this.#alarm = undefined;
      this.#serve();
    };
    this.#alarm = { time, cancel: this.clock.at(time, ring) };
  }
}

/** Those of one operator that are in use. */
export class Allowances {
  readonly #all = new Map<Quota, Map<string, Allowance>>();
  #isClosed = false;
  /** A run that ends after the operator has stopped must leave no timer. */
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = { now: () => clock.now(), at: (time, call) => (this.#isClosed ? () => {} : clock.at(time, call)) };
  }

  get size(): number {
    return [...this.#all.values()].reduce((sum, { size }) => sum + size, 0);
  }

  /** Join it at once, or a new one is kept for good. */
  of(quota: Quota, key: string): Allowance {
    const byKey = this.#all.get(quota) ?? new Map<string, Allowance>();
    const allowance = byKey.get(key) ?? new Allowance(quota, this.#clock, () => byKey.delete(key));
    this.#all.set(quota, byKey.set(key, allowance));
    return allowance;
  }

  close(): void {
    this.#isClosed = true;
    for (const byKey of this.#all.values()) for (const allowance of byKey.values()) allowance.close();
  }
}
