import type { Deletions } from '../../controller/deletions.js';
import { refOf } from '../../controller/existence.js';
import { isLater } from '../../kube/object.js';
import { type Checkpoint, type Checkpoints, checkpointsOf, earlier, earliestOf } from '../../peering/checkpoints.js';
import type { Term } from '../../peering/gate.js';
import type { Slot } from '../../peering/slots.js';
import { type EntryState, handoverFor, pendingDeletion } from '../../plan/entry.js';
import type { Deletion } from '../../plan/handover.js';
import type { Cache } from '../../watch/cache.js';

/** A Lease must stay small. Past this many, the checkpoint stays before the first of them. */
const MOST_PENDING = 100;

interface Kind {
  readonly cache: Pick<Cache, 'isServed' | 'watchedNamespaces' | 'positionOf' | 'reflectorOf'>;
  readonly deletions: Deletions;
  /** Whether the Lease need not name this uid's deletion: its cleanup has ended, or its external state tells. */
  isAccountedFor(uid: string, entry?: EntryState): boolean;
  /** Where the watch stood before a list skipped deletions that this term, which was closing, never learnt of. */
  skippedFrom(term: Term, watch: string): string | undefined;
}

/** The deletions that one term has not dealt with, in one watch. */
interface Open {
  readonly owed: Deletion[];
  /** Learnt of when the term was closing, and from a time when they may have been another replica's. */
  readonly doubtful: Deletion[];
}

const placeOf = (term: Term | undefined, watch: string): string => `${term?.slot} ${watch}`;

function openByPlace({ cache, deletions, isAccountedFor }: Kind): Map<string, Open> {
  const byPlace = new Map<string, Open>();
  for (const { key, uid, state } of deletions.entries.gone) {
    const deletion = pendingDeletion(state);
    if (!deletion || isAccountedFor(uid, state)) continue;
    const term = deletions.terms.of(key);
    const place = placeOf(term, deletions.watchName(cache.watchedNamespaces[0] && refOf(key).namespace));
    const open = byPlace.get(place) ?? { owed: [], doubtful: [] };
    const since = term?.origin.isTakeover && term.origin.since;
    const isDoubtful = handoverFor(state) === 'unknown' && since && isLater(since, deletion.after);
    open[isDoubtful ? 'doubtful' : 'owed'].push(deletion);
    byPlace.set(place, open);
  }
  return byPlace;
}

/** What the Lease is to say of this kind, by term and watch. */
export function checkpointsFor(kind: Kind, terms: readonly (Term | undefined)[]): [string, Checkpoint][][] {
  const byPlace = openByPlace(kind);
  return terms.map((term) =>
    kind.cache.watchedNamespaces.flatMap((namespace): [string, Checkpoint][] => {
      const name = kind.deletions.watchName(namespace);
      const checkpoint = reachedBy(kind, term, namespace, byPlace.get(placeOf(term, name)));
      const hasListed = term === kind.deletions.terms.get(term?.slot) && Boolean(kind.cache.positionOf(namespace));
      return checkpoint ? [[name, term ? withDoubt(checkpoint, term, name, hasListed) : checkpoint]] : [];
    }),
  );
}

/** It stays as the Lease has it until this replica has got as far. */
function reachedBy(
  kind: Kind,
  term: Term | undefined,
  namespace: string | undefined,
  { owed, doubtful }: Open = { owed: [], doubtful: [] },
): Checkpoint | undefined {
  const { cache, deletions } = kind;
  const name = deletions.watchName(namespace);
  const known = onLease(deletions, term?.slot, name);
  const hasEnded = cache.isServed === false && !cache.positionOf(namespace);
  const position = hasEnded ? (cache.reflectorOf(namespace)?.endedAt ?? known?.version) : cache.positionOf(namespace);
  if (!term || term !== deletions.terms.get(term.slot) || !position) return known;
  // To name them as pending would have a finished cleanup run again, and to pass them would lose one.
  const limits = doubtful.map(({ after }) => after).concat(kind.skippedFrom(term, name) ?? []);
  const reached = limits.reduce(earlier, position);
  const isAbsent = hasEnded && limits.length === 0;
  if (known && !isAbsent && isLater(known.version, reached)) return stillPending(known, kind);
  const checkpoint = checkpointOf(reached, owed);
  const namesAll = owed.length === (checkpoint.pending?.length ?? 0);
  return isAbsent && namesAll ? { ...checkpoint, isAbsent } : checkpoint;
}

/** Those that a term has found for its objects. */
export const inheritedBy = ({ slot, origin: { inherited } }: Term): Checkpoints[] =>
  slot === undefined ? [...inherited.values()] : [inherited.get(slot) ?? []].flat();

/** A replica that was killed may have got past its checkpoint. That is handed on until some watch has got as far. */
function withDoubt(
  { unsureUntil: _, ...checkpoint }: Checkpoint,
  term: Term,
  watch: string,
  hasListed: boolean,
): Checkpoint {
  // No replica has been active since this one began to list.
  if (hasListed && !term.origin.isTakeover) return checkpoint;
  const former = inheritedBy(term);
  const wereFinal = former.length > 0 && former.every(({ isFinal }) => isFinal);
  const doubts = wereFinal ? checkpointsOf(watch, former).map(({ unsureUntil }) => unsureUntil) : [term.origin.since];
  const unsureUntil = doubts.reduce<string>((last, it) => (it && isLater(it, last) ? it : last), checkpoint.version);
  return unsureUntil === checkpoint.version ? checkpoint : { ...checkpoint, unsureUntil };
}

/** For a watch at `position`, with these deletions still to be dealt with. */
export function checkpointOf(position: string, pending: readonly Deletion[]): Checkpoint {
  if (pending.length === 0) return { version: position };
  const since = pending.map(({ after }) => after).reduce(earlier, position);
  return pending.length > MOST_PENDING
    ? { version: since }
    : { version: position, since, pending: pending.map(({ uid }) => uid) };
}

/** A replica whose watch is behind the checkpoint can still deal with what that names. */
function stillPending(known: Checkpoint, { isAccountedFor }: Kind): Checkpoint {
  const { since, pending: named = [], ...settled } = known;
  const pending = named.filter((uid) => !isAccountedFor(uid));
  return pending.length > 0 ? { ...known, pending } : settled;
}

/**
 * As sharding is turned off, or the namespaces change, several checkpoints become one. With none, standbys would
 * forget what is owed.
 */
function onLease({ checkpoints }: Deletions, slot: Slot, watch: string): Checkpoint | undefined {
  const its = checkpoints.get(slot);
  const version = earliestOf(watch, slot !== undefined || its ? [its] : [...checkpoints.values()]);
  return its?.watches[watch] ?? (version === undefined ? undefined : { version });
}
