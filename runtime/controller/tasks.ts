import { limiter } from '../common/async.js';
import { messageOf } from '../common/errors.js';
import { millisecondsOf } from '../common/settings.js';
import { settlesWithin } from '../common/time.js';
import type { KubeObject } from '../kube/object.js';
import type { Term } from '../peering/gate.js';
import { planTask } from '../plan/tasks.js';
import { logFor } from '../telemetry/log.js';
import type { Entry } from './entries.js';
import type { KindContext } from './kind-context.js';
import { Task } from './task.js';

/** Beyond the grace period. A daemon that ignores its signal must not hold up the deletion for ever. */
const PATIENCE = 10_000;

/** The timers and daemons of one kind. */
export class Tasks {
  /**
   * By the object's key and the handler's id, so that a task waits for the one before it, be that of a namesake. One
   * that has run to its end stays, so that it is not started again.
   */
  readonly #latest = new Map<string, Map<string, Task>>();
  /** By key, what a cleanup waits for. */
  readonly #stopping = new Map<string, Promise<unknown>>();
  readonly #limit: ReturnType<typeof limiter>;

  constructor(private readonly context: KindContext) {
    this.#limit = limiter(context.host.settings.concurrency);
  }

  /** Starts and stops the tasks of an object to fit this version of it. With none, the object is out of sight. */
  sync(entry: Entry, present: KubeObject | undefined, term: Term, hasPredecessor: boolean): void {
    const { key } = entry;
    const { host, config, finalizers } = this.context;
    const object = term.mayHandle(key) ? present : undefined;
    const input = { kind: { changes: config.changes, finalizers }, object, hasPredecessor };
    for (const handler of config.background) {
      const known = this.#latest.get(key)?.get(handler.id);
      const plan = host.within(() => planTask(handler, input));
      if (plan.is === 'stop') {
        if (known?.entry === entry) this.#stop(handler.id, known, new Error(plan.why), !term.closing.aborted);
        if (object && plan.filterError) this.#tellOfFilter(object, handler.id, plan.filterError.error);
      } else if (object) {
        const isAlive = known && !known.isStopped;
        const task = isAlive ? known : new Task(this.context, entry, handler, term, this.#limit, known);
        this.#latest.set(key, (this.#latest.get(key) ?? new Map()).set(handler.id, task));
        task.see(object, plan.is === 'run');
      }
    }
  }

  stopAll({ covers, closing }: Term): void {
    for (const [key, tasks] of this.#latest)
      if (covers(key)) for (const [id, task] of tasks) this.#stop(id, task, closing.reason, false);
  }

  stopping(key: string): Promise<unknown> | undefined {
    return this.#stopping.get(key);
  }

  /** Resolves when all that are stopped have ended, of the objects with these keys. */
  ended(isMeant: (key: string) => boolean): Promise<unknown> {
    const all: Task[] = [];
    for (const [key, tasks] of this.#latest) if (isMeant(key)) all.push(...tasks.values());
    return Promise.all(all.filter(({ isStopped }) => isStopped).map(({ done }) => done));
  }

  #stop(id: string, task: Task, reason: unknown, abort: boolean): void {
    const { isStopped: wasStopped, done, entry } = task;
    const { key } = entry;
    task.stop(reason, abort);
    if (wasStopped) return;
    const { settings, signal } = this.context.host;
    const waited = settlesWithin(done, millisecondsOf(settings, 'shutdownGrace') + PATIENCE, signal);
    const stopping: Promise<unknown> = Promise.all([this.#stopping.get(key), waited]).then(
      () => this.#stopping.get(key) === stopping && this.#stopping.delete(key),
    );
    this.#stopping.set(key, stopping);
    void done.then(() => {
      const tasks = this.#latest.get(key);
      if (tasks?.get(id) === task && tasks.delete(id) && tasks.size === 0) this.#latest.delete(key);
    });
  }

  #tellOfFilter(object: KubeObject, id: string, error: unknown): void {
    const { log, events } = this.context.host;
    const message = `Its filter failed, so it does not run: ${messageOf(error)}`;
    logFor(log, object, id).error(message);
    events.record(object, { type: 'Warning', reason: 'HandlerFailed', message: `${id}: ${message}` });
  }
}
