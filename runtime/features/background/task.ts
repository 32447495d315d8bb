import { deferred, type limiter } from '../../common/async.js';
import { messageOf } from '../../common/errors.js';
import { digest } from '../../common/names.js';
import { counted, NEVER_YET, RARELY } from '../../common/rate-limit.js';
import { jittered } from '../../common/time.js';
import { type Call, Invocation, type Result } from '../../context/invocation.js';
import type { Entry } from '../../controller/entries.js';
import type { KindContext } from '../../controller/kind-context.js';
import type { Permits } from '../../controller/kind-plugin.js';
import type { OnEdit } from '../../controller/writer.js';
import { valueAt } from '../../diff/path.js';
import { retryDelay } from '../../handlers/failure.js';
import { dueAfter } from '../../handlers/returned.js';
import type { KubeObject } from '../../kube/object.js';
import type { Term } from '../../peering/gate.js';
import { copyOf } from '../../plan/view.js';
import { viewOfObject } from '../../state/form.js';
import { logFor } from '../../telemetry/log.js';
import type { DaemonHandler, TimerHandler } from './on.js';
import { nextStart, type TaskStatus } from './plan.js';
import { runUnqueued } from './run-unqueued.js';

/** A daemon that has run this long has recovered, and its next failure is a first one. */
const RECOVERED_AFTER = 60_000;

/** Of the values that a Secret has had while its daemon ran, so many are still hidden. */
const MOST_FORMER_VALUES = 100;

/** Makes `subject` a Secret that has the present values before those that it had. */
function addValues(subject: KubeObject, present: KubeObject): void {
  const valuesOf = (secret: KubeObject): unknown[] => Object.values(valueAt(secret, ['data']) ?? {});
  const added = valuesOf(present);
  const values = [...new Set([...added, ...valuesOf(subject)])].slice(0, added.length + MOST_FORMER_VALUES);
  Object.assign(subject, { data: { ...values } });
}

