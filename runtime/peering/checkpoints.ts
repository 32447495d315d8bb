// How far deletions have been dealt with, as the Lease says it. plan/handover.ts says what follows from that.
import type { Lease } from '../k8s/index.js';
import { isLater } from '../kube/object.js';

export const CHECKPOINTS = 'opgen.dev/checkpoints';

/** The active replica has dealt with each deletion up to `version`, but for the uids in `pending`, all after `since`. */
export interface Checkpoint {
  readonly version: string;
  readonly since?: string;
  readonly pending?: readonly string[];
  /** The kind itself has gone, so this also holds for the objects that went with it after `version`. */
  readonly isAbsent?: true;
  /** An earlier replica, which left no final checkpoint, may have dealt with the deletions up to this version too. */
  readonly unsureUntil?: string;
}

export interface Checkpoints {
  /** The replica has handled nothing since. */
  readonly isFinal: boolean;
  /** For each kind with delete handlers, and each namespace that is watched by itself. */
  readonly watches: Readonly<Record<string, Checkpoint>>;
}

/** What ties checkpoints to the Lease that they were written on. */
export interface Validity {
  /** The Lease's. On a restored copy they are void, as their versions may be another cluster's. */
  readonly uid: string | undefined;
  /** The Lease's `leaseTransitions`. A release that writes no checkpoints raises that, and so voids them. */
  readonly term: number | undefined;
}

export const isValidOn = (lock: Lease | undefined, { uid, term }: Validity): boolean =>
  uid === lock?.metadata.uid && term === lock?.spec.leaseTransitions;

/** Those that bear on a watch. Their writer may have watched all namespaces and this replica some, or the reverse. */
export const checkpointsOf = (watch: string, all: readonly (Checkpoints | undefined)[]): Checkpoint[] =>
  all
    .flatMap((it) => Object.entries(it?.watches ?? {}))
    .filter(([name]) => name === watch || name.startsWith(`${watch}/`) || watch.startsWith(`${name}/`))
    .map(([, checkpoint]) => checkpoint);

/** The version from which the history of a watch is needed, by the earliest of these checkpoints. */
export function earliestOf(watch: string, all: readonly (Checkpoints | undefined)[]): string | undefined {
  const starts = checkpointsOf(watch, all).map(({ since, version }) => since ?? version);
  return starts.length > 0 ? starts.reduce(earlier) : undefined;
}

export const earlier = (a: string, b: string): string => (isLater(a, b) ? b : a);
