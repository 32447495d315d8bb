import { ConfigMap, Deployment, type DeploymentInput } from 'opgen/k8s';
import { startControlPlane, testOperator } from 'opgen/testing';
import { expect, test } from 'vitest';
import operator from '../src/operator.js';

const deployment = (name: string, inject = 'true'): DeploymentInput => ({
  metadata: { name, labels: { 'mesh.example.com/inject': inject } },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: name }] } },
  },
});

const imagesOf = ({ spec }: Deployment) => spec?.template.spec?.containers.map(({ image }) => image).join(' ');

test('two replicas inject the sidecar, and roll out a new one', async () => {
  await using controlPlane = await startControlPlane();
  await using first = await testOperator(operator, { controlPlane });
  await using second = await testOperator(operator, { controlPlane });
  const { api } = first;
  const setProxy = (image: string) => api.apply(ConfigMap, { metadata: { name: 'mesh' }, data: { image } });
  const images = async () => (await api.list(Deployment)).map(imagesOf);

  await setProxy('proxy:1');
  await Promise.all([first.settle(), second.settle()]);
  expect([first.operator.isActive, second.operator.isActive]).toEqual([true, false]);
  expect(imagesOf(await api.create(Deployment, deployment('blog')))).toBe('blog proxy:1');
  await api.create(Deployment, deployment('legacy', 'false'));
  await api.create(Deployment, deployment('shop'));

  await setProxy('proxy:2');
  await Promise.all([first.settle(), second.settle()]);
  expect(await images()).toEqual(['blog proxy:2', 'legacy', 'shop proxy:2']);

  // The standby takes over.
  await first.operator.stop();
  await setProxy('proxy:3');
  await expect.poll(images, { timeout: 60_000 }).toEqual(['blog proxy:3', 'legacy', 'shop proxy:3']);
});
