import { sharedAbort } from '../common/async.js';
import { settlesWithin } from '../common/time.js';
import type { Checkpoints } from './checkpoints.js';
import type { Report } from './report.js';
import type { Roster } from './roster.js';
import { BySlot, type Slot, slotOf } from './slots.js';

/** How long aborted handlers have to get their results written. */
const LAST_WRITES = 10_000;

/** How long aborted handlers have to end. With the grace period, within the 30 seconds that a pod gets by default. */
export const ABORTED_HANDLERS_LIMIT = 17_000;

export const STOPPING = 'the operator is stopping';

/** How a term came about. */
export interface Origin {
  /** Another replica may have written since the caches were filled. */
  readonly isTakeover: boolean;
  /** The Lease's resourceVersion when it was taken. No other replica has handled anything of the term's later. */
  readonly since?: string | undefined;
  /** What the Lease said then. */
  readonly inherited: BySlot<Checkpoints>;
}

/** One spell of this replica being the one that handles all objects, or those of one slot. */
export class Term {
  readonly #closing = sharedAbort();
  readonly #aborting = sharedAbort();
  readonly #over = sharedAbort();

  constructor(
    /** Asked every time: a process that was frozen runs code before its timers fire. */
    private readonly holdsLease: () => boolean,
    readonly origin: Origin = { isTakeover: false, inherited: new BySlot() },
    /** Resolves when the Lease says how far this replica has got. */
    readonly saveCheckpoints: () => Promise<void> = async () => {},
    readonly slot: Slot = undefined,
  ) {}

  /** Nothing more is to be started. */
  readonly closing: AbortSignal = this.#closing.signal;

  /** Running handlers are to stop. */
  readonly aborting: AbortSignal = this.#aborting.signal;

  /** Nothing more may be written. */
  readonly over: AbortSignal = this.#over.signal;

  /** The one answer to "may I handle this object?". */
  mayHandle(key: string): boolean {
    return this.isHeld && !this.closing.aborted && this.covers(key);
  }

  readonly covers = (key: string): boolean => this.slot === undefined || slotOf(key) === this.slot;

  get isHeld(): boolean {
    if (!this.over.aborted && !this.holdsLease()) this.end(new Error('This replica has lost its Lease'));
    return !this.over.aborted;
  }

  readonly assertHeld = (): void => {
    if (!this.isHeld) throw this.over.reason;
  };

  end(reason: Error): void {
    for (const stage of [this.#over, this.#closing, this.#aborting]) stage.abort(reason);
  }

  /** Lets running work finish for `grace`, aborts it, and returns only when it has settled. */
  async drain(settled: () => Promise<void>, grace: number, reason: Error): Promise<void> {
    this.#closing.abort(reason);
    const work = settled();
    await settlesWithin(work, grace);
    this.#aborting.abort(reason);
    await settlesWithin(work, LAST_WRITES);
    this.end(reason);
    await work;
  }
}

/** Terms that begin together, and so have one origin. */
export type Terms = readonly [Term, ...Term[]];

/** A call of a reconcile handler's `trigger`. */
export type Trigger = readonly [resource: string, handlerId: string, key: string];

/** What the gate holds back. */
export interface Gated extends Pick<Report, 'handlers'> {
  /** Resolves when the server's history has been read for the deletions from before the start, which `begin` awaits. */
  readonly recalled: Promise<unknown>;
  begin(terms: Terms): void;
  /** Told of each change of the Leases, active or not. */
  follow(checkpoints: BySlot<Checkpoints>, isLedByAnother: boolean): void;
  /** What the Lease is to say for each of these terms. For none, what it says already. */
  checkpoints(terms: readonly (Term | undefined)[]): Checkpoints['watches'][];
  /** Resolves when no handler is running, or none for the objects that a term covers. */
  settled(term?: Term): Promise<void>;
  /** The keys of the objects for which a move would interrupt or wait for a handler. */
  readonly busyKeys: readonly string[];
}

export type Peers = Pick<Roster, 'identity' | 'noteEnded'>;

/** Decides when this replica handles which objects. */
export interface Gate {
  /** How many it holds. Without sharding, that is all or none. */
  readonly slots: number;
  /** Whether it is the one that does what only one replica may. */
  readonly isLeader: boolean;
  /** Whether it has found out if it is to be active. */
  readonly isDecided: boolean;
  readonly roster?: Peers;
  /** Call before the caches are filled: what it sees now tells whether they can lag behind another replica. */
  observe(): Promise<void>;
  /** Takes part until `stopping` is aborted, and resolves when the handlers have stopped and the Lease is free. */
  run(stopping: AbortSignal): Promise<void>;
  /** Takes a trigger to the replica that has the object. */
  forward?(trigger: Trigger): void;
}
