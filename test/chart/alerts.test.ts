import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { alertRules } from '../../generator/chart/alerts.js';
import { dashboard } from '../../generator/chart/dashboard.js';
import { scratch, writeTree } from '../support/scratch.js';
import { lacks } from '../support/tools.js';

const rules = alertRules('op', 'home');

async function promtool(args: string[], files: Record<string, object>) {
  const cwd = writeTree(scratch(), files);
  const { stdout } = await promisify(execFile)('promtool', args, { cwd }).catch((error) => {
    throw new Error(error.stdout + error.stderr);
  });
  return stdout;
}

const KIND = 'kind="widgets"';
const HANDLER = `${KIND},handler="sync"`;
const bucket = (le: string) => `opgen_queue_duration_seconds_bucket{${KIND},le="${le}"}`;

/** A sample a minute: of a healthy operator, close to each limit, and of the fault that each alert is for. */
const healthy = {
  'up{}': '1x40',
  'up{pod="b"}': '0x40',
  'opgen_slots_held{}': '32x40',
  'opgen_slots_held{pod="b"}': '32x40',
  [`opgen_handler_failing_objects{${HANDLER}}`]: '0x25 1x15',
  [`opgen_handler_running_seconds{${HANDLER}}`]: '900x40',
  [`opgen_queue_wait_seconds{${KIND}}`]: '300x40',
  [bucket('60')]: '0+95x40',
  [bucket('300')]: '0+100x40',
  [bucket('+Inf')]: '0+100x40',
  'opgen_webhook_requests_total{webhook="check",outcome="denied"}': '0+96x40',
  'opgen_webhook_requests_total{webhook="check",outcome="failure"}': '0+4x40',
  'opgen_api_requests_total{code="404"}': '0+50x40',
  'opgen_api_requests_total{code="409"}': '0+41x40',
  'opgen_api_requests_total{code="503"}': '0+9x40',
  [`opgen_watch_restarts_total{${KIND}}`]: '0x20 5x20',
  'opgen_event_loop_delay_seconds_sum{pod="a"}': '0+14x40',
};

const faults: [string, object, string][] = [
  ['OperatorDown', { 'up{}': '1x10 0x30' }, ''],
  ['OperatorNotHandling', { 'opgen_slots_held{}': '31x40' }, ''],
  ['OperatorHandlerFailing', { [`opgen_handler_failing_objects{${HANDLER}}`]: '1x40' }, HANDLER],
  ['OperatorHandlerStuck', { [`opgen_handler_running_seconds{${HANDLER}}`]: '0+60x40' }, HANDLER],
  ['OperatorQueueStalled', { [`opgen_queue_wait_seconds{${KIND}}`]: '0+60x40' }, KIND],
  ['OperatorQueueSlow', { [bucket('60')]: '0+80x40' }, KIND],
  [
    'OperatorWebhookFailing',
    { 'opgen_webhook_requests_total{webhook="check",outcome="failure"}': '0+6x40' },
    'webhook="check"',
  ],
  ['OperatorApiErrors', { 'opgen_api_requests_total{code="0"}': '0+3x40' }, ''],
  ['OperatorWatchFailing', { [`opgen_watch_restarts_total{${KIND}}`]: '0+1x40' }, KIND],
  ['OperatorEventLoopBlocked', { 'opgen_event_loop_delay_seconds_sum{pod="a"}': '0+16x40' }, 'pod="a"'],
];

const seriesOf = (samples: object, namespace = 'home') =>
  Object.entries(samples).map(([series, values]) => ({
    series: series.replace('{', `{job="op-metrics",namespace="${namespace}",`),
    values,
  }));

const expecting = (name: string, input_series: object[], ...firing: string[]) => ({
  name,
  interval: '1m',
  input_series,
  promql_expr_test: [
    {
      expr: 'sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})',
      eval_time: '35m',
      exp_samples: firing.map((labels) => ({ labels: `{operator="op",namespace="home",${labels}}`, value: 1 })),
    },
  ],
});

describe.skipIf(lacks('promtool'))('by promtool', () => {
  test('the rules and the queries of the dashboard are valid', async () => {
    const queries = Object(dashboard('op', 'home')).panels.flatMap(({ targets }) => targets);
    const recorded = queries.map(({ expr }, index) => ({
      record: `q${index}`,
      expr: expr.replace('$__rate_interval', '5m'),
    }));
    const files = { 'rules.json': rules, 'queries.json': { groups: [{ name: 'a', rules: recorded }] } };
    const output = await promtool(['check', 'rules', '--lint-fatal', ...Object.keys(files)], files);
    expect(output.match(/\d+(?= rules found)/g)?.map(Number)).toEqual([faults.length, queries.length]);
  });

  test("each alert fires for its fault alone, and not for another operator's", async () => {
    const allFaults = Object.assign({}, healthy, ...faults.map(([, samples]) => samples));
    const tests = [
      expecting('healthy', [...seriesOf(healthy), ...seriesOf(allFaults, 'elsewhere')]),
      expecting('no Pod', seriesOf(healthy, 'elsewhere'), 'alertname="OperatorDown"'),
      ...faults.map(([alert, samples, labels]) =>
        expecting(alert, seriesOf({ ...healthy, ...samples }), `alertname="${alert}",${labels}`),
      ),
    ];
    const files = { 'rules.json': rules, 'tests.json': { rule_files: ['rules.json'], tests } };
    expect(await promtool(['test', 'rules', 'tests.json'], files)).toContain('SUCCESS');
  });
});
