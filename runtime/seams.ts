// How a feature plugs into the core. None of this is public.
import type { Settings } from './common/settings.js';
import type { Trace } from './common/trace.js';
import type { HandlerHost } from './context/host.js';
import type { CachePlugins, Caches } from './controller/caches.js';
import type { Manager, Plugins } from './controller/manager.js';
import type { Definition } from './handlers/definition.js';
import type { Host } from './handlers/host.js';
import type { Calls } from './kube/call-options.js';
import type { SomeKind } from './kube/kind.js';
import type { ReadTarget } from './kube/target.js';
import type { Gate, Gated } from './peering/gate.js';
import type { LogFields, Logger } from './telemetry/log.js';
import type { Metrics } from './telemetry/metrics.js';

/** A row of features.ts. */
export interface Feature {
  /** Whether it is plugged in at the start. Without this, it is loaded when it is first used. */
  isNeeded?(definition: Definition, settings: Settings): boolean;
  /** Set if `isNeeded` goes by the definition alone, so that a build can leave it out. It is the error for a start that needs it. */
  readonly ifLeftOut?: string;
  load(): Promise<Plugin>;
}

/** What a feature's feature.ts exports. */
export interface Plugin {
  /** For one that keeps something from before there is a client. What it gives takes its place. */
  setUp?(settings: Settings, log: Logger): Plugin;
  readonly metrics?: Metrics;
  readonly trace?: Trace;
  /** For a log line that is written now. */
  logFields?(): LogFields;
  /** Last of all, also after a start that has failed. */
  close?(): Promise<void>;
  /** In place of the election. `onStuck` is called when a handover cannot end, which only a new process can mend. */
  gate?(host: Host, work: Gated, onStuck: () => void): Gate;
  /** Run the startup and the cleanup handlers. The second gives what has gone wrong. */
  startUp?(host: Host, stopping: AbortSignal): Promise<void>;
  cleanUp?(host: Host): Promise<string[]>;
  readonly caches?: CachePlugins;
  plug?(core: Core): Parts;

  readonly calls?: Calls;
  readonly readTarget?: ReadTarget;
}

/** What a feature is given. */
export interface Core {
  readonly host: HandlerHost;
  readonly caches: Caches;
  readonly status: Status;
  /** Aborted when the replica begins to stop. */
  readonly stopping: AbortSignal;
}

/** How the replica is doing. Read it only once all features are plugged in. */
export interface Status {
  /** What it waits for before it is ready. */
  readonly awaited: readonly string[];
  readonly gate: Pick<Gate, 'slots' | 'isLeader' | 'roster' | 'forward'>;
  readonly manager: Pick<Manager, 'figures' | 'handlers'>;
}

/** The seams: a `service` on every replica, `work` in each term, a plugin `forKind`, and one `forRun`. */
export interface Parts extends Plugins {
  readonly service?: Service;
  /** Goes around each call of the user's code. */
  readonly within?: Host['within'];
}

/** Runs on every replica, active or not. Its steps come in this order, and all services close in the opposite one. */
export interface Service {
  /** Before anything is asked of the API server. */
  open?(): Promise<void>;
  /** Gives the host for the startup handlers. */
  forStartup?(host: Host): Host;
  /** After the startup handlers. */
  start?(): Promise<void>;
  /** The watches start after it. */
  readonly beforeWatching?: Promise<unknown> | undefined;
  /** While the handlers of objects stop. */
  stop?(reason: Error): Promise<unknown>;
  close?(): unknown;

  readonly ports?: { readonly health?: number | undefined; readonly webhook?: number | undefined };
  /** What keeps the replica from being ready. */
  readonly awaited?: readonly string[];
  /** Whether it is ready without having listed this kind. */
  isReadyWithout?(kind: SomeKind): boolean;
}
