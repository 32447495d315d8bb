import { ConfigMap, Deployment, Secret, Service } from 'opgen/k8s';
import { testOperator } from 'opgen/testing';
import { expect, test } from 'vitest';
import { WebApp } from '../src/generated/example.com/v1/webapp.js';
import operator from '../src/operator.js';

const shop = { name: 'shop' };

test('runs a web app, and keeps it as described', async () => {
  await using t = await testOperator(operator);
  const ready = async () => (await t.api.get(WebApp, shop))?.status?.conditions?.[0];
  const template = async () => (await t.api.get(Deployment, shop))?.spec?.template;
  const password = async () => (await t.api.get(Secret, { name: 'shop-password' }))?.data?.password;

  // It waits for its ConfigMap.
  await t.api.apply(WebApp, { metadata: shop, spec: { image: 'shop:1', replicas: 2, config: 'shop' } });
  await t.settle();
  expect(await ready()).toMatchObject({ status: 'False', reason: 'ConfigMissing' });

  await t.api.apply(ConfigMap, { metadata: shop, data: { GREETING: 'Hello' } });
  await t.settle();
  const [firstTemplate, firstPassword] = [await template(), await password()];
  expect(firstTemplate?.spec?.containers).toMatchObject([{ image: 'shop:1', envFrom: [{ configMapRef: shop }] }]);
  expect(firstPassword).toHaveLength(44);
  expect(await ready()).toMatchObject({ status: 'False', reason: 'RollingOut' });

  // No pods run here, so the test plays the Deployment controller.
  const status = { observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2 };
  await t.api.patch(Deployment, shop, { status });
  await t.settle();
  expect(await ready()).toMatchObject({ status: 'True', reason: 'Available' });

  // New settings restart the pods, a lost child comes back, and the password stays.
  await t.restart(() => t.api.patch(ConfigMap, shop, { data: { GREETING: 'Goodbye' } }));
  await t.api.delete(Service, shop);
  await t.settle();
  expect(await template()).not.toEqual(firstTemplate);
  expect((await t.api.get(Service, shop))?.spec?.ports).toMatchObject([{ port: 80 }]);
  expect(await password()).toBe(firstPassword);
});
