import { NEVER_YET, type Rate } from '../common/rate-limit.js';
import type { JsonObject } from '../diff/json.js';
import type { Cause } from '../handlers/context.js';
import type { Store, WatchedKind } from '../handlers/definition.js';
import type { ChangeHandler, ReconcileHandler } from '../handlers/handler.js';
import type { RequeueTime } from '../handlers/returned.js';
import type { KubeObject } from '../kube/object.js';
import type { Form, Forms } from '../state/form.js';
import type { Stored } from '../state/load.js';
import type { Attempt, Progress, State, StateError, Steps } from '../state/state.js';
import type { Notice } from '../telemetry/reports.js';
import type { Version, VersionedKind } from './version.js';

type InheritedState = (
  object: KubeObject,
  changes: readonly ChangeHandler[],
  forms: Forms,
  isOwed: (create: ChangeHandler) => Progress | undefined,
) => State | undefined;

/** What plans need to know of a kind. */
export interface KindPlan extends VersionedKind, Pick<WatchedKind, 'changes'> {
  /** The finalizers that are this operator's to release. */
  readonly finalizers: readonly string[];
  /** What an operator of another make has left on an object, if its objects are taken over. */
  readonly inheritedState?: InheritedState | undefined;
  readonly hasStatusSubresource: boolean;
  /** The types of those that show a deletion. */
  readonly deletionConditions?: readonly string[];
}

/**
 * What the cache says of an object. `vanished`: a request has found it gone, and the watch has yet to tell.
 * `missing`: out of sight, for whatever cause. `orphan`: known only by its external state or its finalizer.
 */
export type Presence = 'cached' | 'vanished' | 'deleted' | 'missing' | 'orphan';

/** Whether an earlier active replica has dealt with a deletion. */
export type Handover = 'unhandled' | 'handled' | 'unknown';

/** Who keeps an object from being deleted. `unknown`: nobody that the cache has, and the server has yet to confirm it. */
export type Usage = { readonly message: string } | 'unknown' | undefined;

/** All that a decision depends on, read in one synchronous step. */
export interface Input {
  readonly kind: KindPlan;
  readonly store: Store;
  readonly now: number;
  /** `finish`: nothing more may start, and results are still written. */
  readonly may: 'handle' | 'finish' | 'nothing';
  /** The caches may lack what the replica before this one wrote. */
  readonly mayBeStale: boolean;
  readonly presence: Presence;
  readonly handover: Handover;
  /** The latest that is known. An orphan has none until it is read. */
  readonly version: Version | undefined;
  /** The writes of handlers' edits since the last decision. */
  readonly edits: readonly { readonly before: Version; readonly after: Version }[];
  /** Every version since the turn began was written by the turn. */
  readonly isUndisturbed: boolean;
  /** The present version is the answer to the turn's last write, and holds the state if the store is on the object. */
  readonly isEchoHarmless: boolean;
  /** Timers or daemons of the object have been told to stop, and are still waited for. */
  readonly hasStoppingTasks: boolean;
  /** Children have marks or fields of handlers that the operator no longer has. */
  readonly hasLeftovers: boolean;
  readonly usage?: Usage;
  /** Something that it uses is not protected yet. */
  readonly isHeldBack?: boolean;
  readonly memory: Memory;
  readonly turn: Turn;
}

/** Where a reconcile or resume handler stands with one object, or what has woken another. None of it is stored. */
export interface ReconcileStatus {
  /** The fingerprint of the object that it last ran for. */
  readonly seen?: string | undefined;
  /** What has changed beside the object, as `uid@resourceVersion`. Its own writes will be left out. */
  readonly wokenBy: readonly string[];
  readonly isTriggered?: boolean | undefined;
  readonly failures: number;
  readonly dueAt?: number | undefined;
  readonly steps?: Steps | undefined;
  /** `whole`: it succeeded with nothing to wait for, or its filters said no. */
  readonly last?: 'running' | 'whole' | 'partial' | 'failed' | undefined;
}

/** What this process remembers of an object from one turn to the next. */
export interface Memory {
  /** Versions that handlers wrote, oldest first, which the stored state does not cover yet. */
  readonly ownWrites: readonly KubeObject[];
  /** The resourceVersion up to which it does. */
  readonly coveredVersion: string;
  /** As JSON, the last version before it passed any change handler's name, label and annotation filters. */
  readonly unmatched: string | undefined;
  readonly isFirstMetHere: boolean;
  readonly reconciles: ReadonlyMap<string, ReconcileStatus>;
  /** The version that a reconcile handler's change of the spec has made the reconcile handlers due for. */
  readonly rerunGeneration: number | undefined;
  /** Restoring what another client wipes. */
  readonly repairs: Rate;
  /** Fresh starts of failing handlers. */
  readonly restarts: Rate;
  /** Turns that wrote, and those of them that followed no change of the object by anyone else. */
  readonly writingTurns: Rate;
  readonly selfTriggeredTurns: Rate;
  /** The resourceVersion with which the last turn ended, if nobody else had a part in it. */
  readonly endedAt: string | undefined;
  /** No handler runs before this time. */
  readonly heldUntil: number;
  /** The problem that was last shown on the object. */
  readonly reported: string | undefined;
}

export const blankMemory: Memory = {
  ownWrites: [],
  coveredVersion: '',
  unmatched: undefined,
  isFirstMetHere: false,
  reconciles: new Map(),
  rerunGeneration: undefined,
  repairs: NEVER_YET,
  restarts: NEVER_YET,
  writingTurns: NEVER_YET,
  selfTriggeredTurns: NEVER_YET,
  endedAt: undefined,
  heldUntil: 0,
  reported: undefined,
};

