import { millisecondsOf } from '../../common/settings.js';
import { formatDuration } from '../../common/time.js';
import type { ActiveRun } from '../../context/activity.js';
import { refOf } from '../../controller/existence.js';
import type { KindPort } from '../../controller/kind-context.js';
import { kindKey, resourceName } from '../../kube/kind.js';
import type { Core, Parts } from '../../seams.js';
import { metered, traceCallbacks } from './busy-time.js';
import { blockers, listRuns, titleOf } from './runs.js';

/** Of the Lease's duration. It is renewed every fifth and given up after two thirds, so a longer stall can lose it. */
const LONGEST_STALL = 0.45;
const SLOW_AFTER = 300_000;
const TRACE_FOR = 3_600_000;
/** How many of the objects in a stalled queue get an Event. */
const MOST_TOLD = 50;

/** Notices handlers that hang or block the event loop, which can say nothing of it themselves. */
export function plug({ host }: Core): Parts {
  const { activity, log, reports } = host;
  const leaseDuration = millisecondsOf(host.settings, 'leaseDuration');
  const interval = Math.min(leaseDuration / 15, 1000);
  const controllers = new Map<string, KindPort>();
  const toldSlow = new WeakSet<ActiveRun>();
  /** For each stalled queue, the keys that have had their Event. */
  const stalled = new Map<KindPort, Set<string>>();
  let lastCheck = 0;
  let tracing: { until: number; stop(): void } | undefined;

  /** It runs until the host's signal is aborted. */
  async function start(): Promise<void> {
    lastCheck = performance.now();
    activity.takeRecent(lastCheck + interval * 2);
    const timer = setInterval(check, interval).unref();
    host.signal.addEventListener('abort', () => {
      clearInterval(timer);
      stopTracing();
    });
  }

  function check(): void {
    const now = performance.now();
    const stall = now - lastCheck;
    lastCheck = now;
    host.metrics.eventLoopWasLate(Math.max(stall - interval, 0) / 1000);
    const recent = activity.takeRecent(now + interval * 2);
    const hasStalled = stall > leaseDuration * LONGEST_STALL;
    if (hasStalled) explain(stall, recent, now);
    for (const run of recent) run.busy = 0;
    if (tracing && now > tracing.until) stopTracing();
    // The queues and the other handlers stood still with everything else, and are not to blame.
    if (hasStalled) return;
    for (const controller of controllers.values()) checkQueue(controller, now);
    for (const run of activity.running) {
      if (now - run.startedAt < SLOW_AFTER) break;
      if (run.handler.type !== 'daemon') tellSlow(run, now);
    }
  }

  function explain(stall: number, recent: readonly ActiveRun[], now: number): void {
    const guilty = blockers(recent, stall);
    for (const run of guilty) tellBlock(run);
    if (recent.length > 0) tracing = { stop: tracing?.stop ?? traceCallbacks(), until: now + TRACE_FOR };
    if (guilty.length > 0) return;
    const newestFirst = recent.toSorted((a, b) => b.startedAt - a.startedAt);
    const suspects = recent.length > 0 ? `Running meanwhile: ${listRuns(newestFirst, now)}` : 'No handler was running';
    log.warn(
      `The event loop stood still for up to ${formatDuration(stall)}: code blocked it, or the process got no CPU. ${suspects}`,
    );
  }

  function tellBlock(run: ActiveRun): void {
    const { handler, object, busy } = run;
    // Without the Lease its result is not stored, so it would be run again at once.
    const isRepeated = handler.type !== 'event' && !host.isActive();
    const wait = isRepeated ? controllers.get(kindKey(handler.kind))?.hold(object) : undefined;
    const cost = wait
      ? `, which cost this replica its Lease. The object's handlers wait for ${formatDuration(wait)}`
      : '';
    const message = `It blocked the event loop for ${formatDuration(busy)}${cost}. Move such work to a worker thread or a child process`;
    reports.tell({ level: 'error', reason: 'EventLoopBlocked', message, handler: handler.id }, object);
    if (!wait) return;
    const subject = { area: 'stall', uid: object.metadata.uid, handler: handler.id } as const;
    reports.raise(subject, `handler ${titleOf(run)}: ${message}`);
    const raisedAt = performance.now();
    setTimeout(() => reports.clear(subject, ({ at }) => at <= raisedAt), wait).unref();
  }

  function stopTracing(): void {
    tracing?.stop();
    tracing = undefined;
  }

  /** A queue that stands for longer than the Lease does more harm than a replica that has crashed. */
  function checkQueue(controller: KindPort, now: number): void {
    const { queue, cache, config } = controller;
    const subject = { area: 'stall', key: kindKey(config.kind) } as const;
    if (queue.waited < leaseDuration) {
      if (reports.clear(subject)) log.info(`The queue of ${resourceName(config.kind)} waits no more`);
      stalled.delete(controller);
      return;
    }
    const running = [...activity.running].filter(({ handler }) => config.queued.some((it) => it === handler));
    const runs = listRuns(running, now);
    const problem = `The queue of ${resourceName(config.kind)} has waited ${formatDuration(queue.waited)} for a free worker, with ${queue.depth} in it. Running: ${runs || 'no handler, so the workers wait for the API server'}`;
    reports.raise(subject, problem);
    if (!stalled.has(controller)) log.error(problem);
    const told = stalled.get(controller) ?? new Set();
    stalled.set(controller, told);
    for (const run of running) if (now - run.startedAt >= leaseDuration) tellSlow(run, now);
    for (const key of queue.keys()) {
      if (told.size >= MOST_TOLD) break;
      const object = told.has(key) ? undefined : cache.read(refOf(key));
      told.add(key);
      // Other objects' names are not for those who may read this one's Events.
      const message = `It waits for its turn. The handlers of other objects have held every worker for ${formatDuration(queue.waited)}`;
      if (object) reports.events.record(object, { type: 'Warning', reason: 'QueueStalled', message });
    }
  }

  function tellSlow(run: ActiveRun, now: number): void {
    if (toldSlow.has(run)) return;
    toldSlow.add(run);
    const { handler, object, startedAt } = run;
    const advice =
      handler.policy.timeout === undefined ? '. If it hangs, give it a timeout and pass its signal on' : '';
    const message = `It has been running for ${formatDuration(now - startedAt)}${advice}`;
    reports.tell({ level: 'warn', reason: 'HandlerSlow', message, handler: handler.id }, object);
  }

  return {
    forKind: (port) => void controllers.set(kindKey(port.config.kind), port),
    within: (call, meter) => (meter ? metered(meter, call) : call()),
    service: { start },
  };
}
