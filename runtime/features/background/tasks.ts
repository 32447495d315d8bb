import { limiter } from '../../common/async.js';
import { messageOf } from '../../common/errors.js';
import { millisecondsOf } from '../../common/settings.js';
import { settlesWithin } from '../../common/time.js';
import type { Entry } from '../../controller/entries.js';
import type { KindContext } from '../../controller/kind-context.js';
import type { KindPlugin } from '../../controller/kind-plugin.js';
import type { KubeObject } from '../../kube/object.js';
import type { Term } from '../../peering/gate.js';
import { BySlot } from '../../peering/slots.js';
import type { DaemonHandler, TimerHandler } from './on.js';
import { planTask } from './plan.js';
import { Task } from './task.js';

/** Beyond the grace period. A daemon that ignores its signal must not hold up the deletion for ever. */
const PATIENCE = 10_000;

/** The timers and daemons of one kind. */
export class Tasks implements KindPlugin {
  /**
   * By the object's key and the handler's id, so that a task waits for the one before it, be that of a namesake. One
   * that has run to its end stays, so that it is not started again.
   */
  readonly #latest = new Map<string, Map<string, Task>>();
  /** Those that have not both been stopped and ended, by their term's slot. */
  readonly #bySlot = new BySlot<Set<Task>>();
  /** By key, what a cleanup waits for. */
  readonly #stopping = new Map<string, Promise<unknown>>();
  readonly #limit: ReturnType<typeof limiter>;

  constructor(private readonly context: KindContext) {
    this.#limit = limiter(context.host.settings.concurrency);
  }

  /** Starts and stops the tasks of an object to fit this version of it. With none, the object is out of sight. */
  see(entry: Entry, present: KubeObject | undefined, term: Term, hasPredecessor: boolean): void {
    const { key } = entry;
    const { host, config, finalizers } = this.context;
    const object = term.mayHandle(key) ? present : undefined;
    const input = { kind: { changes: config.changes, finalizers }, object, hasPredecessor };
    for (const handler of config.background as readonly (TimerHandler | DaemonHandler)[]) {
      const known = this.#latest.get(key)?.get(handler.id);
      const plan = host.within(() => planTask(handler, input));
      if (plan.is === 'stop') {
        if (known?.entry === entry) this.#stop(known, new Error(plan.why), !term.closing.aborted);
        if (object && plan.filterError) this.#tellOfFilter(object, handler.id, plan.filterError.error);
      } else if (object) {
        const isAlive = known && !known.isStopped;
        const task = isAlive ? known : new Task(this.context, entry, handler, term, this.#limit, known);
        this.#latest.set(key, (this.#latest.get(key) ?? new Map()).set(handler.id, task));
        if (!isAlive) this.#bySlot.set(term.slot, (this.#bySlot.get(term.slot) ?? new Set()).add(task));
        task.see(object, plan.is === 'run');
      }
    }
  }

  end({ slot, closing }: Term): void {
    for (const task of this.#bySlot.get(slot) ?? []) this.#stop(task, closing.reason, false);
  }

  hasDue(time: number, horizon: number): boolean {
    return [...this.#bySlot.values()].some((tasks) => [...tasks].some((task) => task.isDue(time, horizon)));
  }

  blocksCleanup(key: string): Promise<unknown> | undefined {
    return this.#stopping.get(key);
  }

  /** Resolves when all that are stopped have ended, in one slot or in all. */
  settled(term: Term | undefined): Promise<unknown> {
    const slot = term?.slot;
    const all = [...this.#bySlot].flatMap(([its, tasks]) => (slot === undefined || its === slot ? [...tasks] : []));
    return Promise.all(all.filter(({ isStopped }) => isStopped).map(({ done }) => done));
  }

  #stop(task: Task, reason: unknown, abort: boolean): void {
    const { isStopped: wasStopped, done, handler, term } = task;
    const { key } = task.entry;
    task.stop(reason, abort);
    if (wasStopped) return;
    const { settings, signal } = this.context.host;
    const waited = settlesWithin(done, millisecondsOf(settings, 'shutdownGrace') + PATIENCE, signal);
    const stopping: Promise<unknown> = Promise.all([this.#stopping.get(key), waited]).then(
      () => this.#stopping.get(key) === stopping && this.#stopping.delete(key),
    );
    this.#stopping.set(key, stopping);
    void done.then(() => {
      this.#bySlot.get(term.slot)?.delete(task);
      const tasks = this.#latest.get(key);
      if (tasks?.get(handler.id) === task && tasks.delete(handler.id) && tasks.size === 0) this.#latest.delete(key);
    });
  }

  #tellOfFilter(object: KubeObject, id: string, error: unknown): void {
    const message = `Its filter failed, so it does not run: ${messageOf(error)}`;
    this.context.host.reports.tell({ level: 'error', reason: 'HandlerFailed', message, handler: id }, object);
  }
}
