import type { WatchedKind } from '../handlers/definition.js';
import { resourceName } from '../kube/kind.js';
import type { Checkpoint, Checkpoints } from '../peering/checkpoints.js';
import type { Term } from '../peering/gate.js';
import { BySlot } from '../peering/slots.js';
import { isCached } from '../plan/entry.js';
import { type Deletion, handoverOf, keepsEntry, type Takeover } from '../plan/handover.js';
import type { Cache } from '../watch/cache.js';
import { END } from '../watch/reflector.js';
import type { Snapshot } from '../watch/snapshot.js';
import { spanOf } from '../watch/store.js';
import type { Entries, Entry } from './entries.js';
import { refOf } from './existence.js';
import type { StateStore } from './state-store.js';

export interface DeletionsHost {
  readonly config: Pick<WatchedKind, 'kind' | 'changes'>;
  readonly stateStore: Pick<StateStore, 'store' | 'ended'>;
  readonly cache: Pick<Cache, 'isCaughtUp' | 'isServed'>;
}

/** Sees that each object which has left the cache is dealt with by one replica: not by two, and not by none. */
export class Deletions {
  /** Whether the kind has delete handlers. */
  readonly areHandled: boolean;
  /** As the Lease has them now. */
  checkpoints = new BySlot<Checkpoints>();
  #isLedByAnother = false;
  /** The last terms in which this replica has begun to handle the kind. */
  readonly terms = new BySlot<Term>();

  constructor(
    private readonly context: DeletionsHost,
    readonly entries: Entries,
    private readonly drop: (entry: Entry) => void,
  ) {
    this.areHandled = context.config.changes.some(({ type }) => type === 'delete');
  }

  /** On every replica, for each change of the Leases. */
  follow(checkpoints: BySlot<Checkpoints>, isLedByAnother: boolean): void {
    [this.checkpoints, this.#isLedByAnother] = [checkpoints, isLedByAnother];
    this.dropHandled();
  }

  begin(terms: BySlot<Term>): void {
    for (const [slot, term] of terms) this.terms.set(slot, term);
    for (const entry of this.entries.gone) {
      const term = terms.of(entry.key);
      if (term) entry.note({ type: 'termBegan', takeover: this.#takeover(term, entry.key) });
    }
  }

  /** For an object that has just left the cache. `term` is set while the kind is being handled. */
  note(entry: Entry, term: Term | undefined, hasCaughtUp: boolean): void {
    // Its cleanup may have run from its external state, before the watch told of it.
    if (this.context.stateStore.ended.get(entry.uid) === 'unseen') return void this.drop(entry);
    if (!term) return void (this.#keeps(entry) || this.drop(entry));
    const isCaughtUp = hasCaughtUp || this.context.cache.isCaughtUp(refOf(entry.key).namespace);
    entry.note({ type: 'leftInTerm', term, isCaughtUp, takeover: this.#takeover(term, entry.key) });
  }

  /** For one that no watch has told of. It is kept if these checkpoints leave it to this replica. */
  noteRecalled(last: Snapshot, checkpoints: BySlot<Checkpoints>): void {
    if (this.#isInTerm(last.key)) return;
    const deletion: Deletion = { uid: last.uid, ...spanOf(last.resourceVersion) };
    const known = this.entries.find(last.key, last.uid);
    const checkpoint = this.#checkpointIn(checkpoints.of(last.key), last.key);
    if (known ? known.isCached : !checkpoint || handoverOf(deletion, checkpoint) === 'handled') return;
    this.entries.put(last, { type: 'recalled', last, deletion });
  }

  /** Of the objects that this replica does not handle, it forgets the deletions that are certain not to fall to it. */
  dropHandled(): void {
    for (const entry of this.entries.gone) if (!this.#isInTerm(entry.key) && !this.#keeps(entry)) this.drop(entry);
  }

  /** The one that covers an object. */
  #checkpointIn(checkpoints: Checkpoints | undefined, key: string): Checkpoint | undefined {
    const watches = checkpoints?.watches ?? {};
    const found = watches[this.watchName(refOf(key).namespace)] ?? watches[this.watchName(undefined)];
    return found?.isAbsent && this.context.cache.isServed === false ? { ...found, version: END } : found;
  }

  #isInTerm(key: string): boolean {
    return this.terms.of(key)?.closing.aborted === false;
  }

  watchName(namespace: string | undefined): string {
    return resourceName(this.context.config.kind) + (namespace ? `/${namespace}` : '');
  }

  /** What is owed to an orphan, or to an object with external state, is found again by the sweep. */
  #keeps({ key, state }: Entry): boolean {
    if (!this.areHandled || isCached(state) || !state.deletion) return false;
    return keepsEntry(state.deletion, this.#checkpointIn(this.checkpoints.of(key), key), this.#isLedByAnother);
  }

  #takeover({ origin }: Term, key: string): Takeover | undefined {
    if (!origin.isTakeover) return undefined;
    const inherited = origin.inherited.of(key);
    const { store } = this.context.stateStore;
    const isStateOnObject = store === 'status' || store === 'annotations';
    return { checkpoint: this.#checkpointIn(inherited, key), isFinal: inherited?.isFinal === true, isStateOnObject };
  }
}
