// The input of each decision, and a case for each action. Nothing is decided here.
import type { Worker } from '../common/queue.js';
import { backoff, sleep } from '../common/time.js';
import { PendingEdits } from '../context/edits.js';
import { deletingConditions } from '../context/kept-condition.js';
import { own } from '../diff/json.js';
import { confirmedGet } from '../kube/absence.js';
import { isRefusal, retryAfter } from '../kube/api-error.js';
import type { KubeObject } from '../kube/object.js';
import type { RequestOptions } from '../kube/resource.js';
import type { Term } from '../peering/gate.js';
import { handoverFor, isEchoHarmless, isGone } from '../plan/entry.js';
import { afterStep } from '../plan/next-action.js';
import { storesNothing } from '../plan/reconcile.js';
import { finalizerPatch } from '../plan/situation.js';
import { committed } from '../plan/stored-state.js';
import type { Action, Commit, Decision, Input, KindPlan, Rest, Run, Turn } from '../plan/types.js';
import { newTurn } from '../plan/types.js';
import { Version } from '../plan/version.js';
import { StateError, type Steps } from '../state/state.js';
import type { Notice } from '../telemetry/reports.js';
import type { Entry } from './entries.js';
import { cleanupsIn, factsOf, locate, objectFromState, refOf } from './existence.js';
import type { KindContext } from './kind-context.js';
import type { Permits } from './kind-plugin.js';
import { type TurnIo, writesAnswered } from './loop.js';
import { QueuedRun } from './queued-run.js';
import { endsEdits, Gone, Writer } from './writer.js';

export class Performer implements TurnIo {
  readonly #options: RequestOptions;
  /** There is no object, and its external state tells of a delete handler that has completed. */
  #hasCleanup = false;
  /** An orphan has none until it is read. */
  #writer: Writer | undefined;
  #version: Version | undefined;
  #edits: Input['edits'] = [];
  #run: QueuedRun | undefined;
  #state: Turn['state'];

  /** `mayBeStale` is as the turn began: what it has read stays stale, however soon the cache catches up. */
  constructor(
    private readonly context: KindContext,
    private readonly kind: KindPlan,
    private readonly entry: Entry,
    private readonly term: Term,
    private readonly worker: Worker,
    private mayBeStale: boolean,
    private readonly permits: Permits | undefined,
  ) {
    this.#options = { guard: term.assertHeld, signal: term.over };
    this.#openLatest();
  }

  writesInFlight(): Promise<unknown> | undefined {
    return this.context.writesInFlight(this.entry.key);
  }

  decide<A>(turn: Turn, rules: (input: Input) => Decision<A>): Decision<A> {
    const { context, entry, term } = this;
    const { store } = context.stateStore;
    const writer = this.#writer;
    const version = writer && this.#versionOf(writer.object);
    const isUndisturbed = writer?.isUndisturbed ?? false;
    const input: Input = {
      kind: this.kind,
      store,
      now: context.host.clock.now(),
      may: term.mayHandle(entry.key) ? 'handle' : term.isHeld ? 'finish' : 'nothing',
      mayBeStale: this.mayBeStale,
      presence: entry.state.presence,
      handover: handoverFor(entry.state),
      version,
      edits: this.#edits,
      isUndisturbed,
      isEchoHarmless: isUndisturbed && writer?.written !== undefined && isEchoHarmless(entry.state, store),
      hasStoppingTasks: context.plugins.some((plugin) => plugin.blocksCleanup?.(entry.key)),
      hasLeftovers: context.plugins.some((plugin) => plugin.chore?.(entry.uid)),
      usage: version && context.plugins.find((plugin) => plugin.usageOf)?.usageOf?.(version.object),
      isHeldBack: context.plugins.some((plugin) => plugin.holdsBack?.(entry.key)),
      memory: entry.state.memory,
      turn,
    };
    const decision = context.host.within(() => rules(input));
    this.#edits = [];
    entry.note({ type: 'decided', memory: decision.memory });
    if (decision.turn.running !== turn.running) this.report();
    for (const notice of decision.notices) this.#tell(notice);
    this.#state = decision.turn.state;
    return decision;
  }

  admit(run: Run): Run | undefined {
    try {
      return run.filterError || this.permits?.take(run.handler, run.view.object) !== false ? run : undefined;
    } catch (error) {
      return { ...run, filterError: { error } };
    }
  }