/** One timer or daemon of one object, from when the object matches until it no longer does. */
export class Task {
  isStopped = false;
  /** Its latest run, or before the first, its predecessor's. Once it is stopped, this settles when neither is running. */
  done: Promise<unknown>;
  /** Aborts a run. */
  readonly #cancel = new AbortController();
  /** Ends the wait for the next. */
  #wake: (() => void) | undefined;
  readonly #status: { -readonly [Key in keyof TaskStatus]: TaskStatus[Key] } = {
    mayRun: false,
    version: '',
    changedAt: 0,
    dueAt: 0,
    last: undefined,
    restarts: NEVER_YET,
  };
  readonly #permits: Permits | undefined;
  #failures = 0;

  constructor(
    private readonly context: KindContext,
    readonly entry: Entry,
    readonly handler: TimerHandler | DaemonHandler,
    readonly term: Term,
    private readonly limit: ReturnType<typeof limiter>,
    predecessor: Task | undefined,
  ) {
    const limits = handler.limit && context.plugins.find(({ permitsOfTimer }) => permitsOfTimer);
    this.#permits = limits?.permitsOfTimer?.(entry.key, () => this.#wake?.());
    this.done = Promise.resolve(predecessor?.done);
    void this.done.then(() => this.#loop());
  }

  see(object: KubeObject, mayRun: boolean): void {
    const status = this.#status;
    const version = this.#versionOf(object);
    if (version === status.version && mayRun === status.mayRun) return;
    if (version !== status.version) status.changedAt = this.context.host.clock.now();
    Object.assign(status, { version, mayRun });
    this.#wake?.();
  }

  /** A timer that is running may finish, unless `abort` is set. A daemon has no end to wait for. */
  stop(reason: unknown, abort: boolean): void {
    this.isStopped = true;
    this.#wake?.();
    this.context.host.reports.clear({ area: 'run', uid: this.entry.uid, handler: this.handler.id });
    if (abort || this.handler.type === 'daemon') this.#cancel.abort(reason);
  }

  /** Whether it is a timer that has yet to end its first run that is due, or one that was due at this time. */
  isDue(time: number, horizon: number): boolean {
    if (this.handler.type !== 'timer' || this.isStopped || (this.#permits?.waitsUntil ?? 0) > horizon) return false;
    return this.#startsAt <= (this.#status.last ? time : this.context.host.clock.now());
  }

  /** Changes when the object does in a way that an update handler would see, and on `opgen retry`. */
  #versionOf(object: KubeObject): string {
    const retryToken = object.metadata.annotations?.[this.context.marks.retryAnnotation];
    return digest(JSON.stringify([viewOfObject(object, this.handler.filter.field), retryToken]));
  }

  get #object(): KubeObject | undefined {
    const { key, uid, last } = this.entry;
    const snapshot = this.context.cache.snapshot(key);
    const known = snapshot?.uid === uid ? snapshot : last;
    return known?.content();
  }

  async #loop(): Promise<void> {
    this.#status.dueAt = this.context.host.clock.now() + this.#firstWait();
    while (!this.isStopped && this.term.mayHandle(this.entry.key)) {
      if (this.#startsAt > this.context.host.clock.now()) await this.#sleepUntil(this.#startsAt);
      else await this.#takeTurn();
    }
    this.#permits?.endTurn();
  }

  /** A timer waits for its limit without a worker. */
  async #takeTurn(): Promise<void> {
    const news = deferred();
    this.#wake = news.resolve;
    const run = (): Promise<unknown> => (this.done = this.#runIfDue());
    await (this.handler.type === 'timer' ? this.limit(run) : run());
    this.#permits?.endTurn();
    if (this.#permits?.waitsUntil !== undefined) await news.promise;
  }

  /** Gives the error if the limit has no key for the object. */
  #takePermit(object: KubeObject): boolean | { error: unknown } {
    const permits = this.#permits;
    try {
      return !permits || this.context.host.within(() => permits.take(this.handler, copyOf(object)));
    } catch (error) {
      return { error };
    }
  }

  get #startsAt(): number {
    return Math.max(nextStart(this.handler, this.#status).at, this.entry.state.memory.heldUntil);
  }

  async #sleepUntil(time: number): Promise<void> {
    this.#permits?.endTurn();
    const { promise, resolve } = deferred();
    const cancel = this.context.host.clock.at(time, resolve);
    this.#wake = resolve;
    await promise;
    cancel();
  }

  #firstWait(): number {
    const { handler } = this;
    const object = this.#object;
    if (handler.type !== 'timer' || !handler.lastRun || !handler.every || !object) return handler.initialDelay;
    try {
      const last = handler.lastRun(object);
      const since = this.context.host.clock.now() - new Date(last ?? 0).getTime();
      if (Number.isNaN(since)) throw new Error(`${JSON.stringify(last)} is not a time`);
      return Math.max(handler.initialDelay, handler.every - Math.max(since, 0));
    } catch (error) {
      logFor(this.context.host.log, object, handler.id).error(
        `lastRun failed, so the timer starts afresh: ${messageOf(error)}`,
      );
      return handler.initialDelay;
    }
  }

  /** Things may have changed while it stood in line. */
  async #runIfDue(): Promise<void> {
    const { context, entry, handler, term } = this;
    const [status, started, object] = [this.#status, this.context.host.clock.now(), this.#object];
    const { at, isRestart } = nextStart(handler, status);
    if (!object) this.isStopped = true;
    if (!object || this.isStopped || at > started || !term.mayHandle(entry.key)) return;
    const permit = this.#takePermit(object);
    if (!permit) return;
    if (isRestart) [this.#failures, status.restarts] = [0, counted(status.restarts, RARELY, started)];

    let on = status.version;
    let patched = on;
    const call = this.#callOn(object, () => {
      on = patched = status.version;
    });
    const onEdit: OnEdit = (before, after) => {
      if (this.#versionOf(before) === patched) patched = this.#versionOf(after);
    };
    const [result, invocation]: [Result, Invocation] =
      permit === true
        ? await runUnqueued(context, entry, call, term.over, onEdit)
        : [{ type: 'failure', ...permit }, new Invocation(context.host, call)];
    const took = this.context.host.clock.now() - started;
    if (handler.type === 'daemon' && took > RECOVERED_AFTER) this.#failures = 0;
    const retryIn =
      result.type === 'failure' ? retryDelay(handler.policy, result.error, this.#failures + 1) : undefined;
    invocation.report(result, retryIn);
    // No later run would clear its failure.
    if (this.isStopped) context.host.reports.clear({ area: 'run', uid: entry.uid, handler: handler.id });
    this.#failures = retryIn === undefined ? 0 : this.#failures + 1;
    const isWaiting = result.type === 'success' && result.waiting !== undefined;
    status.last = { result: isWaiting ? 'waiting' : result.type, on, patched };
    const now = this.context.host.clock.now();
    const asked = result.type === 'success' ? dueAfter(result, now) : undefined;
    status.dueAt = Math.max(asked ?? now + (retryIn ?? this.#waitAfter(result, took)), now + 1);
  }

  /** A daemon's `object` follows the cache, and `onRead` is told whenever it looks. */
  #callOn(object: KubeObject, onRead: () => void): Call {
    const { handler, term } = this;
    const subject = { ...object };
    const latest = (): KubeObject => {
      const present = this.#object ?? object;
      onRead();
      if (present.kind === 'Secret') addValues(subject, present);
      return copyOf(present);
    };
    const view =
      handler.type === 'timer'
        ? { object: copyOf(object), cause: handler.type }
        : {
            get object() {
              return latest();
            },
            cause: handler.type,
          };
    const signals = [term.aborting, this.#cancel.signal];
    const attempt = this.#failures + 1;
    return { handler, object, subject, view, attempt, memo: () => this.entry.memo, signals, guard: term.assertHeld };
  }

  #waitAfter(result: Result, took: number): number {
    const { handler } = this;
    if (result.type !== 'success') return Infinity;
    if (handler.type === 'daemon' || !handler.every) return Infinity;
    if (handler.sharp) return handler.every - (took % handler.every);
    // With `lastRun` each object has a rhythm of its own, which is to be kept.
    return handler.lastRun ? handler.every : jittered(handler.every);
  }
}
