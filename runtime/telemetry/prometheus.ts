import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Metrics, MetricsSource } from './metrics.js';

/** Figures that are read when `/metrics` is. */
export interface Gauges {
  isLeader(): boolean;
  slots(): number;
  copies(): readonly { kind: string; count: number }[];
  kinds(): readonly { kind: string; queued: number; waited: number; cached: number }[];
  handlers(): readonly {
    kind: string;
    id: string;
    failed: number;
    runs: readonly { state: string; seconds: number }[];
  }[];
}

export function prometheusMetrics(gauges: Gauges): Metrics & MetricsSource {
  const registry = new Registry();
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name, help, labelNames, registers });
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
  const durations = new Histogram({
    name: 'opgen_handler_duration_seconds',
    help: 'The time that a handler attempt took.',
    labelNames: ['kind', 'handler'],
    buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300],
    registers,
  });
  gauge('opgen_leader', '1 on the replica that handles objects; with sharding, on one of them.', [], (it) =>
    it.set(Number(gauges.isLeader())),
  );
  gauge(
    'opgen_slots_held',
    'Of the 64 slots that objects are divided into, those that this replica handles.',
    [],
    (it) => it.set(gauges.slots()),
  );
  gauge('opgen_queue_depth', 'Objects waiting for a free worker.', ['kind'], (it) => {
    for (const { kind, queued } of gauges.kinds()) it.set({ kind }, queued);
  });
  gauge('opgen_queue_wait_seconds', 'How long the queue has waited for a free worker.', ['kind'], (it) => {
    for (const { kind, waited } of gauges.kinds()) it.set({ kind }, waited / 1000);
  });
  gauge('opgen_handler_running_seconds', 'The age of the oldest attempt under way.', ['kind', 'handler'], (it) => {
    for (const { kind, id, runs } of gauges.handlers())
      it.set({ kind, handler: id }, runs.find(({ state }) => state === 'running')?.seconds ?? 0);
  });
  gauge('opgen_handler_failing_objects', 'Objects whose last attempt failed.', ['kind', 'handler'], (it) => {
    for (const { kind, id, failed } of gauges.handlers()) it.set({ kind, handler: id }, failed);
  });
  gauge('opgen_cached_objects', 'Objects in the cache.', ['kind'], (it) => {
    for (const { kind, cached } of gauges.kinds()) it.set({ kind }, cached);
  });
  gauge('opgen_copied_records', 'Copies of children and of state that no object has taken back.', ['kind'], (it) => {
    for (const { kind, count } of gauges.copies()) it.set({ kind }, count);
  });
  gauge('opgen_heap_used_bytes', 'The JavaScript heap in use.', [], (it) => it.set(process.memoryUsage().heapUsed));

  return {
    handlerRan(kind, handler, outcome, seconds) {
      runs.inc({ kind, handler, outcome });
      durations.observe({ kind, handler }, seconds);
    },
    requestAnswered: (method, code) => requests.inc({ method, code }),
    watchRestarted: (kind) => restarts.inc({ kind }),
    childWriteDelayed: (kind, handler) => delays.inc({ kind, handler }),
    warned: (reason) => warnings.inc({ reason }),
    metrics: () => registry.metrics(),
  };
}
