import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Service } from 'opgen/k8s';
import { testOperator } from 'opgen/testing';
import { expect, onTestFinished, test } from 'vitest';
import type { Rule } from '../src/firewall.js';
import operator from '../src/operator.js';

/** Stands in for the firewall, and gives a function that lists its rules. */
async function startFirewall(): Promise<() => Rule[]> {
  const rules = new Map<unknown, Rule>();
  const server = createServer(async (request, response) => {
    if (request.method === 'PUT') rules.set(request.url, JSON.parse(await text(request)));
    else if (!rules.delete(request.url)) response.statusCode = 404;
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  process.env.FIREWALL_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return () => [...rules.values()];
}

test('a Service has a rule for as long as it is a LoadBalancer', async () => {
  const rules = await startFirewall();
  await using t = await testOperator(operator);
  const [shop, blog] = [{ name: 'shop' }, { name: 'blog' }];

  await t.api.create(Service, { metadata: shop, spec: { type: 'LoadBalancer', ports: [{ port: 443 }] } });
  await t.api.create(Service, { metadata: blog, spec: { ports: [{ port: 80 }] } });
  await t.settle();
  expect(rules()).toEqual([{ description: 'default/shop', ports: ['TCP/443'], sources: ['0.0.0.0/0'] }]);
  expect((await t.api.get(Service, blog))?.metadata.finalizers).toBeUndefined();

  await t.api.patch(Service, blog, { spec: { type: 'LoadBalancer', loadBalancerSourceRanges: ['192.0.2.0/24'] } });
  await t.api.patch(Service, shop, { spec: { type: 'NodePort' } });
  await t.settle();
  expect(rules()).toEqual([{ description: 'default/blog', ports: ['TCP/80'], sources: ['192.0.2.0/24'] }]);

  // A deletion while the operator is down waits for it.
  await t.restart(async () => {
    await t.api.delete(Service, blog);
    expect(await t.api.get(Service, blog)).toBeDefined();
  });
  await t.settle();
  expect(rules()).toEqual([]);
  expect(await t.api.get(Service, blog)).toBeUndefined();
});
