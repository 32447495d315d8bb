import { coalesced } from '../common/async.js';
import { messageOf } from '../common/errors.js';
import { type Marks, marksOf } from '../common/names.js';
import { Queue, type Worker } from '../common/queue.js';
import { millisecondsOf } from '../common/settings.js';
import { backoff } from '../common/time.js';
import type { ConditionSchema } from '../context/conditions.js';
import type { HandlerHost } from '../context/host.js';
import type { WatchedKind } from '../handlers/definition.js';
import { titleOfKind } from '../handlers/names.js';
import { confirmedGet } from '../kube/absence.js';
import { retryAfter } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import { type KubeObject, keyOf } from '../kube/object.js';
import type { Term, Terms } from '../peering/gate.js';
import { BySlot } from '../peering/slots.js';
import { isFinished, needsTurn, nextTurnAt, recheckAt } from '../plan/entry.js';
import { concerns } from '../plan/track.js';
import type { KindPlan, Rest } from '../plan/types.js';
import { KOPF_FINALIZER } from '../state/bookkeeping.js';
import type { Subject } from '../state/external.js';
import type { ExternalCache } from '../state/external-cache.js';
import type { Subject as Troubled } from '../telemetry/reports.js';
import type { Cache } from '../watch/cache.js';
import type { CacheChange } from '../watch/store.js';
import { Deletions } from './deletions.js';
import { Entries, type Entry } from './entries.js';
import { factsOf, refOf } from './existence.js';
import type { KindPort } from './kind-context.js';
import type { KindPlugin, Permits } from './kind-plugin.js';
import { takeTurn } from './loop.js';
import { Performer } from './perform.js';
import { StateStore } from './state-store.js';

/** After so many errors in a row, the object gets an Event. */
const STUCK_AFTER = 3;

/** One kind: changes of its cache come in, and turns go out. */
export class Controller implements KindPort {
  readonly marks: Marks;
  readonly finalizers: readonly string[];
  readonly conditionSchema: ConditionSchema = { undeclared: new Set(), longestMessage: Infinity };
  readonly stateStore: StateStore;
  readonly queue: Queue;
  readonly deletions: Deletions;
  readonly plugins: KindPlugin[] = [];
  /** When each object's next retry is due. */
  readonly retries = new Map<string, number>();
  readonly #entries = new Entries();
  readonly #inFlight = new Map<string, Set<Promise<unknown>>>();
  /** Those in which it handles now. */
  readonly #terms = new BySlot<Term>();
  /** Those in which the caches had caught up before a later term made them count as stale again. */
  readonly #caughtUp = new WeakSet<Term>();
  /** Those whose namesake has been told that it waits for them. */
  readonly #awaited = new WeakSet<Entry>();
  #plan: Promise<KindPlan> | undefined;

