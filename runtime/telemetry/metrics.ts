/** Stands in when there is no port to read them from. */
export const noMetrics = {
  handlerRan(_kind: string, _handler: string, _outcome: 'success' | 'failure', _seconds: number): void {},
  /** The code is 0 when no answer came. */
  requestAnswered(_method: string, _code: number, _seconds: number): void {},
  leftQueue(_kind: string, _seconds: number): void {},
  reviewed(_webhook: string, _outcome: string, _seconds: number): void {},
  eventLoopWasLate(_seconds: number): void {},
  watchRestarted(_kind: string): void {},
  childWriteDelayed(_kind: string, _handler: string): void {},
  warned(_reason: string): void {},
};

/** What the runtime counts. */
export type Metrics = typeof noMetrics;

/** One kind's queue and cache. */
export interface KindFigures {
  readonly kind: string;
  readonly queued: number;
  readonly waited: number;
  readonly busy: number;
  readonly cached: number;
}

/** More text for `/metrics`, in Prometheus' format. A prom-client `Registry` is one. */
export interface MetricsSource {
  /** Gives Prometheus' text format, as a registry of prom-client does. */
  metrics(): string | Promise<string>;
}
