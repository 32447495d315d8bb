import { afterEach, expect, test, vi } from 'vitest';
import { setUp } from '../../runtime/features/tracing/feature.js';
import { exportSettings } from '../../runtime/features/tracing/otel-variables.js';
import { startCollector } from '../support/collector.js';

const [JSON_TYPE, PROTOBUF] = ['application/json', 'application/x-protobuf'];

afterEach(() => void vi.unstubAllEnvs());

test.each([
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, [PROTOBUF], '"grpc" in OTEL_EXPORTER_OTLP_PROTOCOL is ignored'],
  [{ OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_PROTOCOL: 'HTTP/JSON' }, [JSON_TYPE], 'grpc'],
  [{ OTEL_TRACES_EXPORTER: 'otlp, console' }, [PROTOBUF], '"console" in OTEL_TRACES_EXPORTER is ignored'],
  [{ OTEL_TRACES_EXPORTER: 'zipkin' }, [], 'no spans are sent'],
  [{ OTEL_SDK_DISABLED: 'yes' }, [PROTOBUF], 'OTEL_SDK_DISABLED'],
  [{ OTEL_PROPAGATORS: 'tracecontext,b3' }, [PROTOBUF], '"b3" in OTEL_PROPAGATORS'],
  [{ OTEL_METRICS_EXPORTER: 'otlp' }, [PROTOBUF], 'OTEL_METRICS_EXPORTER'],
  [{ OTEL_TRACES_SAMPLER: 'xray' }, [PROTOBUF], 'xray'],
  [{ OTEL_TRACES_SAMPLER: 'traceidratio', OTEL_TRACES_SAMPLER_ARG: 'half' }, [PROTOBUF], 'OTEL_TRACES_SAMPLER_ARG'],
  [{ OTEL_EXPORTER_OTLP_COMPRESSION: 'zstd' }, [PROTOBUF], 'zstd'],
  [{ OTEL_EXPORTER_OTLP_TIMEOUT: '10s' }, [PROTOBUF], 'OTEL_EXPORTER_OTLP_TIMEOUT'],
  [{ OTEL_EXPORTER_OTLP_CERTIFICATE: 'missing.crt' }, [PROTOBUF], 'certificate'],
  [{ OTEL_EXPORTER_OTLP_HEADERS: 'api key=hunter2' }, [], 'spans are lost'],
  [{ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '0' }, [PROTOBUF], 'OTEL_BSP_MAX_EXPORT_BATCH_SIZE'],
  [{ OTEL_BSP_MAX_QUEUE_SIZE: '-1' }, [PROTOBUF], 'OTEL_BSP_MAX_QUEUE_SIZE'],
])('tracing warns of %j, and goes on', async (variables, sent, warning) => {
  const { url, requests } = await startCollector();
  for (const [name, value] of Object.entries({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/v1/traces`, ...variables }))
    vi.stubEnv(name, value);
  const warnings = [];
  const tracing = setUp({ name: 'op' }, { warn: (message) => warnings.push(message) });
  await tracing.trace?.({ type: 'step', id: 'a' }, () => {});
  await tracing.close?.();
  await expect.poll(() => requests.map(({ headers }) => headers['content-type'])).toEqual(sent);
  expect(warnings.join()).toContain(warning);
  expect(warnings.join()).not.toContain('hunter2');
});

// No exporter is made here, so a fault cannot send anything to the default endpoint.
test.each(['collector:4318', '10.0.0.1:4318', 'grpc://collector', 'https://me:hunter2@'])(
  'no spans are sent for the endpoint %s',
  (endpoint) => {
    const warnings = [];
    expect(exportSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: endpoint }, (it) => warnings.push(it))).toBeUndefined();
    expect(warnings).toEqual(['no spans are sent, since OTEL_EXPORTER_OTLP_ENDPOINT is no http or https URL']);
  },
);