  constructor(
    readonly host: HandlerHost,
    readonly config: WatchedKind,
    readonly cache: Cache,
    readonly external: ExternalCache | undefined,
  ) {
    this.marks = marksOf(host.settings);
    const replacesKopf = host.definition.adopt.kopf && config.changes.length > 0;
    this.finalizers = replacesKopf ? [this.marks.finalizer, KOPF_FINALIZER] : [this.marks.finalizer];
    this.stateStore = new StateStore(host, config, this.marks, external, this.plugins);
    const name = resourceName(config.kind);
    this.queue = new Queue(
      host.settings.concurrency,
      (key, worker) => this.#work(key, worker),
      (waited) => host.metrics.leftQueue(name, waited / 1000),
      host.clock,
    );
    this.deletions = new Deletions(this, this.#entries, (entry) => this.#drop(entry));
    cache.onChange((change) => this.#onChange(change));
    external?.onChange((subject, isGone) => this.#onExternalChange(subject, isGone));
  }

  get isHandling(): boolean {
    return this.#terms.size > 0;
  }

  /** It asks the term: in a process that has just thawed, one may be over before any timer has said so. */
  handles(key: string): boolean {
    return this.#terms.of(key)?.isHeld ?? false;
  }

  async begin(terms: Terms): Promise<void> {
    if (!this.config.isHandled) return;
    if (!this.cache.watchedNamespaces.some((namespace) => this.#mayLag(namespace)))
      for (const term of this.#terms.values()) this.#caughtUp.add(term);
    if (terms[0].origin.isTakeover && this.config.changes.length > 0) this.cache.markStale();
    if (this.external && this.config.changes.length > 0 && !this.external.cache.isSynced)
      await this.external.cache.synced;
    await Promise.all(this.plugins.map((plugin) => plugin.prepare?.(terms[0].origin)));
    const begun = new BySlot(terms.filter(({ closing }) => !closing.aborted).map((term) => [term.slot, term]));
    if (begun.size === 0) return;
    this.deletions.begin(begun);
    for (const [slot, term] of begun) {
      this.#terms.set(slot, term);
      term.closing.addEventListener('abort', () => this.#end(term));
    }
    for (const plugin of this.plugins) plugin.begin?.();
    for (const { key } of this.#entries.gone) if (begun.of(key)) this.queue.add(key, 'backlog');
    for (const { key, uid } of this.cache.snapshots()) {
      const entry = begun.of(key) && this.#entries.find(key, uid);
      if (!entry) continue;
      entry.note({ type: 'termBegan' });
      this.queue.add(key, 'backlog');
      this.#show(entry);
    }
  }

  async settled(term: Term | undefined): Promise<void> {
    const plugins = this.plugins.map((plugin) => plugin.settled?.(term));
    await Promise.all([this.queue.settled(term?.covers ?? (() => true)), ...plugins]);
  }

  wake(key: string, handlerId: string, cause: string | undefined, priority?: 'backlog'): void {
    const entry = this.handles(key) && this.#cachedEntry(key);
    if (!entry) return;
    entry.note({ type: 'woken', handlerId, cause });
    this.queue.add(key, priority);
  }

  hold({ metadata }: KubeObject): number | undefined {
    const entry = this.#entries.find(keyOf(metadata), metadata.uid);
    if (!entry) return undefined;
    const { generation } = this.cache.read(metadata)?.metadata ?? metadata;
    const [leaseDuration, now] = [millisecondsOf(this.host.settings, 'leaseDuration'), this.host.clock.now()];
    entry.note({ type: 'blocked', generation, leaseDuration, now });
    return entry.state.memory.heldUntil - now;
  }

  /** Follows a write that a handler makes through its `api`. */
  observe(key: string, write: Promise<KubeObject>): Promise<KubeObject> {
    const noted = write.then((object) => {
      const entry = this.#entries.find(keyOf(object.metadata), object.metadata.uid);
      if (entry) this.noteWrite(entry, object);
      return object;
    });
    return this.follow(key, noted);
  }

  follow<T>(key: string, write: Promise<T>): Promise<T> {
    const writes = this.#inFlight.get(key) ?? new Set();
    this.#inFlight.set(key, writes.add(write));
    return write.finally(() => writes.delete(write) && writes.size === 0 && this.#inFlight.delete(key));
  }

  writesInFlight(key: string): Promise<unknown> | undefined {
    const writes = this.config.changes.length > 0 ? this.#inFlight.get(key) : undefined;
    return writes && Promise.allSettled(writes);
  }

  noteWrite(entry: Entry, object: KubeObject): void {
    // The handlers of a term that is closing may still write.
    if (this.deletions.terms.of(entry.key)?.over.aborted === false)
      entry.note({ type: 'handlerWrote', object, kind: this.config });
  }

  entryOf(key: string, uid: string): Entry | undefined {
    return this.#entries.recent(key, uid);
  }

  fail(entry: Entry, what: string, error: unknown): void {
    const message = messageOf(error);
    this.host.reports.raise(this.#subjectOf(entry.key), `${what}, and keeps trying: ${message}`);
    entry.note({ type: 'failed' });
    const object = entry.state.errorsInARow === STUCK_AFTER && this.cache.read(refOf(entry.key));
    if (object) this.host.reports.events.record(object, { type: 'Warning', reason: 'OperatorStuck', message });
  }

  recover(entry: Entry): void {
    if (entry.state.errorsInARow > 0) this.host.reports.recover(this.#subjectOf(entry.key));
    entry.note({ type: 'recovered' });
  }

  #subjectOf(key?: string): Troubled {
    return { area: 'object', resource: titleOfKind(this.host.definition, this.config.kind), key };
  }

  #end(term: Term): void {
    this.#terms.delete(term.slot);
    for (const plugin of this.plugins) plugin.end?.(term);
    void this.#dropUnhandled();
  }

  /** Once for all the terms that end together, since it goes through every key. */
  readonly #dropUnhandled = coalesced(async () => {
    const isUnhandled = (key: string): boolean => !this.handles(key);
    this.queue.clear(isUnhandled);
    // They are another replica's to mend, and to tell of.
    this.host.reports.clear(this.#subjectOf(), ({ key }) => isUnhandled(key));
    for (const key of this.retries.keys()) if (isUnhandled(key)) this.retries.delete(key);
    this.deletions.dropHandled();
  });

  #onChange(change: CacheChange<KubeObject>): void {
    const { snapshot, object, gone, listed } = change;
    const { changes } = this.config;
    const mayMatch = changes.length > 0 && !this.#entries.find(snapshot.key, snapshot.uid)?.state.hasMatched;
    const isMatch = mayMatch && this.host.within(() => concerns(changes, object));
    const kind = { changes, marks: this.marks };
    const entry = this.#entries.put(snapshot, { type: 'changed', change, isMatch, kind });
    const term = this.#terms.of(snapshot.key);
    if (gone) this.deletions.note(entry, term, term !== undefined && this.#caughtUp.has(term));
    if (!term) return;
    this.queue.add(snapshot.key, listed ? 'backlog' : 'fresh');
    this.#show(entry, object);
  }

  /** Plugins cannot wait for the object's turn: its key may be locked, or far back in the queue. */
  #show(entry: Entry, known?: KubeObject): void {
    const term = this.plugins.some(({ see }) => see) && this.#terms.of(entry.key);
    if (!term) return;
    const snapshot = entry.isCached ? this.cache.snapshot(entry.key) : undefined;
    const hasPredecessor = this.deletions.areHandled && this.#entries.first(entry.key) !== entry;
    const object = snapshot && (known ?? snapshot.object());
    for (const plugin of this.plugins) plugin.see?.(entry, object, term, hasPredecessor);
  }

  #cachedEntry(key: string): Entry | undefined {
    const snapshot = this.cache.snapshot(key);
    return snapshot && this.#entries.find(key, snapshot.uid);
  }

  #onExternalChange(subject: Subject, isGone: boolean): void {
    if (!this.handles(subject.key) || subject.resource !== resourceName(this.config.kind)) return;
    const entry = this.#entries.find(subject.key, subject.uid);
    if (this.external?.isCopy(subject.uid)) this.revisit(subject.key, 'backlog');
    if (!entry || !(isGone || entry.state.memory.reported)) return;
    entry.note({ type: 'stateChanged' });
    this.queue.add(subject.key);
  }

  revisit(key: string, priority?: 'backlog'): void {
    const entry = this.handles(key) && this.#cachedEntry(key);
    if (!entry) return;
    entry.note({ type: 'stateChanged' });
    this.queue.add(key, priority);
  }

  addOrphan(key: string, uid: string): void {
    if (this.#entries.find(key, uid) || !this.handles(key)) return;
    this.#entries.put({ key, uid });
    this.queue.add(key, 'backlog');
    this.#showSuccessor(key);
  }

  /** The permits hear of a visit that comes to nothing too, since room may have been kept for it. */
  #work(key: string, worker: Worker): Promise<void> {
    const permits = this.plugins.find(({ permitsOfTurn }) => permitsOfTurn)?.permitsOfTurn?.(key);
    const visit = this.#visit(key, worker, permits);
    return permits ? visit.finally(() => permits.endTurn()) : visit;
  }

  async #visit(key: string, worker: Worker, permits: Permits | undefined): Promise<void> {
    const term = this.#terms.of(key);
    const entry = this.#entries.first(key);
    if (!term?.mayHandle(key) || !entry) return;
    if (recheckAt(entry.state) <= this.host.clock.now()) await this.#recheck(entry, term);
    if (!needsTurn(entry.state, this.cache.snapshot(key)?.resourceVersion)) return;
    entry.note({ type: 'turnBegan' });
    const rest = await this.#takeTurn(entry, term, worker, permits);
    const { retryAt, dropsEntry } = rest;
    if (isFinished(entry.state, rest)) this.#drop(entry);
    if (term.closing.aborted) return;
    const isDue = retryAt === 0 || (dropsEntry && this.#entries.first(key) !== undefined);
    if (retryAt === Infinity) this.retries.delete(key);
    else this.retries.set(key, retryAt);
    if (isDue) this.queue.add(key);
    else if (!entry.isCached && !dropsEntry) this.#tellSuccessor(entry);
    entry.note({ type: 'turnEnded', now: this.host.clock.now() });
    this.queue.addAt(key, isDue ? Infinity : nextTurnAt(entry.state, rest));
  }

  /** A proxy, or an API server that lags, may answer NotFound for an object that is there. No event would ever follow. */
  async #recheck(entry: Entry, term: Term): Promise<void> {
    const log = this.host.log.child({ kind: this.config.kind.kind, object: entry.key });
    const live = await confirmedGet(this.cache.resource, refOf(entry.key), { signal: term.over }).catch((error) => {
      if (!term.over.aborted) log.warn(`Cannot check that it is gone: ${messageOf(error)}`);
    });
    if (entry.state.presence !== 'vanished') return;
    entry.note({ type: 'rechecked', live: live || undefined });
    if (!live || entry.state.presence === 'vanished') return;
    log.warn('The API server has said that it is gone, and now has it. It is handled again');
    this.cache.absorb(live);
  }

  async #takeTurn(entry: Entry, term: Term, worker: Worker, permits: Permits | undefined): Promise<Rest> {
    const mayBeStale =
      entry.state.verifiedIn !== term && !this.#caughtUp.has(term) && this.#mayLag(refOf(entry.key).namespace);
    let performer: Performer | undefined;
    try {
      this.#plan ??= this.#makePlan();
      performer = new Performer(this, await this.#plan, entry, term, worker, mayBeStale, permits);
      const rest = await takeTurn(performer);
      if (rest.problem) throw new Error(rest.problem);
      this.recover(entry);
      return rest;
    } catch (error) {
      if (term.mayHandle(entry.key)) this.fail(entry, 'cannot go on with it', error);
      const retryAt =
        this.host.clock.now() + retryAfter(error) + backoff(entry.state.errorsInARow, { min: 200, max: 30_000 });
      return { type: 'rest', retryAt, requeueAt: Infinity };
    } finally {
      performer?.report();
    }
  }

  async #makePlan(): Promise<KindPlan> {
    const { config, marks, finalizers } = this;
    const inheritedState = this.plugins.find(({ inheritedState }) => inheritedState)?.inheritedState;
    try {
      const [forms, { statusSubresource }] = await Promise.all([this.stateStore.forms(), factsOf(this.cache)]);
      // The kind is away, and may have one when it comes.
      if (statusSubresource === undefined) this.#plan = undefined;
      return { ...config, forms, marks, finalizers, inheritedState, hasStatusSubresource: statusSubresource ?? false };
    } catch (error) {
      this.#plan = undefined;
      throw error;
    }
  }

  /** Whether the caches may still lack what another replica wrote about objects in this namespace. */
  #mayLag(namespace: string | undefined): boolean {
    const externalLags = this.external && !this.external.cache.isCaughtUp(this.host.settings.homeNamespace);
    return this.config.changes.length > 0 && (!this.cache.isCaughtUp(namespace) || Boolean(externalLags));
  }

  #tellSuccessor(predecessor: Entry): void {
    const object = this.#awaited.has(predecessor) ? undefined : this.cache.read(refOf(predecessor.key));
    if (!object || object.metadata.uid === predecessor.uid) return;
    this.#awaited.add(predecessor);
    const message = 'It waits until the delete handlers of an earlier object of this name have succeeded';
    this.host.reports.tell({ level: 'warn', reason: 'AwaitingCleanup', message }, object);
  }

  #drop(entry: Entry): void {
    this.#entries.drop(entry, this.stateStore.store);
    if (entry.state.errorsInARow > 0) this.host.reports.clear(this.#subjectOf(entry.key));
    this.host.reports.clear({ area: 'run', uid: entry.uid });
    this.#showSuccessor(entry.key);
  }

  /** Its tasks wait while an earlier object of its name has an entry. */
  #showSuccessor(key: string): void {
    const successor = this.#cachedEntry(key);
    if (successor) this.#show(successor);
  }
}
