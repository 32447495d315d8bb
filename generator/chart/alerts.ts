// The chart's alert rules.
import { SLOTS } from '../../runtime/peering/slots.js';
import { metricsServiceName } from './marks.js';

/** The labels that the chart's ServiceMonitor gives to all of an operator's metrics. */
export const selectorOf = (name: string, namespace: string): string =>
  `job="${metricsServiceName(name)}",namespace="${namespace}"`;

export function alertRules(name: string, namespace: string): { groups: object[] } {
  const own = selectorOf(name, namespace);
  const rate = (metric: string, by: string, more = ''): string => `sum by (${by}) (rate(${metric}{${own}${more}}[5m]))`;
  const share = (metric: string, by: string, part: string): string =>
    `${rate(metric, by, `,${part}`)} / ${rate(metric, by)}`;
  const rule = (alert: string, severity: string, wait: string, expr: string, summary: string, description: string) => ({
    alert,
    expr,
    for: wait,
    labels: { severity, operator: name, namespace },
    annotations: { summary: `${name}: ${summary}`, description },
  });
  const handler = 'the handler {{ $labels.handler }} of {{ $labels.kind }}';
  const rules = [
    rule('OperatorDown', 'critical', '5m', `absent(up{${own}} == 1)`, 'no replica can be scraped', 'Look at its Pods.'),
    rule(
      'OperatorNotHandling',
      'warning',
      '10m',
      `sum(opgen_slots_held{${own}}) < ${SLOTS}`,
      'some or all objects have no replica that handles them',
      'It is paused, or cannot get its Lease. Run opgen status.',
    ),
    rule(
      'OperatorHandlerFailing',
      'warning',
      '15m',
      `sum by (kind, handler) (opgen_handler_failing_objects{${own}}) > 0`,
      `${handler} keeps failing`,
      'opgen status names the objects and the errors.',
    ),
    rule(
      'OperatorHandlerStuck',
      'warning',
      '1m',
      `max by (kind, handler) (opgen_handler_running_seconds{${own}}) > 900`,
      `${handler} has run for over 15 minutes`,
      'opgen status names the object. Give the handler a timeout.',
    ),
    rule(
      'OperatorQueueStalled',
      'critical',
      '1m',
      `max by (kind) (opgen_queue_wait_seconds{${own}}) > 300`,
      'no waiting object of {{ $labels.kind }} has got a worker in 5 minutes',
      'opgen status shows what holds the workers.',
    ),
    rule(
      'OperatorQueueSlow',
      'warning',
      '15m',
      `histogram_quantile(0.9, ${rate('opgen_queue_duration_seconds_bucket', 'kind, le')}) > 60`,
      'objects of {{ $labels.kind }} wait over a minute for a worker',
      'Raise concurrency, or turn on sharding and add replicas.',
    ),
    rule(
      'OperatorWebhookFailing',
      'critical',
      '5m',
      `${share('opgen_webhook_requests_total', 'webhook', 'outcome="failure"')} > 0.05`,
      'over 5% of the reviews by {{ $labels.webhook }} fail',
      'The requests behind them are refused. The log has the errors.',
    ),
    rule(
      'OperatorApiErrors',
      'warning',
      '15m',
      `${share('opgen_api_requests_total', 'job', 'code=~"0|401|403|429|5.."')} > 0.1`,
      'over 10% of its API requests fail',
      'Look at /healthz for a missing permission, and at the API server.',
    ),
    rule(
      'OperatorWatchFailing',
      'warning',
      '15m',
      `${rate('opgen_watch_restarts_total', 'kind')} > 0`,
      'the watch of {{ $labels.kind }} keeps breaking',
      'Changes are seen late. The log has the cause.',
    ),
    rule(
      'OperatorEventLoopBlocked',
      'warning',
      '10m',
      `${rate('opgen_event_loop_delay_seconds_sum', 'pod')} > 0.25`,
      '{{ $labels.pod }} stands still for over a quarter of the time',
      'A handler computes for too long, or the Pod lacks CPU.',
    ),
  ];
  return { groups: [{ name, rules }] };
}