  async perform(action: Exclude<Action, Rest>, turn: Turn): Promise<Turn> {
    const { context, entry } = this;
    const { stateStore } = context;
    switch (action.type) {
      case 'readLive':
        return turn.found ? this.#verify() : this.#locate(turn);
      case 'loadState':
        return { ...turn, loaded: await this.#load(action.isLive).catch(ifStateError) };
      case 'run':
        return this.#runHandler(action.run, turn);
      case 'patchObject':
        return this.#writeResult(turn, 'commit', (edits) => this.#patchObject(edits, turn).then(() => turn));
      case 'commit':
        return this.#writeResult(turn, 'nothing', (edits) => this.#commit(action, turn, edits));
      case 'saveState':
        return this.#commit(action, turn);
      case 'addFinalizer':
      case 'removeFinalizer':
        await this.#setFinalizer(action.ours, action.type === 'addFinalizer');
        return turn;
      case 'showDeletion':
        await this.#showDeletion(action.message);
        return turn;
      case 'waitForTasks':
        await this.worker.leaveFor(Promise.all(context.plugins.map((plugin) => plugin.blocksCleanup?.(entry.key))));
        return turn;
      case 'removeLeftovers':
        for (const plugin of context.plugins) await plugin.chore?.(entry.uid)?.(this.#opened.object, this.#options);
        return turn;
      case 'removeState':
        // A Secret that only a late watch showed has had no cleanup here.
        if (turn.found === 'gone' && (this.#writer || this.#hasCleanup))
          stateStore.ended.set(entry.uid, entry.last ? 'seen' : 'unseen');
        // The Lease takes over from this state as the proof that the deletion has been dealt with.
        if (stateStore.mayHaveSecret(entry) && stateStore.store !== 'external') await this.term.saveCheckpoints();
        await stateStore.remove(entry, this.#options);
        return turn;
    }
  }

  rest(action: Rest): Rest {
    this.entry.note({ type: 'rested', atVersion: action.atVersion });
    this.#clearSetbacks();
    return action;
  }

  async backOff(error: unknown): Promise<void> {
    if (!this.term.isHeld) return;
    this.context.fail(this.entry, "cannot write a handler's result", error);
    const wait = retryAfter(error) + backoff(this.entry.state.errorsInARow, { min: 100, max: 10_000 });
    await this.worker.leaveFor(sleep(wait, this.term.over));
  }

  /** Logs and counts the last run, once its result is written or cannot be. */
  report(): void {
    this.#run?.report();
    this.#run = undefined;
  }

  /** A handler that has failed, and whose filters now turn the object down, has no later run to clear that. */
  #clearSetbacks(): void {
    const { uid, state } = this.entry;
    for (const handler of this.kind.queued) {
      const status = storesNothing(handler) && state.memory.reconciles.get(handler.id);
      const isDone = status ? status.last === 'whole' : this.#state && !own(this.#state.handlers, handler.id)?.attempt;
      if (isDone) this.context.host.reports.clear({ area: 'run', uid, handler: handler.id });
    }
  }

  #openLatest(): void {
    const { entry, context } = this;
    const snapshot = entry.isCached ? context.cache.snapshot(entry.key) : entry.last;
    if (snapshot) this.#open(snapshot.object());
  }

  #open(object: KubeObject): void {
    this.#writer = new Writer(this.context, object, this.#options, (before, after) => {
      this.context.noteWrite(this.entry, after);
      this.#edits = [...this.#edits, { before: this.#versionOf(before), after: this.#versionOf(after) }];
    });
  }

