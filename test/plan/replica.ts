import { BoundedMap } from '../../runtime/common/bounded-map.js';
import { Deletions } from '../../runtime/controller/deletions.js';
import { Entries, type Entry } from '../../runtime/controller/entries.js';
import { takeTurn } from '../../runtime/controller/loop.js';
import { checkpointsFor } from '../../runtime/features/past-deletions/checkpoints.js';
import { define, type Store as StoreName, type WatchedKind } from '../../runtime/handlers/definition.js';
import type { Handler } from '../../runtime/handlers/handler.js';
import { Term } from '../../runtime/peering/gate.js';
import { BySlot } from '../../runtime/peering/slots.js';
import { isFinished, needsTurn, nextTurnAt, recheckAt } from '../../runtime/plan/entry.js';
import { concerns } from '../../runtime/plan/track.js';
import type { Input, KindPlan, Rest } from '../../runtime/plan/types.js';
import { Forms } from '../../runtime/state/form.js';
import { type CacheChange, Store, spanOf } from '../../runtime/watch/store.js';
import { isInScope, marks, type Stored, type ThingObject } from './stored.js';
import { Crash, TurnInMemory, WriteFailed } from './turn.js';
import type { World } from './world.js';

const ref = { key: 'a', uid: 'u' };

export interface Operator extends Partial<Pick<KindPlan, 'finalizers' | 'inheritedState' | 'hasStatusSubresource'>> {
  handlers: Record<string, Handler>;
  store?: StoreName;
}

/**
 * One process of the operator. It stands in for the watch, which lags, the Lease and the queue. What becomes of their
 * news is up to the runtime's own cache store, entries and deletions.
 */
export class Replica {
  /** How many versions the watch has delivered. */
  position: number;
  /** Until the watch gets here, it may lack what the replica before this one wrote. */
  staleUntil = 0;
  term: Term | undefined;
  may: Input['may'] = 'nothing';
  isQueued = false;
  isWorking = false;
  wakeAt = Infinity;
  rest: Rest | undefined;
  hasStoppingTasks = false;
  isDead = false;
  /** The version before the first that matched, if this replica saw it. */
  sawUnmatched: ThingObject | undefined;
  readonly kind: KindPlan;
  readonly store: StoreName;
  readonly stored: Stored;
  readonly cache: Store<ThingObject>;
  readonly #entries = new Entries();
  readonly #deletions: Deletions;

