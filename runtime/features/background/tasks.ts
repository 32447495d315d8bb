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
export function tasksOf(context: KindContext): KindPlugin {
  const { host, config, finalizers } = context;
  /**
   * By the object's key and the handler's id, so that a task waits for the one before it, be that of a namesake. One
   * that has run to its end stays, so that it is not started again.
   */
  const latest = new Map<string, Map<string, Task>>();
  /** Those that have not both been stopped and ended, by their term's slot. */
  const bySlot = new BySlot<Set<Task>>();
  /** By key, what a cleanup waits for. */
  const stopping = new Map<string, Promise<unknown>>();
  const limit = limiter(host.settings.concurrency);

  /** Starts and stops the tasks of an object to fit this version of it. With none, the object is out of sight. */
  function see(entry: Entry, present: KubeObject | undefined, term: Term, hasPredecessor: boolean): void {
    const { key } = entry;
    const object = term.mayHandle(key) ? present : undefined;
    const input = { kind: { changes: config.changes, finalizers }, object, hasPredecessor };
    for (const handler of config.background as readonly (TimerHandler | DaemonHandler)[]) {
      const known = latest.get(key)?.get(handler.id);
      const plan = host.within(() => planTask(handler, input));
      if (plan.is === 'stop') {
        if (known?.entry === entry) stop(known, new Error(plan.why), !term.closing.aborted);
        if (object && plan.filterError) tellOfFilter(object, handler.id, plan.filterError.error);
      } else if (object) {
        const isAlive = known && !known.isStopped;
        const task = isAlive ? known : new Task(context, entry, handler, term, limit, known);
        latest.set(key, (latest.get(key) ?? new Map()).set(handler.id, task));
        if (!isAlive) bySlot.set(term.slot, (bySlot.get(term.slot) ?? new Set()).add(task));
        task.see(object, plan.is === 'run');
      }
    }
  }

  function end({ slot, closing }: Term): void {
    for (const task of bySlot.get(slot) ?? []) stop(task, closing.reason, false);
  }

  function hasDue(time: number, horizon: number): boolean {
    return [...bySlot.values()].some((tasks) => [...tasks].some((task) => task.isDue(time, horizon)));
  }

  /** Resolves when all that are stopped have ended, in one slot or in all. */
  function settled(term: Term | undefined): Promise<unknown> {
    const slot = term?.slot;
    const all = [...bySlot].flatMap(([its, tasks]) => (slot === undefined || its === slot ? [...tasks] : []));
    return Promise.all(all.filter(({ isStopped }) => isStopped).map(({ done }) => done));
  }

  function stop(task: Task, reason: unknown, abort: boolean): void {
    const { isStopped: wasStopped, done, handler, term } = task;
    const { key } = task.entry;
    task.stop(reason, abort);
    if (wasStopped) return;
    const waited = settlesWithin(done, millisecondsOf(host.settings, 'shutdownGrace') + PATIENCE, host.signal);
    const all: Promise<unknown> = Promise.all([stopping.get(key), waited]).then(
      () => stopping.get(key) === all && stopping.delete(key),
    );
    stopping.set(key, all);
    void done.then(() => {
      bySlot.get(term.slot)?.delete(task);
      const tasks = latest.get(key);
      if (tasks?.get(handler.id) === task && tasks.delete(handler.id) && tasks.size === 0) latest.delete(key);
    });
  }

  function tellOfFilter(object: KubeObject, id: string, error: unknown): void {
    const message = `Its filter failed, so it does not run: ${messageOf(error)}`;
    host.reports.tell({ level: 'error', reason: 'HandlerFailed', message, handler: id }, object);
  }

  return { see, end, hasDue, settled, blocksCleanup: (key) => stopping.get(key) };
}
