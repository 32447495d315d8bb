import { messageOf } from '../../common/errors.js';
import { backoff, sleep } from '../../common/time.js';
import type { KindPort } from '../../controller/kind-context.js';
import type { KindPlugin } from '../../controller/kind-plugin.js';
import { hasCode, retryAfter } from '../../kube/api-error.js';
import { isLater } from '../../kube/object.js';
import { type Checkpoints, checkpointsOf, earliestOf } from '../../peering/checkpoints.js';
import type { Origin, Term } from '../../peering/gate.js';
import type { BySlot } from '../../peering/slots.js';
import type { EntryState } from '../../plan/entry.js';
import type { Listing } from '../../watch/cache.js';
import { END } from '../../watch/reflector.js';
import { Snapshot } from '../../watch/snapshot.js';
import type { Span } from '../../watch/store.js';
import { checkpointsFor, inheritedBy } from './checkpoints.js';
import { deletedIn } from './history.js';

/** No object of the kind is handled until the history has been read. */
const MOST_TRIES = 5;

const during = ({ after, by }: Span): string =>
  by === END ? `after resourceVersion ${after}` : `between resourceVersions ${after} and ${by}`;

/** Finds the deletions that no replica has seen, and warns where it cannot. */
export class Recall implements KindPlugin {
  readonly atStart: Promise<void>[] = [];
  /** By namespace, what recalls the deletions that a list outside a term has skipped. */
  readonly #recalls = new Map<string | undefined, (checkpoints: BySlot<Checkpoints>) => Promise<void>>();
  /** By closing term and watch, the version after which a list has skipped deletions. The next replica recalls them. */
  readonly #skipped = new WeakMap<Term, Map<string, string>>();

  constructor(private readonly context: KindPort) {
    context.cache.onList((listing) => this.#onList(listing));
  }

  readonly checkpoints: KindPlugin['checkpoints'] = (terms) => {
    const { cache, deletions, stateStore, external } = this.context;
    // A late watch may show a Secret that the former replica deleted when it moved the state back onto the object.
    const isCurrent = !this.#needsHistory || external?.cache.isCaughtUp(external.store.namespace);
    // One that is older than the state on the object is about to be deleted.
    const staysExternal = (entry?: EntryState): boolean => !this.#needsHistory || entry?.remembered !== undefined;
    const isAccountedFor = (uid: string, entry?: EntryState): boolean =>
      stateStore.ended.has(uid) || Boolean(isCurrent && staysExternal(entry) && external?.store.has(uid));
    const skippedFrom = (term: Term, watch: string): string | undefined => this.#skipped.get(term)?.get(watch);
    return checkpointsFor({ cache, deletions, isAccountedFor, skippedFrom }, terms);
  };

  async prepare({ inherited }: Origin): Promise<void> {
    const { host, config } = this.context;
    const holdsNoFinalizer = config.changes.some(({ type, finalizer }) => type === 'delete' && !finalizer);
    const cause = "a standalone operator has no Lease to note that on, so it needs the store 'external'";
    if (host.settings.standalone && holdsNoFinalizer && this.#needsHistory)
      this.#warnOfGap(undefined, 'before this start', cause);
    for (const recall of this.#recalls.values()) await recall(inherited);
  }

  /** External state outlasts its object, and tells by itself what is owed. */
  get #needsHistory(): boolean {
    return this.context.stateStore.store !== 'external';
  }

  #onList(listing: Listing): void {
    if (!this.#needsHistory) return;
    const isBack = this.context.cache.isServed === false;
    const { namespace, version, position } = listing;
    const { deletions } = this.context;
    const watch = deletions.watchName(namespace);
    const terms = [...deletions.terms.values()].filter(({ closing }) => !closing.aborted);
    if (terms.every(({ slot }) => slot !== undefined)) {
      // At the start it asks at once, before the history expires. A standby that relists may never need to.
      const hasCheckpoint = earliestOf(watch, [...deletions.checkpoints.values()]) !== undefined;
      let asked = !position && !isBack && hasCheckpoint ? this.#recall(listing, deletions.checkpoints) : undefined;
      if (asked) this.atStart.push(asked);
      // At the end, where a `prepare` that is under way still comes to it.
      this.#recalls.delete(namespace);
      this.#recalls.set(namespace, (checkpoints) => (asked ??= this.#recall(listing, checkpoints)));
    }
    const lags = ({ origin: { isTakeover, since } }: Term): boolean =>
      !position || Boolean(isTakeover && since && isLater(since, position));
    for (const term of deletions.terms.values()) {
      const from = term.closing.aborted && lags(term) && (position ?? earliestOf(watch, inheritedBy(term)));
      if (from) this.#skipped.set(term, new Map([[watch, from], ...(this.#skipped.get(term) ?? [])]));
    }
    // In a term it is too late to ask the history: a later object of the same name may have been handled already.
    const start = earliestOf(watch, terms.filter(lags).flatMap(inheritedBy));
    if (!start || isBack || !isLater(version, start)) return;
    const cause = position
      ? 'the watch expired before it had caught up with the former active replica'
      : 'they could not be listed when this replica became active';
    this.#warnOfGap(namespace, during({ after: position ?? start, by: version }), cause);
  }

  /** Asks the server's history for the deletions since the last checkpoints, which a list has skipped. */
  async #recall(listing: Listing, checkpoints: BySlot<Checkpoints>, tries = 1): Promise<void> {
    const { namespace, version } = listing;
    const { cache, host, deletions } = this.context;
    const watch = deletions.watchName(namespace);
    const others = [...checkpoints].flatMap(([slot, its]) =>
      deletions.terms.get(slot)?.closing.aborted === false ? [] : its,
    );
    const after = earliestOf(watch, others);
    if (!after) return;
    const skipped = { after, by: version };
    if (version === END) {
      const isSettled = checkpointsOf(watch, others).every(({ isAbsent, pending }) => isAbsent && !pending);
      if (!isSettled && !cache.isServed)
        this.#warnOfGap(namespace, during(skipped), 'the kind has gone, and its history with it');
      return;
    }
    try {
      for await (const object of deletedIn(host, cache, namespace, skipped))
        deletions.noteRecalled(new Snapshot(object, cache.scope.keepsManagedFields?.(object) ?? false), checkpoints);
    } catch (error) {
      if (host.signal.aborted) return;
      if (hasCode(error, 403, 404, 410) || tries === MOST_TRIES)
        return this.#warnOfGap(namespace, during(skipped), messageOf(error));
      await sleep(retryAfter(error) + backoff(tries, { min: 200, max: 2000 }), host.signal);
      await this.#recall(listing, checkpoints, tries + 1);
    }
  }

  #warnOfGap(namespace: string | undefined, when: string, cause: string): void {
    this.context.host.log.warn(
      `Cannot tell whether any ${this.context.deletions.watchName(namespace)} were deleted without the finalizer ${when}. If so, no delete handler runs for them: ${cause}`,
    );
  }
}
