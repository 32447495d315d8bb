import { type Context, on } from 'opgen';
import { Service } from 'opgen/k8s';
import { deleteRule, putRule } from '../firewall.js';

const loadBalancers = { field: 'spec.type', value: 'LoadBalancer' } as const;

async function allow({ object: { metadata, spec }, signal, recordEvent }: Context<Service>): Promise<void> {
  const ports = (spec?.ports ?? []).map(({ protocol, port }) => `${protocol}/${port}`);
  const sources = spec?.loadBalancerSourceRanges ?? ['0.0.0.0/0'];
  // By uid, so that a new Service of the same name has a rule of its own.
  await putRule(metadata.uid, { description: `${metadata.namespace}/${metadata.name}`, ports, sources }, signal);
  recordEvent({ reason: 'FirewallOpened', message: `Allowed ${ports.join(', ')} from ${sources.join(', ')}` });
}

export const open = on.create(Service, loadBalancers, allow);

// A Service that becomes a LoadBalancer later is an update too.
export const adjust = on.update(Service, { field: 'spec', to: (spec) => spec?.type === 'LoadBalancer' }, allow);

// The finalizer holds the Service until its rule is gone. `unmatched` covers a change to another type.
export const close = on.delete(Service, { ...loadBalancers, unmatched: true }, ({ object, signal }) =>
  deleteRule(object.metadata.uid, signal),
);