  /** For the actions that are only given when there is an object. */
  get #opened(): Writer {
    return this.#writer as Writer;
  }

  #versionOf(object: KubeObject): Version {
    if (this.#version?.object !== object) this.#version = new Version(object, this.kind);
    return this.#version;
  }

  #tell(notice: Notice): void {
    const { host, config } = this.context;
    const object = this.#writer?.object;
    if (object) host.reports.tell(notice, object);
    else host.log[notice.level](notice.message, { kind: config.kind.kind, object: this.entry.key });
  }

  async #locate(turn: Turn): Promise<Turn> {
    const { cache } = this.context;
    const found = await locate(cache, this.entry, this.term.over);
    if (found.is === 'outOfScope') this.#open(found.object);
    if (found.is === 'inScope') cache.absorb(found.object, true);
    return { ...turn, found: found.is === 'inScope' ? 'returning' : found.is };
  }

  /** Brings the caches up to date for this object, and starts the turn afresh. */
  async #verify(): Promise<Turn> {
    const { context, entry, term } = this;
    await context.stateStore.readExternal(entry, true);
    const live = await confirmedGet(context.cache.resource, refOf(entry.key), { signal: term.over });
    if (live?.metadata.uid === entry.uid) {
      entry.note({ type: 'verified', term });
      this.mayBeStale = false;
      context.cache.absorb(live);
    } else this.entry.note({ type: 'foundGone' });
    this.#openLatest();
    return newTurn;
  }

  async #load(isLive: boolean): Promise<Turn['loaded']> {
    const { stateStore, cache } = this.context;
    const external = await stateStore.readExternal(this.entry, isLive, this.#writer?.object);
    const isOrphan = !this.#writer && external && !stateStore.ended.has(this.entry.uid);
    const remains = isOrphan && objectFromState(await factsOf(cache), this.entry, external, this.kind.forms);
    if (remains) this.#open(remains);
    else if (isOrphan) this.#hasCleanup = cleanupsIn(external, this.entry.uid).length > 0;
    return stateStore.load(this.entry, this.#writer?.object, external);
  }

  async #runHandler(run: Run, given: Turn): Promise<Turn> {
    let turn = given;
    const saveSteps = async (steps: Steps, edits: PendingEdits): Promise<void> => {
      await this.#patchObject(edits, turn);
      await writesAnswered(this);
      const { action, turn: planned } = this.decide(turn, (input) => afterStep(input, steps));
      turn = planned;
      if (action) turn = await this.#commit(action, turn, edits);
    };
    this.#opened.beginEdits();
    this.#run = new QueuedRun(this.context.host, run, this.#opened.object, this.entry, this.term, saveSteps);
    const ended = await this.#run.start();
    this.permits?.giveBack();
    return { ...turn, ended };
  }

  /** If the server refuses the run's edits, its result changes and is written without them. */
  async #writeResult(
    turn: Turn,
    next: 'commit' | 'nothing',
    write: (edits: PendingEdits) => Promise<Turn>,
  ): Promise<Turn> {
    const [run, { ended }] = [this.#run, turn];
    if (!run || !ended) return turn;
    try {
      const written = await write(run.edits);
      this.context.recover(this.entry);
      return { ...written, ended: { ...ended, next } };
    } catch (error) {
      if (!endsEdits(error, this.entry.state.errorsInARow + 1) || !run.hasEdits) throw error;
      return { ...turn, ended: run.refuse(error) };
    }
  }

  async #patchObject(edits: PendingEdits, turn: Turn): Promise<void> {
    if (!isGone(this.entry.state, turn)) await this.#opened.editMain(edits).catch((error) => this.#ifGone(error));
  }

  async #commit(commit: Commit, turn: Turn, edits?: PendingEdits): Promise<Turn> {
    const { toStore: state } = commit;
    const [writer, hasGone] = [this.#opened, isGone(this.entry.state, turn)];
    const save = state && { entry: this.entry, writer, state, edits, isGone: hasGone, options: this.#options };
    if (save) return committed(turn, commit, await this.context.stateStore.save(save));
    if (!hasGone) await writer.editStatus(edits).catch((error) => this.#ifGone(error));
    return committed(turn, commit, undefined);
  }

  async #showDeletion(message: string): Promise<void> {
    const [writer, edits] = [this.#opened, new PendingEdits()];
    const { deletionConditions = [] } = this.kind;
    for (const condition of deletingConditions(deletionConditions, message, writer.object.metadata.generation))
      edits.setCondition(condition);
    await writer.editStatus(edits).catch((error) => {
      // The deletion matters more than what is shown of it.
      if (!isRefusal(error)) return this.#ifGone(error);
      this.#tell({ level: 'warn', message: `Its conditions cannot show its deletion: ${error.message}` });
    });
  }

  async #setFinalizer(ours: readonly string[], isWanted: boolean): Promise<void> {
    const wanted = isWanted ? this.context.marks.finalizer : undefined;
    const before = await this.#opened
      .patch((object) => finalizerPatch(object, ours, wanted))
      .catch((error) => this.#ifGone(error));
    const { deletionTimestamp, finalizers = [] } = this.#opened.object.metadata;
    if (before && deletionTimestamp && finalizers.length === 0) this.entry.note({ type: 'foundGone' });
  }

  #ifGone(error: unknown): undefined {
    if (!(error instanceof Gone)) throw error;
    this.entry.note({ type: 'foundGone' });
  }
}

const ifStateError = (error: unknown): StateError | Promise<never> =>
  error instanceof StateError ? error : Promise.reject(error);
