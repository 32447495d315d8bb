import { messageOf } from '../common/errors.js';
import { backoff, sleep } from '../common/time.js';
import { hasCode, retryAfter } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import { isLater, type KubeObject } from '../kube/object.js';
import { type Checkpoint, type Checkpoints, earliestOf } from '../peering/checkpoints.js';
import type { Term } from '../peering/gate.js';
import { BySlot, type Slot } from '../peering/slots.js';
import { checkpointOf, type Deletion, handoverAtTakeover, handoverOf, keepsEntry } from '../plan/handover.js';
import type { Handover } from '../plan/types.js';
import type { Listing } from '../watch/cache.js';
import type { CacheChange, Span } from '../watch/store.js';
import type { Entries, Entry } from './entries.js';
import { refOf } from './existence.js';
import type { KindContext } from './kind-context.js';

/** No object of the kind is handled until the history has been read. */
const MOST_TRIES = 5;

/** Sees that each object which has left the cache is dealt with by one replica: not by two, and not by none. */
export class Deletions {
  /** Whether the kind has delete handlers. */
  readonly areHandled: boolean;
  readonly recallsAtStart: Promise<void>[] = [];
  /** As the Lease has them now. */
  #checkpoints = new BySlot<Checkpoints>();
  #isLedByAnother = false;
  /** The last terms in which this replica has begun to handle the kind. */
  readonly #terms = new BySlot<Term>();
  /** By namespace, what recalls the deletions that a list outside a term has skipped. */
  readonly #recalls = new Map<string | undefined, (checkpoints: BySlot<Checkpoints>) => Promise<void>>();