  constructor(
    readonly world: World,
    { handlers, store = 'status', ...kind }: Operator,
  ) {
    const config = define({ name: 'model', handlers: [handlers] }).kinds[0] as WatchedKind;
    const forms = new Forms(config.changes.map(({ filter }) => filter.field));
    const defaults = { finalizers: [marks.finalizer], hasStatusSubresource: true };
    this.kind = { ...config, forms, marks, ...defaults, ...kind };
    [this.store, this.stored, this.position] = [store, world.stored, world.stored.versions.length];
    const positionOf = () => `${this.position}`;
    this.cache = new Store({
      get hasSelectors() {
        return world.hasSelectors;
      },
      isBookkeeping: false,
      keepsManagedFields: () => true,
      trim: (object) => object,
      positionOf,
      changed: (change) => this.#onChange(change),
      delivered: () => {},
    });
    this.#deletions = new Deletions(
      {
        config,
        stateStore: { store, ended: new BoundedMap(1) },
        cache: { isCaughtUp: () => !this.isStale, isServed: true },
      },
      this.#entries,
      (entry) => this.#drop(entry),
    );
    this.#list();
    this.#followLease();
  }

  get entry() {
    return this.#entries.first(ref.key);
  }

  get cached() {
    return this.cache.snapshots.get(ref.key);
  }

  get isStale() {
    return this.position < this.staleUntil;
  }

  /** The first list, and the server's history of what that has skipped. */
  #list() {
    const { versions, live, lease } = this.stored;
    if (live && isInScope(live)) return this.cache.takeList('', [this.cache.pack(live)], `${this.position}`);
    const left = versions[versions.findLastIndex((it) => isInScope(it) && it !== this.stored.last) + 1];
    if (!left || Object.keys(lease.watches).length === 0 || this.store === 'external') return;
    const deletion = { uid: ref.uid, ...spanOf(left.metadata.resourceVersion) };
    this.#entries.put(ref, { type: 'recalled', last: this.cache.pack(left), deletion });
  }

  /** The next watch event, if there is one. */
  deliver() {
    const [before, object] = [this.stored.versions[this.position - 1], this.stored.versions[this.position]];
    if (!before || !object) return false;
    if (isInScope(object) && !(this.stored.isGone && object === this.stored.last))
      this.cache.takeEvent('MODIFIED', object);
    else if (isInScope(before)) this.cache.takeEvent('DELETED', object);
    this.position++;
    return true;
  }

  /** The answer to a request. */
  absorb(object: ThingObject, isSelected = false) {
    this.cache.takeAnswer(object, `${this.position}`, isSelected);
  }

  #onChange(change: CacheChange<ThingObject>) {
    const { object, gone } = change;
    const previous = change.previous?.content<ThingObject>();
    const isMatch = concerns(this.kind.changes, object);
    if (isMatch && !this.entry?.state.hasMatched) this.sawUnmatched = previous;
    const entry = this.#entries.put(ref, { type: 'changed', change, isMatch, kind: this.kind });
    const term = this.may === 'handle' ? this.term : undefined;
    if (gone) this.#deletions.note(entry, term, false);
    const endsTasks = gone || (object.metadata.deletionTimestamp && !previous?.metadata.deletionTimestamp);
    if (term && endsTasks && this.world.hasTasks) this.hasStoppingTasks = true;
    this.isQueued = true;
  }

  #drop(entry: Entry) {
    this.#entries.drop(entry, this.store);
    this.sawUnmatched = undefined;
  }

  #followLease() {
    const isLedByAnother = this.world.replicas.some((other) => other !== this && other.may !== 'nothing');
    this.#deletions.follow(new BySlot([[undefined, this.stored.lease]]), isLedByAnother);
  }

  begin() {
    const { stored } = this;
    this.staleUntil = stored.versions.length;
    const inherited = new BySlot([[undefined, stored.lease]]);
    this.term = new Term(() => true, { isTakeover: true, since: `${this.staleUntil}`, inherited });
    stored.lease = { ...stored.lease, isFinal: false };
    [this.may, this.isQueued] = ['handle', true];
    this.#deletions.begin(new BySlot([[undefined, this.term]]));
    if (this.entry?.isCached) this.entry.note({ type: 'termBegan' });
    this.sweep();
  }

  sweep() {
    const { external, live } = this.stored;
    const isHeldOutside = live && !isInScope(live) && live.metadata.finalizers?.length;
    if (this.entry || !(external || isHeldOutside)) return;
    this.#entries.put(ref);
    this.isQueued = true;
  }

  renew(isFinal = false) {
    const positionOf = () => `${this.position}`;
    const kind = {
      cache: { isServed: true, watchedNamespaces: [undefined], positionOf, reflectorOf: () => undefined },
      isAccountedFor: () => this.stored.external !== undefined,
      skippedFrom: () => undefined,
      deletions: this.#deletions,
    };
    const [watches = []] = this.#deletions.areHandled ? checkpointsFor(kind, [this.term]) : [];
    this.stored.lease = { watches: Object.fromEntries(watches), isFinal };
    for (const replica of this.world.replicas) replica.#followLease();
  }

  release() {
    [this.may, this.wakeAt, this.hasStoppingTasks] = ['nothing', Infinity, false];
    this.term?.end(new Error('released'));
    this.renew(true);
  }

  wake(handlerId: string, cause?: string) {
    if (!this.entry?.isCached || this.may !== 'handle') return;
    this.entry.note({ type: 'woken', handlerId, cause });
    this.isQueued = true;
  }

  get isDue() {
    return this.may === 'handle' && (this.isQueued || this.wakeAt <= this.stored.now);
  }

  async work() {
    const { entry, stored } = this;
    this.isQueued = false;
    if (entry && !needsTurn(entry.state, this.cached?.resourceVersion)) return;
    this.wakeAt = Infinity;
    if (!entry) return;
    if (recheckAt(entry.state) <= stored.now) entry.note({ type: 'rechecked', live: stored.live });
    entry.note({ type: 'turnBegan' });
    this.isWorking = true;
    this.rest = await takeTurn(new TurnInMemory(this, entry)).catch((error): Rest => {
      if (!(error instanceof Crash || error instanceof WriteFailed)) throw error;
      return { type: 'rest', retryAt: stored.now + 200, requeueAt: Infinity };
    });
    this.isWorking = false;
    if (this.rest.problem) this.world.log(`problem: ${this.rest.problem}`);
    if (isFinished(entry.state, this.rest)) this.#drop(entry);
    entry.note({ type: 'turnEnded', now: stored.now });
    this.wakeAt = nextTurnAt(entry.state, this.rest);
    if (this.may === 'finish') this.release();
  }
}
