// The one module that loads OpenTelemetry. A build leaves it out unless the operator has `tracing: true`.
import { hostname } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import {
  context,
  DiagLogLevel,
  defaultTextMapGetter,
  diag,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { messageOf } from '../../common/errors.js';
import type { Settings } from '../../common/settings.js';
import { settlesWithin } from '../../common/time.js';
import type { Ending, Work } from '../../common/trace.js';
import type { Plugin } from '../../seams.js';
import type { Logger } from '../../telemetry/log.js';
import { exportSettings } from './otel-variables.js';
import { attributesOf, endingOfError, spanOf } from './spans.js';

const LONGEST_FLUSH = 2000;
const REPEAT_WARNING_AFTER = 300_000;

const kinds = {
  handler: SpanKind.INTERNAL,
  step: SpanKind.INTERNAL,
  request: SpanKind.CLIENT,
  review: SpanKind.SERVER,
};

/** Of a collector's refusal, the exporter's message has only the status text. */
function causeOf(error: unknown): string {
  const { code } = Object(error) as { code?: unknown };
  if (typeof code !== 'number') return messageOf(error);
  const hint = code === 404 ? '. Mind that /v1/traces is added to OTEL_EXPORTER_OTLP_ENDPOINT' : '';
  return `the collector answered ${code} ${messageOf(error)}${hint}`;
}

/** By itself OpenTelemetry says nothing of a bad variable, or of a collector that is down. */
function reportTo(log: Logger): void {
  const told = new Set<string>();
  const warn = (message: string): void => {
    if (told.has(message)) return;
    told.add(message);
    setTimeout(() => told.delete(message), REPEAT_WARNING_AFTER).unref();
    log.warn(`Tracing: ${message}`);
  };
  const options = { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true };
  diag.setLogger({ error: warn, warn, info: warn, debug: warn, verbose: warn }, options);
  setGlobalErrorHandler((error) => warn(`spans are lost: ${causeOf(error)}`));
}

/** It gives nothing if a variable switches tracing off. */
export function setUp({ name }: Settings, log: Logger): Plugin {
  reportTo(log);
  const settings = exportSettings(process.env, diag.warn);
  if (!settings) return {};
  const exporter = settings.protocol === 'http/json' ? new JsonExporter() : new ProtobufExporter();
  const own = resourceFromAttributes({ 'service.name': name, 'service.instance.id': hostname() });
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(own)
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(exporter, settings.batches)],
  });
  const tracer = provider.getTracer('opgen');
  const propagator = new W3CTraceContextPropagator();
  // So that the user's own spans join these. Whoever has registered first keeps the place, and that is no fault.
  diag.disable();
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  const isGlobal = trace.setGlobalTracerProvider(provider);
  reportTo(log);

  // What a handler has set going may outlive it, and is then no part of its trace.
  const ended = new WeakSet<object>();
  function parentOf(work: Work) {
    if (work.type === 'review') return propagator.extract(ROOT_CONTEXT, work.headers, defaultTextMapGetter);
    return work.type === 'handler' || ended.has(trace.getActiveSpan() ?? {}) ? ROOT_CONTEXT : context.active();
  }

  async function inSpan<T>(
    work: Work,
    call: (traceId?: string) => T,
    endingOf?: (result: Awaited<T>) => Ending,
  ): Promise<Awaited<T>> {
    const { name, attributes } = spanOf(work);
    const parent = parentOf(work);
    const span = tracer.startSpan(name, { kind: kinds[work.type], attributes }, parent);
    const end = (ending: Ending): void => {
      const attributes = attributesOf(ending);
      if (attributes['error.type']) span.setStatus({ code: SpanStatusCode.ERROR });
      ended.add(span.setAttributes(attributes));
      span.end();
    };
    // What a watch delivers is no part of the request.
    const inside = work.type === 'request' ? parent : trace.setSpan(parent, span);
    try {
      const result = await context.with(inside, () =>
        call(span.isRecording() ? span.spanContext().traceId : undefined),
      );
      end(endingOf?.(result) ?? { outcome: 'success' });
      return result;
    } catch (error) {
      end(endingOfError(work, error));
      throw error;
    }
  }

  return {
    trace: inSpan,
    logFields() {
      const span = trace.getActiveSpan();
      const ids = span?.isRecording() && span.spanContext();
      return ids ? { trace_id: ids.traceId, span_id: ids.spanId } : {};
    },
    /** Sends the last spans. It does not reject. */
    async close() {
      if (isGlobal) trace.disable();
      // The requests that were just cut off end their spans.
      await setImmediate();
      const lost = (why: string): void => log.warn(`Tracing: the last spans are lost: ${why}`);
      const flush = provider.shutdown().catch((error) => lost(causeOf(error)));
      if (!(await settlesWithin(flush, LONGEST_FLUSH))) lost('the collector has not taken them in 2s');
    },
  };
}