/** One attempt of one handler. */
export interface Run {
  readonly handler: ChangeHandler | ReconcileHandler;
  readonly view: { readonly object: KubeObject; readonly cause: Cause };
  readonly failures: number;
  readonly steps: Steps | undefined;
  /** For the handlers whose progress is stored. */
  readonly attempt?: Attempt | undefined;
  /** Its filter threw. That fails the attempt, since skipping it would lose the change. */
  readonly filterError?: { readonly error: unknown } | undefined;
}

/** How a run has gone so far. */
export type Outcome =
  | ({ readonly type: 'success' } & Partial<RequeueTime>)
  /** It has said that its work is not done. */
  | ({ readonly type: 'waiting'; readonly steps: Steps; readonly reason: string } & RequeueTime)
  /** It is still running, or was stopped through no fault of its own. */
  | { readonly type: 'unfinished'; readonly steps: Steps }
  | { readonly type: 'failure'; readonly steps: Steps; readonly error: string; readonly retryAt: number | undefined };

/** A run whose result is on its way to the server. */
export interface Ended {
  readonly outcome: Outcome;
  readonly next: 'patchObject' | 'commit' | 'nothing';
  /** The versions that it wrote through `api` and `children`, as `uid@resourceVersion`. */
  readonly wrote: readonly string[];
  /** All that it patched on its own object through `api`. */
  readonly sentPatches: readonly JsonObject[];
}

/** What `loadState` has found. */
export interface Loaded {
  readonly stored: Stored | undefined;
  readonly hasExternal: boolean;
  /** The object has had state, which the server has since pruned. */
  readonly isPruned: boolean;
}

/** One visit of one object from the queue. */
export interface Turn {
  /** `returning`: the server has it in the scope, and the cache not yet. */
  readonly found: 'inScope' | 'outOfScope' | 'gone' | 'returning' | undefined;
  readonly loaded: Loaded | StateError | undefined;
  /** As planned so far. */
  readonly state: State | undefined;
  /** Whether it was handled before this turn. Undefined until the state is opened. */
  readonly wasMet: boolean | undefined;
  /** The resourceVersions up to which `state`, and the stored state, have taken in the handlers' own writes. */
  readonly trackedVersion: string;
  readonly savedVersion: string | undefined;
  /** The next handler in order. */
  readonly position: number;
  /** The ids of the handlers that are due and may not start yet. */
  readonly limited: readonly string[];
  /** The run that is under way or being written, and the version that it began with. */
  readonly running: { readonly run: Run; readonly on: Version; readonly isScheduled: boolean } | undefined;
  /** What that run's own patches have made of the object. Null once another client has written in between. */
  readonly patched: Form | null | undefined;
  readonly ended: Ended | undefined;
  /** The actions since the last run that may be taken only once. */
  readonly tried: readonly Action['type'][];
  readonly wakeAt: number;
  /** When the first change handler that is waiting runs again. */
  readonly requeueAt: number;
  readonly mayRepair: boolean | undefined;
  /** A change handler has run, which may have made another due. */
  readonly hasActed: boolean;
  /** A handler that nobody had scheduled has written something, or was run by `trigger`. */
  readonly mayLoop: boolean;
  /** A run has left the object at a version that it wrote through `api`. */
  readonly hasSent: boolean;
}

export const newTurn: Turn = {
  found: undefined,
  loaded: undefined,
  state: undefined,
  wasMet: undefined,
  trackedVersion: '',
  savedVersion: undefined,
  position: 0,
  limited: [],
  running: undefined,
  patched: undefined,
  ended: undefined,
  tried: [],
  wakeAt: Infinity,
  requeueAt: Infinity,
  mayRepair: undefined,
  hasActed: false,
  mayLoop: false,
  hasSent: false,
};

/** The end of a turn. */
export interface Rest {
  readonly type: 'rest';
  /** The next retry of a handler or a repair; 0 for at once. */
  readonly retryAt: number;
  readonly requeueAt: number;
  /** The echo of this version needs no turn. */
  readonly atVersion?: string | undefined;
  /** The object is out of the cache, and nothing more is owed to it. */
  readonly dropsEntry?: boolean;
  /** Why the turn could not go on. It counts as an error. */
  readonly problem?: string;
}

/** A state, and the same as it is to be stored, unless it is stored already. */
export interface Commit {
  readonly state: State | undefined;
  readonly toStore: State | undefined;
}

export type Action =
  | { readonly type: 'readLive' | 'waitForTasks' | 'patchObject' | 'removeLeftovers' | 'removeState' }
  | { readonly type: 'loadState'; readonly isLive: boolean }
  | { readonly type: 'addFinalizer' | 'removeFinalizer'; readonly ours: readonly string[] }
  | { readonly type: 'showDeletion'; readonly message: string }
  | { readonly type: 'run'; readonly run: Run }
  | ({ readonly type: 'commit' | 'saveState' } & Commit)
  | Rest;

export interface Decision<A = Action> {
  readonly action: A;
  readonly turn: Turn;
  readonly memory: Memory;
  readonly notices: readonly Notice[];
}

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

/** A decision in the making. The rules change its copies of the turn and the memory, and nothing else. */
export interface Plan {
  readonly input: Input;
  readonly turn: Mutable<Turn>;
  readonly memory: Mutable<Memory>;
  readonly notices: Notice[];
}
