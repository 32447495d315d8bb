import type { Marks } from '../common/names.js';
import type { WatchedKind } from '../handlers/definition.js';
import type { KubeObject } from '../kube/object.js';
import type { EngineHost } from './invocation.js';
import type { Ledger } from './ledger.js';
import type { Tracker } from './tracker.js';
import type { WriterHost } from './writer.js';

/** What all work on one kind shares. */
export interface Station extends WriterHost {
  readonly host: EngineHost;
  readonly config: WatchedKind;
  readonly marks: Marks;
  readonly ledger: Ledger;
  /** An object as health and errors name it. */
  titleOf(key: string): string;
  /** Whether the caches may still lack what another replica wrote about objects in this namespace. */
  mayLag(namespace: string | undefined): boolean;
  /** The handlers' writes to this object that have no answer yet, if there are any. */
  writesInFlight(key: string): Promise<unknown> | undefined;
  /** Notes such a write. */
  follow<T>(key: string, write: Promise<T>): Promise<T>;
  /** Notes a version that a handler has made. */
  noteWrite(tracker: Tracker, object: KubeObject): void;
  /** Resolves when the object's timers and daemons have ended. */
  backgroundEnded(tracker: Tracker): Promise<void> | undefined;
}
