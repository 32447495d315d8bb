import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { trace } from '@opentelemetry/api';
import { AdmissionError, defineOperator, on, PermanentError } from 'opgen';
import { ConfigMap, Event, Lease, Secret, ServiceAccount } from 'opgen/k8s';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { alertRules } from '../../generator/chart/alerts.js';
import { dashboard } from '../../generator/chart/dashboard.js';
import { setUp } from '../../runtime/features/tracing/feature.js';
import { spanOf } from '../../runtime/features/tracing/spans.js';
import { redact, spellingsOf, withoutUrlPasswords } from '../../runtime/kube/redaction.js';
import { createLogger } from '../../runtime/telemetry/log.js';
import { startCollector } from '../support/collector.js';
import { latch, messages, until, useWorlds, Widget } from './world.js';

const newWorld = useWorlds();
afterEach(() => vi.unstubAllEnvs());

const check = on.validate(Widget, ({ object }) => {
  if (object.metadata.name === 'denied') throw new AdmissionError('No');
  if (object.metadata.name === 'faulty') throw new Error('A bug');
});

test('the metrics tell what the operator does, and hold every name that the chart asks for', async (context) => {
  const w = await newWorld(context);
  const via = await w.proxy();
  const held = latch();
  const sync = on.reconcile(Widget, async ({ object }) => {
    if (object.metadata.name === 'slow') await held.opened;
    if (object.metadata.name === 'broken') throw new PermanentError('Broken');
    if (object.metadata.name === 'waiting') return { waiting: 'a sign' };
  });
  const t = await w.start({ sync, check }, { healthPort: 0, concurrency: 1, via });
  const scrape = async () => (await fetch(`http://127.0.0.1:${t.operator.ports.health}/metrics`)).text();
  const value = async (name: string, labels = '') => {
    const line = (await scrape()).split('\n').find((it) => it.startsWith(`opgen_${name}`) && it.includes(labels));
    return Number(line?.split(' ').at(-1));
  };

  await w.make(Widget, 'slow');
  await expect.poll(() => value('busy_workers')).toBe(1);
  for (const name of ['waiting', 'broken']) await w.make(Widget, name);
  await expect.poll(() => value('queue_depth')).toBe(2);
  const queuedAt = performance.now();
  for (const name of ['denied', 'faulty']) await expect(w.make(Widget, name)).rejects.toThrow();
  const [cpu, stalls] = [await value('process_cpu_seconds_total'), await value('event_loop_delay_seconds_sum')];
  // Longer than the second between two looks at the event loop.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1300);
  await expect.poll(() => value('event_loop_delay_seconds_sum')).toBeGreaterThan(stalls + 0.25);
  const queuedFor = (performance.now() - queuedAt) / 1000;
  held.open();
  await t.settle();

  expect(await value('queue_duration_seconds_sum')).toBeGreaterThan(2 * queuedFor);
  expect(await value('process_cpu_seconds_total')).toBeGreaterThan(cpu);
  expect(await value('process_resident_memory_bytes')).toBeGreaterThan(await value('heap_used_bytes'));
  expect(await value('api_request_duration_seconds_sum', '"GET"')).toBeGreaterThan(0);
  const webhook = 'webhook="validate widgets.test.example.com check"';
  expect((await scrape()).split('\n')).toEqual(
    expect.arrayContaining([
      'opgen_busy_workers{kind="widgets.test.example.com"} 0',
      'opgen_max_workers 1',
      'opgen_slots_held 64',
      'opgen_handler_waiting_objects{kind="widgets.test.example.com",handler="sync"} 1',
      'opgen_handler_failing_objects{kind="widgets.test.example.com",handler="sync"} 1',
      `opgen_webhook_requests_total{${webhook},outcome="allowed"} 3`,
      `opgen_webhook_requests_total{${webhook},outcome="denied"} 1`,
      `opgen_webhook_requests_total{${webhook},outcome="failure"} 1`,
      `opgen_webhook_duration_seconds_count{${webhook}} 5`,
    ]),
  );

  via.interruptWatches('reset');
  await expect.poll(() => value('watch_restarts_total')).toBeGreaterThan(0);
  const samples = (await scrape()).split('\n');
  const chart = JSON.stringify([alertRules('a', 'b'), dashboard('a', 'b')]);
  const queries = [...chart.matchAll(/(?:by \(([^)]*)\) \((?:rate\()?)?(opgen_\w+)\{([^}]*)}/g)];
  expect(queries.length).toBe(chart.match(/opgen_/g)?.length);
  for (const [, by = '', name, selector] of queries) {
    const labels = `${by},${selector}`.match(/(?<=^|, ?)\w+/g) ?? [];
    // Prometheus adds these three.
    const own = labels.filter((label) => !['job', 'namespace', 'pod'].includes(label));
    const sample = samples.find((line) => line.split(/[ {]/)[0] === name);
    expect(sample, name).toBeDefined();
    for (const label of own) expect(sample).toMatch(new RegExp(`[{,]${label}=`));
  }
});

describe('secret values', () => {
  const parseError = (text) => {
    try {
      return JSON.parse(text);
    } catch (error) {
      return error.message;
    }
  };

  test.each([
    ['p@ss/word', 'db://u:p%40ss%2Fword@host', 'db://u:[redacted]@host'],
    ['say "hi"\n', 'Invalid value: "say \\"hi\\"\\n"', 'Invalid value: "[redacted]"'],
    ['hunter2', 'Basic aHVudGVyMg==', 'Basic [redacted]'],
    ['user: root\npassword: hunter2', '2 | password: hunter2', '2 | [redacted]'],
    [
      'hunter2 and more than ten',
      parseError('hunter2 and more than ten'),
      'Unexpected token in [redacted], which is not valid JSON',
    ],
    ['hunter2', parseError('<html>'), parseError('<html>')],
    ['on', 'connection', 'connection'],
  ])('%j is hidden in %j', (value, text, expected) => expect(redact(text, spellingsOf(value))).toBe(expected));

  test('a URL loses its password alone', () => {
    expect(withoutUrlPasswords('redis://:a@b@db:6379 and https://host:8443/@me')).toBe(
      'redis://:[redacted]@db:6379 and https://host:8443/@me',
    );
  });

  test('a Secret is not logged from any depth', () => {
    const lines = [];
    const log = createLogger({ name: 'x', logLevel: 'info' }, (line) => lines.push(line));
    const secret = { kind: 'Secret', metadata: { name: 'db' }, data: { password: 'aHVudGVyMg==' } };
    const found = { items: [secret], at: new Date(0) };
    log.child({ secret }).info('found', { found: Object.assign(found, { again: found }) });
    log.info('bare', secret);
    expect(lines[0].found).toEqual({ items: ['Secret db [redacted]'], at: new Date(0).toJSON(), again: '[Circular]' });
    expect(JSON.stringify(lines)).not.toContain(secret.data.password);
  });

  test('that a handler has come by reach no object, Event, Lease or log', async (context) => {
    const w = await newWorld(context);
    const values = Object.fromEntries(['read', 'listed', 'child', 'step', 'url'].map((how) => [how, randomUUID()]));
    for (const name of ['read', 'listed'])
      await w.make(Secret, name, { stringData: { password: values[name] } }, { labels: { how: name } });
    await w.make(ServiceAccount, 'robot');
    const passwordOf = ({ data }) => atob(data.password);
    const handlers = {
      start: on.startup(async ({ api, log }) => {
        log.info(`At the start: ${passwordOf(await api.get(Secret, { name: 'read', namespace: w.namespace }))}`);
      }),
      made: on.create(Widget, async ({ step }) => {
        const { password } = await step('user', () => ({ password: values.step }));
        throw new Error(`Refused ${password} at db://root:${values.url}@host`);
      }),
      sync: on.reconcile(Widget, { owns: [Secret], condition: 'Ready', attempts: 1 }, async (it) => {
        const read = passwordOf(await it.api.get(Secret, { name: 'read' }));
        const listed = passwordOf(
          (await it.api.list(Secret, { namespace: w.namespace, labels: { how: 'listed' } }))[0],
        );
        const child = passwordOf(
          await it.children.ensure(Secret, 'own', () => ({ stringData: { password: values.child } })),
        );
        const { token } = await it.api.token({ name: 'robot' });
        values[token.slice(-20)] = token.slice(-20);
        const all = `${read} ${listed} ${child} ${token}`;
        it.log.info(all, { nested: { all } });
        it.recordEvent({ reason: 'Careless', message: all });
        it.setCondition({ type: 'Connected', status: false, reason: 'Refused', message: all });
        await it.api.create(ConfigMap, { metadata: { name: `${read} ${child}` } });
      }),
    };
    const t = await w.start(handlers, { leaseDuration: '15s' });
    await w.make(Widget, 'a');
    const leases = () => w.api.list(Lease, { namespace: w.home });
    await until(() => messages(t, 'error').length >= 2);
    // The child now comes from the cache.
    await t.restart();
    await until(async () => JSON.stringify(await leases()).includes('Invalid value'));
    const shown = [
      await w.read(Widget, 'a'),
      await w.api.list(Event, { namespace: w.namespace }),
      await leases(),
      t.logs,
    ];
    for (const text of shown.map((one) => JSON.stringify(one))) {
      expect(text).toContain('Invalid value');
      expect(Object.keys(values).filter((how) => text.includes(values[how]))).toEqual([]);
    }
    expect(messages(t, 'error').join()).toContain('Refused [redacted] at db://root:[redacted]@host');
  });
});

describe('tracing', () => {
  async function collect(variables = {}) {
    const collector = await startCollector();
    const all = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', ...variables };
    for (const [name, value] of Object.entries(all)) vi.stubEnv(name, value);
    return collector;
  }

  test('gives a span to each run, step, request and review, and its id to log lines', async (context) => {
    const w = await newWorld(context);
    const { spans, requests } = await collect({
      OTEL_RESOURCE_ATTRIBUTES: 'team=shop',
      OTEL_EXPORTER_OTLP_HEADERS: 'x-tenant=shop',
    });
    const PASSWORD = 'correct-horse';
    const made = on.create(Widget, async ({ api, each, log, step }) => {
      await step('secret', async (...given) => {
        log.info(`In a step with ${given.length} arguments`);
        await api.create(Secret, { metadata: { name: 'login' }, stringData: { password: PASSWORD } });
      });
      await each('zones', ['east'], { key: String }, () => api.get(ConfigMap, { name: 'absent' }));
      trace.getTracer('own').startSpan('my own').end();
    });
    const leak = on.reconcile(Secret, async ({ each, object }) => {
      const password = atob(Object(object.data).password);
      await each('values', [password], { key: String }, () => {});
      throw new PermanentError(`Cannot log in with ${password}`);
    });
    const sync = on.reconcile(Widget, () => ({ waiting: 'a sign' }));
    const hello = on.startup(() => {});
    const t = await w.start({ made, leak, sync, check, hello }, { tracing: true });
    await w.make(Widget, 'a');
    await expect(w.make(Widget, 'denied')).rejects.toThrow();
    const failure = await until(() => t.logs.find(({ msg }) => msg.includes('Cannot log in')));
    await t.settle();
    await t.stop();

    const named = (name: string) => spans.find((span) => span.name === name);
    const treeOf = ({ name, spanId }) => [name, ...spans.filter((it) => it.parentSpanId === spanId).map(treeOf)];
    const run = named('create made');
    expect(treeOf(run)).toEqual([
      'create made',
      ['step secret', ['POST secrets']],
      ['PATCH widgets/status'],
      ['step zones', ['GET configmaps']],
      ['PATCH widgets/status'],
      ['my own'],
    ]);
    expect(run).toMatchObject({
      attributes: { 'opgen.kind': 'Widget', 'opgen.object.name': 'a', 'opgen.attempt': 1, 'opgen.outcome': 'success' },
      resource: { 'service.name': w.name, team: 'shop' },
    });
    for (const name of ['create made', 'reconcile leak', 'startup hello', 'PATCH widgets/status', 'WATCH widgets'])
      expect(spans.filter((span) => !span.parentSpanId).map((span) => span.name)).toContain(name);
    expect(named('step zones').attributes['opgen.step.key']).toBe('east');
    expect(named('POST secrets').attributes['http.response.status_code']).toBe(201);
    expect(named('GET configmaps')).toMatchObject({
      attributes: { 'http.response.status_code': 404 },
      status: { code: 0 },
    });
    expect(named('reconcile sync').attributes['opgen.outcome']).toBe('waiting');
    expect(named('reconcile leak')).toMatchObject({
      attributes: { 'error.type': 'PermanentError' },
      status: { code: 2 },
      traceId: failure.trace_id,
    });
    const reviews = spans.filter(({ name }) => name === 'review validate widgets.test.example.com check');
    const denial = reviews.find(({ attributes }) => attributes['opgen.outcome'] === 'denied');
    expect(t.logs.find(({ msg }) => msg.startsWith('Denied'))).toMatchObject({ trace_id: denial.traceId });
    expect(t.logs.find(({ msg }) => msg === 'In a step with 0 arguments')).toMatchObject({
      trace_id: run.traceId,
      span_id: named('step secret').spanId,
    });
    expect(spans.filter(({ status }) => status.code === 2).map(({ name }) => name)).toEqual(['reconcile leak']);

    expect(requests[0]).toMatchObject({ url: '/v1/traces', headers: { 'x-tenant': 'shop' } });
    const sent = requests.map(({ body }) => body).join();
    for (const secret of [PASSWORD, btoa(PASSWORD), 'Bearer', 'eyJ']) expect(sent).not.toContain(secret);
    expect(messages(t).filter((message) => message.startsWith('Tracing'))).toEqual([]);
  });

  test("continues the API server's trace in a review, and keeps late work out of a trace that has ended", async () => {
    const { spans } = await collect();
    const tracing = setUp({ name: 'op' }, createLogger({ name: 'op', logLevel: 'warn', logFormat: 'json' }));
    const [traceId, parentSpanId] = ['ab'.repeat(16), 'cd'.repeat(8)];
    const headers = { traceparent: `00-${traceId}-${parentSpanId}-01` };
    const reviewed = latch();
    let late;
    await tracing.trace({ type: 'review', webhook: 'check', request: {}, headers }, () => {
      late = reviewed.opened.then(() => tracing.trace({ type: 'step', id: 'late', key: undefined }, () => {}));
    });
    reviewed.open();
    await late;
    await tracing.close();
    expect(spans).toMatchObject([{ name: 'review check', traceId, parentSpanId }, { name: 'step late' }]);
    expect(spans[1].traceId).not.toBe(traceId);
  });

  test.for([
    ['without the option', false, {}],
    ['when the SDK is disabled', true, { OTEL_SDK_DISABLED: 'true' }],
    ['with no exporter', true, { OTEL_TRACES_EXPORTER: 'none' }],
    ['when the sampler says no', true, { OTEL_TRACES_SAMPLER: 'always_off' }],
  ] as const)('sends nothing %s', async ([, tracing, variables], context) => {
    const w = await newWorld(context);
    const { requests } = await collect(variables);
    const t = await w.start({ hello: on.startup(({ log }) => log.info('Hello')) }, { tracing });
    await t.stop();
    expect(t.logs.find(({ msg }) => msg === 'Hello')).not.toHaveProperty('trace_id');
    expect(requests).toEqual([]);
  });

  test('goes on without its collector, and says so once', async (context) => {
    const w = await newWorld(context);
    (await collect({ OTEL_BSP_SCHEDULE_DELAY: '10', OTEL_EXPORTER_OTLP_TIMEOUT: '100' })).stop();
    const t = await w.start({ sync: on.reconcile(Widget, ({ log }) => log.info('Handled')) }, { tracing: true });
    const losses = () => messages(t, 'warn').filter((it) => /^Tracing: spans are lost: .*ECONNREFUSED/.test(it));
    await until(() => losses().length);
    await w.make(Widget, 'a');
    await t.settle();
    await t.stop();
    expect(messages(t)).toContain('Handled');
    expect(losses()).toHaveLength(1);
  });

  test('names the answer of a collector that refuses the spans', async (context) => {
    const w = await newWorld(context);
    const server = createServer((_, response) => response.writeHead(404).end()).listen(0, '127.0.0.1');
    context.onTestFinished(() => void server.close());
    await once(server, 'listening');
    await collect({ OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}/v1/traces` });
    const t = await w.start({}, { tracing: true });
    await t.stop();
    expect(messages(t, 'warn')).toEqual([expect.stringMatching(/the collector answered 404 .* is added to OTEL_/)]);
  });

  test.for([
    [{ metrics: { metrics: () => '' } }, 'metrics in defineOperator must be a list'],
    [{ resources: [ConfigMap] }, 'takes what resource() gives'],
  ])('defineOperator refuses what is not wrapped: %#', ([options, message]) => {
    expect(() => defineOperator({ name: 'a', handlers: [], ...options })).toThrow(message);
  });

  test('warns of a protocol that it does not have, and refuses an option that is no boolean', async (context) => {
    const w = await newWorld(context);
    const { spans } = await collect({ OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'grpc' });
    const t = await w.start({}, { tracing: true });
    await t.stop();
    expect(messages(t, 'warn')).toEqual([expect.stringContaining('"grpc" in OTEL_EXPORTER_OTLP_TRACES_PROTOCOL')]);
    expect(spans).not.toEqual([]);
    expect(() => w.define({}, { tracing: 'yes' })).toThrow('tracing in defineOperator must be true or false');
  });

  test.each([
    ['/api/v1/namespaces', 'namespaces'],
    ['/api/v1/namespaces/a', 'namespaces'],
    ['/api/v1/namespaces/a/finalize', 'namespaces/finalize'],
    ['/api/v1/namespaces/a/pods/b/exec', 'pods/exec'],
    ['/apis/apps/v1/deployments', 'deployments'],
    ['/apis/example.com/v1/planets/a/status', 'planets/status'],
    ['/apis/apps/v1', '/apis/apps/v1'],
    ['/version', '/version'],
  ])('names a request for %s', (path, target) => {
    expect(spanOf({ type: 'request', method: 'GET', path, isWatch: false }).name).toBe(`GET ${target}`);
  });
});
