import { AsyncResource } from 'node:async_hooks';
import { type Deferred, deferred } from './async.js';
import { FairLine } from './line.js';
import { type Clock, realClock } from './time.js';

/** A worker's place among the `bound` that may run. */
export interface Worker {
  /** Waits without the place, while the key stays locked. `wait` must not reject. */
  leaveFor(wait: Promise<unknown> | undefined): Promise<void>;
}

/** Every so many turns the backlog goes first, so that steady edits cannot starve it. */
const BACKLOG_TURN = 8;
/** In milliseconds. Work that needs no I/O would otherwise keep the Lease's renewal waiting for a whole backlog. */
export const LONGEST_BURST = 20;

/**
 * Keys that need work. Each stands in it once and has one worker at a time. Fresh ones go before the backlog, and
 * within each the namespaces take turns.
 */
export class Queue {
  readonly #fresh = new FairLine();
  readonly #backlog = new FairLine();
  /** The keys being worked on, and whether each was added again meanwhile. */
  readonly #locked = new Map<string, boolean>();
  readonly #timers = new Map<string, () => void>();
  readonly #resuming: (() => void)[] = [];
  /** When each key that stands in it came. */
  readonly #cameAt = new Map<string, number>();
  /** A turn belongs to no trace or step of the handler that happened to cause it. */
  readonly #scope = new AsyncResource('Queue');
  #running = 0;
  #turn = 0;
  #movedAt = 0;
  #burstBegan: number | undefined;
  #isScheduled = false;
  #unlocked: Deferred | undefined;

  /** `work` must not reject. `onTake` is told for how many milliseconds a key stood in the queue. */
  constructor(
    private readonly bound: number,
    private readonly work: (key: string, worker: Worker) => Promise<void>,
    private readonly onTake?: (waited: number) => void,
    private readonly clock: Clock = realClock,
  ) {}

  get busy(): number {
    return this.#running;
  }

  get depth(): number {
    return this.#fresh.size + this.#backlog.size;
  }

  /** For how many milliseconds keys have stood in it without any getting a worker. */
  get waited(): number {
    return this.depth === 0 ? 0 : performance.now() - this.#movedAt;
  }

  *keys(): Generator<string> {
    yield* this.#fresh;
    yield* this.#backlog;
  }

  get isIdle(): boolean {
    return this.depth === 0 && this.#locked.size === 0;
  }

  add(key: string, priority: 'fresh' | 'backlog' = 'fresh'): void {
    if (this.depth === 0) this.#movedAt = performance.now();
    if (this.#locked.has(key)) this.#locked.set(key, true);
    else this.#enqueue(key, priority);
    if (this.#isScheduled) return;
    // Not at once: the caller may be half way through a relist.
    this.#isScheduled = true;
    queueMicrotask(() => {
      this.#isScheduled = false;
      this.#fill();
    });
  }

  /** Replaces the key's timer. Infinity only clears it. */
  addAt(key: string, time: number): void {
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    if (time === Infinity) return;
    const fire = (): void => {
      this.#timers.delete(key);
      this.add(key, 'backlog');
    };
    this.#timers.set(key, this.clock.at(time, fire));
  }

  /** Drops all that has not started for these keys. */
  clear(isMeant: (key: string) => boolean): void {
    for (const key of this.#timers.keys()) if (isMeant(key)) this.addAt(key, Infinity);
    for (const line of [this.#fresh, this.#backlog]) for (const key of line) if (isMeant(key)) line.delete(key);
    for (const key of this.#cameAt.keys()) if (isMeant(key)) this.#cameAt.delete(key);
    for (const key of this.#locked.keys()) if (isMeant(key)) this.#locked.set(key, false);
  }

  /** Resolves when those of these keys that are being worked on no longer are. */
  async settled(isMeant: (key: string) => boolean): Promise<void> {
    for (const key of [...this.#locked.keys()].filter(isMeant)) {
      while (this.#locked.has(key)) {
        this.#unlocked ??= deferred();
        await this.#unlocked.promise;
      }
    }
  }

  #enqueue(key: string, priority: 'fresh' | 'backlog'): void {
    if (priority === 'fresh') {
      this.#backlog.delete(key);
      this.#fresh.add(key);
    } else if (!this.#fresh.has(key)) this.#backlog.add(key);
    if (!this.#cameAt.has(key)) this.#cameAt.set(key, performance.now());
  }

  #fill(): void {
    while (this.#running < this.bound && (this.#resuming.length > 0 || this.depth > 0) && !this.#mustYield()) {
      this.#running++;
      this.#movedAt = performance.now();
      const resume = this.#resuming.shift();
      if (resume) resume();
      else void this.#run(this.#take());
    }
  }

  /** If so, the queue goes on once the event loop has had a turn. */
  #mustYield(): boolean {
    if (this.#burstBegan !== undefined) return performance.now() - this.#burstBegan > LONGEST_BURST;
    this.#burstBegan = performance.now();
    setImmediate(() => {
      this.#burstBegan = undefined;
      this.#fill();
    });
    return false;
  }

  #take(): string {
    const isBacklogTurn = this.#fresh.size === 0 || (this.#backlog.size > 0 && ++this.#turn % BACKLOG_TURN === 0);
    return (isBacklogTurn ? this.#backlog : this.#fresh).take() as string;
  }

  readonly #worker: Worker = {
    leaveFor: async (wait) => {
      this.#running--;
      this.#fill();
      await wait;
      await new Promise<void>((resume) => {
        this.#resuming.push(resume);
        this.#fill();
      });
    },
  };

  async #run(key: string): Promise<void> {
    this.#locked.set(key, false);
    this.onTake?.(this.#movedAt - (this.#cameAt.get(key) ?? this.#movedAt));
    this.#cameAt.delete(key);
    await this.#scope.runInAsyncScope(this.work, undefined, key, this.#worker);
    if (this.#locked.get(key)) this.#enqueue(key, 'fresh');
    this.#locked.delete(key);
    this.#running--;
    this.#unlocked?.resolve();
    this.#unlocked = undefined;
    this.#fill();
  }
}