  constructor(
    private readonly context: KindContext,
    private readonly entries: Entries,
    private readonly drop: (entry: Entry) => void,
  ) {
    this.areHandled = context.config.changes.some(({ type }) => type === 'delete');
    if (this.areHandled) context.cache.onList((listing) => this.#onList(listing));
  }

  /** On every replica, for each change of the Leases. */
  follow(checkpoints: BySlot<Checkpoints>, isLedByAnother: boolean): void {
    [this.#checkpoints, this.#isLedByAnother] = [checkpoints, isLedByAnother];
    this.dropHandled();
  }

  /** To be awaited before `begin`. */
  async recall(inherited: BySlot<Checkpoints>): Promise<void> {
    for (const recall of this.#recalls.values()) await recall(inherited);
  }

  begin(terms: BySlot<Term>): void {
    for (const [slot, term] of terms) this.#terms.set(slot, term);
    for (const entry of this.entries.gone) {
      const term = terms.of(entry.key);
      if (term) entry.handover = this.#handoverIn(term, entry);
    }
  }

  /** For an object that has just left the cache. `term` is set while the kind is being handled. */
  note(
    entry: Entry,
    { gone, object, span }: CacheChange<KubeObject>,
    term: Term | undefined,
    hasCaughtUp: boolean,
  ): void {
    entry.deletion = span && { uid: entry.uid, ...span };
    entry.handover = undefined;
    if (!term) return void (this.#keeps(entry) || this.drop(entry));
    // Versions of two kinds compare only within one etcd, so that of the Lease is the last resort.
    const { since } = term.origin;
    const isInTerm =
      hasCaughtUp ||
      entry.verifiedIn === term ||
      this.context.cache.isCaughtUp(object.metadata.namespace) ||
      (gone === 'deleted' && since !== undefined && isLater(object.metadata.resourceVersion, since));
    entry.handover = isInTerm ? 'unhandled' : this.#handoverIn(term, entry);
  }

  /** Of the objects that this replica does not handle, it forgets the deletions that are certain not to fall to it. */
  dropHandled(): void {
    for (const entry of this.entries.gone) if (!this.#isInTerm(entry.key) && !this.#keeps(entry)) this.drop(entry);
  }

  /** What the Lease is to say of this kind, by term and watch. It stays as it is until this replica has got as far. */
  checkpointsFor(terms: readonly (Term | undefined)[]): [string, Checkpoint][][] {
    const { cache, stateStore } = this.context;
    const pending = new Map<string, Deletion[]>();
    for (const entry of this.areHandled ? this.entries.gone : []) {
      // Where there is external state, that tells.
      if (!entry.deletion || (entry.handover ?? 'unhandled') !== 'unhandled' || stateStore.hasExternal(entry)) continue;
      const place = `${this.#terms.of(entry.key)?.slot} ${this.#watchOf(entry)}`;
      if (!pending.get(place)?.push(entry.deletion)) pending.set(place, [entry.deletion]);
    }
    return terms.map((term) =>
      (this.areHandled ? cache.watchedNamespaces : []).flatMap((namespace): [string, Checkpoint][] => {
        const [name, position] = [this.#watchName(namespace), cache.positionOf(namespace)];
        const known = this.#onLease(term?.slot, name);
        if (!term || term !== this.#terms.get(term.slot) || !position || (known && isLater(known.version, position)))
          return known ? [[name, known]] : [];
        return [[name, checkpointOf(position, pending.get(`${term.slot} ${name}`) ?? [])]];
      }),
    );
  }

  /** As sharding is turned off, the slots' checkpoints become one. With none, standbys would forget what is owed. */
  #onLease(slot: Slot, watch: string): Checkpoint | undefined {
    if (slot !== undefined || this.#checkpoints.has(undefined)) return this.#checkpoints.get(slot)?.watches[watch];
    const version = earliestOf(watch, [...this.#checkpoints.values()]);
    return version === undefined ? undefined : { version };
  }

  #isInTerm(key: string): boolean {
    return this.#terms.of(key)?.closing.aborted === false;
  }

  get #isStateOnObject(): boolean {
    const { store } = this.context.stateStore;
    return store === 'status' || store === 'annotations';
  }

  #watchName(namespace: string | undefined): string {
    return resourceName(this.context.config.kind) + (namespace ? `/${namespace}` : '');
  }

  #watchOf({ key }: Entry): string {
    return this.#watchName(this.context.cache.watchedNamespaces[0] && refOf(key).namespace);
  }

  /** What is owed to an orphan, or to an object with external state, is found again by the sweep. */
  #keeps(entry: Entry): boolean {
    if (!this.areHandled || !entry.deletion) return false;
    const checkpoint = this.#checkpoints.of(entry.key)?.watches[this.#watchOf(entry)];
    return keepsEntry(entry.deletion, checkpoint, this.#isLedByAnother);
  }

  #handoverIn({ origin }: Term, entry: Entry): Handover {
    if (!entry.deletion) return 'unknown';
    if (!origin.isTakeover) return 'unhandled';
    const inherited = origin.inherited.of(entry.key);
    const checkpoint = inherited?.watches[this.#watchOf(entry)];
    return handoverAtTakeover(entry.deletion, checkpoint, inherited?.isFinal === true, this.#isStateOnObject);
  }

  #onList(listing: Listing): void {
    if (!this.#isStateOnObject) return;
    const { namespace, version, position } = listing;
    const terms = [...this.#terms.values()].filter(({ closing }) => !closing.aborted);
    if (terms.every(({ slot }) => slot !== undefined)) {
      // At the start it asks at once, before the history expires. A standby that relists may never need to.
      const hasCheckpoint = earliestOf(this.#watchName(namespace), [...this.#checkpoints.values()]) !== undefined;
      let asked = !position && hasCheckpoint ? this.#recall(listing, this.#checkpoints) : undefined;
      if (asked) this.recallsAtStart.push(asked);
      // At the end, where a `recall` that is under way still comes to it.
      this.#recalls.delete(namespace);
      this.#recalls.set(namespace, (checkpoints) => (asked ??= this.#recall(listing, checkpoints)));
    }
    // In a term it is too late to ask the history: a later object of the same name may have been handled already.
    const lagging = terms.filter(
      ({ origin: { isTakeover, since } }) => !position || (isTakeover && since && isLater(since, position)),
    );
    const inherited = lagging.flatMap(({ slot, origin }) =>
      slot === undefined ? [...origin.inherited.values()] : origin.inherited.get(slot),
    );
    const start = earliestOf(this.#watchName(namespace), inherited);
    if (!start || !isLater(version, start)) return;
    const cause = position
      ? 'the watch expired before it had caught up with the former active replica'
      : 'they could not be listed when this replica became active';
    this.#warnOfGap(namespace, { after: position ?? start, by: version }, cause);
  }

  /** Asks the server's history for the deletions since the last checkpoints, which a list has skipped. */
  async #recall(listing: Listing, checkpoints: BySlot<Checkpoints>, tries = 1): Promise<void> {
    const { namespace, version } = listing;
    const { cache, host } = this.context;
    const watch = this.#watchName(namespace);
    const others = [...checkpoints].filter(([slot]) => this.#terms.get(slot)?.closing.aborted !== false);
    const after = earliestOf(
      watch,
      others.map(([, its]) => its),
    );
    if (!after) return;
    const skipped = { after, by: version };
    try {
      for (const { snapshot, span } of await cache.deletedIn(namespace, skipped)) {
        if (this.#isInTerm(snapshot.key)) continue;
        const deletion: Deletion = { uid: snapshot.uid, ...span };
        const known = this.entries.find(snapshot.key, snapshot.uid);
        const checkpoint = checkpoints.of(snapshot.key)?.watches[watch];
        if (known ? known.isCached : !checkpoint || handoverOf(deletion, checkpoint) === 'handled') continue;
        Object.assign(known ?? this.entries.put(snapshot.key, snapshot.uid, 'missing'), { last: snapshot, deletion });
      }
    } catch (error) {
      if (host.signal.aborted) return;
      if (hasCode(error, 403, 404, 410) || tries === MOST_TRIES)
        return this.#warnOfGap(namespace, skipped, messageOf(error));
      await sleep(retryAfter(error) + backoff(tries, { min: 200, max: 2000 }), host.signal);
      await this.#recall(listing, checkpoints, tries + 1);
    }
  }

  #warnOfGap(namespace: string | undefined, { after, by }: Span, cause: string): void {
    this.context.host.log.warn(
      `Cannot tell whether any ${this.#watchName(namespace)} were deleted without the finalizer between resourceVersions ${after} and ${by}. If so, no delete handler runs for them: ${cause}`,
    );
  }
}
