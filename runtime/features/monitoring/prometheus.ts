import Counter from 'prom-client/lib/counter.js';
import Gauge from 'prom-client/lib/gauge.js';
import Histogram from 'prom-client/lib/histogram.js';
import Registry from 'prom-client/lib/registry.js';
import type { HandlerReport } from '../../peering/report.js';
import type { Core } from '../../seams.js';
import type { KindFigures, Metrics, MetricsSource } from '../../telemetry/metrics.js';

const QUICK = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30];
const SLOW = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300];

const limitedOf = ({ runs }: HandlerReport): number => runs.filter(({ isLimited }) => isLimited).length;
const oldestRunOf = ({ runs }: HandlerReport): number => runs.find(({ state }) => state === 'running')?.seconds ?? 0;

/** `core` is asked when `/metrics` is read. */
export function prometheusMetrics(core: () => Core): Metrics & MetricsSource {
  const registry = new Registry();
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name, help, labelNames, registers });
  const histogram = (name: string, help: string, buckets: number[], ...labelNames: string[]): Histogram =>
    new Histogram({ name, help, labelNames, buckets, registers });
  const gauge = (name: string, help: string, labelNames: string[], collect: (gauge: Gauge) => void): Gauge =>
    new Gauge({
      name,
      help,
      labelNames,
      registers,
      collect() {
        collect(this);
      },
    });
  const single = (name: string, help: string, read: () => number): Gauge =>
    gauge(name, help, [], (it) => it.set(read()));
  const perKind = (name: string, help: string, read: (figures: KindFigures) => number): Gauge =>
    gauge(name, help, ['kind'], (it) => {
      for (const figures of core().status.manager.figures) it.set({ kind: figures.kind }, read(figures));
    });
  const perHandler = (name: string, help: string, read: (report: HandlerReport) => number): Gauge =>
    gauge(name, help, ['kind', 'handler'], (it) => {
      for (const report of core().status.manager.handlers)
        it.set({ kind: report.kind, handler: report.id }, read(report));
    });

  const runs = counter('opgen_handler_runs_total', 'Handler attempts.', 'kind', 'handler', 'outcome');
  const requests = counter('opgen_api_requests_total', 'API requests; code 0 got no answer.', 'method', 'code');
  const restarts = counter('opgen_watch_restarts_total', 'Watches started again after a fault.', 'kind');
  const delays = counter(
    'opgen_child_writes_delayed_total',
    'Writes of children held back to slow a loop.',
    'kind',
    'handler',
  );
  const warnings = counter('opgen_warning_events_total', 'Warning Events on objects.', 'reason');
  const reviews = counter('opgen_webhook_requests_total', 'Reviews answered.', 'webhook', 'outcome');
  const durations = histogram(
    'opgen_handler_duration_seconds',
    'The time that a handler attempt took.',
    SLOW,
    'kind',
    'handler',
  );
  const queueTimes = histogram(
    'opgen_queue_duration_seconds',
    'The time that an object waited for a worker.',
    SLOW,
    'kind',
  );
  const requestTimes = histogram(
    'opgen_api_request_duration_seconds',
    'The time until an answer began.',
    QUICK,
    'method',
  );
  const reviewTimes = histogram('opgen_webhook_duration_seconds', 'The time that a review took.', QUICK, 'webhook');
  const lateness = histogram('opgen_event_loop_delay_seconds', 'How late a timer of the process fired.', QUICK);
  single('opgen_leader', '1 on the replica that handles objects; with sharding, on one of them.', () =>
    Number(core().status.gate.isLeader),
  );
  single(
    'opgen_slots_held',
    'Of the 64 slots that objects are divided into, those that this replica handles.',
    () => core().status.gate.slots,
  );
  perKind('opgen_queue_depth', 'Objects waiting for a free worker.', ({ queued }) => queued);
  perKind(
    'opgen_queue_wait_seconds',
    'How long the queue has waited for a free worker.',
    ({ waited }) => waited / 1000,
  );
  perKind('opgen_busy_workers', 'Objects being worked on.', ({ busy }) => busy);
  single(
    'opgen_max_workers',
    'How many objects of each kind may be worked on.',
    () => core().host.settings.concurrency,
  );
  perHandler('opgen_handler_running_seconds', 'The age of the oldest attempt under way.', oldestRunOf);
  perHandler('opgen_handler_failing_objects', 'Objects whose last attempt failed.', ({ failed }) => failed);
  perHandler(
    'opgen_handler_waiting_objects',
    'Objects whose last run ended as waiting.',
    (report) => report.waiting - limitedOf(report),
  );
  perHandler('opgen_handler_limited_objects', "Objects that wait for the handler's limit.", limitedOf);
  perKind('opgen_cached_objects', 'Objects in the cache.', ({ cached }) => cached);
  gauge('opgen_copied_records', 'Copies of children and of state that no object has taken back.', ['kind'], (it) => {
    const { reports } = core().host;
    for (const kind of reports.copied) it.set({ kind }, reports.about({ area: 'copy', resource: kind }).length);
  });
  single('opgen_heap_used_bytes', 'The JavaScript heap in use.', () => process.memoryUsage().heapUsed);
  // Prometheus' usual names for these two would come twice if the user's registry has the default metrics.
  single('opgen_process_resident_memory_bytes', 'The memory of the process.', () => process.memoryUsage.rss());
  new Counter({
    name: 'opgen_process_cpu_seconds_total',
    help: 'The CPU time of the process.',
    registers,
    collect() {
      const { user, system } = process.cpuUsage();
      this.reset();
      this.inc((user + system) / 1e6);
    },
  });

  return {
    handlerRan(kind, handler, outcome, seconds) {
      runs.inc({ kind, handler, outcome });
      durations.observe({ kind, handler }, seconds);
    },
    requestAnswered(method, code, seconds) {
      requests.inc({ method, code });
      if (code !== 0) requestTimes.observe({ method }, seconds);
    },
    leftQueue: (kind, seconds) => queueTimes.observe({ kind }, seconds),
    reviewed(webhook, outcome, seconds) {
      reviews.inc({ webhook, outcome });
      reviewTimes.observe({ webhook }, seconds);
    },
    eventLoopWasLate: (seconds) => lateness.observe(seconds),
    watchRestarted: (kind) => restarts.inc({ kind }),
    childWriteDelayed: (kind, handler) => delays.inc({ kind, handler }),
    warned: (reason) => warnings.inc({ reason }),
    metrics: () => registry.metrics(),
  };
}
