// Telling that etcd has been restored from a snapshot. Only reads that ask for the latest version count.
import { sleep } from '../common/time.js';
import { isLater } from '../kube/object.js';
import type { Snapshot } from './snapshot.js';

export interface RollbackHost {
  /** Ends the watches. */
  readonly signal: AbortSignal;
  /** The server no longer has what was seen of it. This aborts `signal`. */
  historyWentBack(evidence: string): void;
}

/** API servers that share an SQL database, as with kine, can answer from a second ago. A restore lasts. */
const LAG = { longest: 5000, fewestTries: 3, pause: 500 };

/** Gives the first answer in which there is no evidence of a restore. If that stays, the operator stops. */
export async function askUntilCurrent<T>(
  host: RollbackHost,
  ask: () => Promise<T>,
  evidenceIn: (answer: T) => string | undefined,
): Promise<T> {
  let since: number | undefined;
  for (let tries = 1; ; tries++) {
    const askedAt = performance.now();
    const answer = await ask();
    host.signal.throwIfAborted();
    const evidence = evidenceIn(answer);
    if (!evidence) return answer;
    since ??= performance.now();
    if (tries >= LAG.fewestTries && askedAt - since >= LAG.longest) host.historyWentBack(evidence);
    await sleep(LAG.pause, host.signal);
    host.signal.throwIfAborted();
  }
}

type Version = Pick<Snapshot, 'key' | 'resourceVersion'>;

/** What a watch has delivered. */
export interface Remembered {
  /** Every change up to this resourceVersion is in `objects`. */
  readonly position: string;
  readonly objects: ReadonlyMap<string, Version>;
  /** The keys of objects that were dropped before the watch got that far. */
  readonly dropped: { has(key: string): boolean };
}

/** An aggregated API may have versions that are no revisions of etcd. */
const isRevision = (version: string): boolean => /^[1-9]\d*$/.test(version);

/** Says so if `live`, which was asked for after `seen` had been seen, is the older one. */
export const regression = (what: string, seen: string, live: string): string | undefined =>
  isRevision(seen) && isRevision(live) && isLater(seen, live)
    ? `${what} is at resourceVersion ${live}, and was at ${seen}`
    : undefined;

/** Something in a list, taken at `version`, that cannot have followed from what is remembered. */
export function contradiction(
  { position, objects, dropped }: Remembered,
  listed: readonly Version[],
  version: string,
): string | undefined {
  if (!isRevision(position) || !isRevision(version)) return undefined;
  if (isLater(position, version)) return regression('the collection', position, version);
  for (const { key, resourceVersion } of listed) {
    const seen = objects.get(key)?.resourceVersion;
    // The operator's own write may be later than the list.
    if (seen === resourceVersion || (seen && isLater(seen, version)) || dropped.has(key)) continue;
    if (seen && isLater(seen, resourceVersion)) return regression(key, seen, resourceVersion);
    if (isRevision(resourceVersion) && !isLater(resourceVersion, position))
      return `${key} is at resourceVersion ${resourceVersion}, which the watch had passed without it`;
  }
  // From a later list, an object may simply have been deleted.
  if (version !== position) return undefined;
  const keys = new Set(listed.map(({ key }) => key));
  const lost = [...objects.values()].find((it) => !keys.has(it.key) && !isLater(it.resourceVersion, position));
  return lost && `${lost.key} did not exist at resourceVersion ${position}, where it had been seen`;
}
