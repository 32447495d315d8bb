import { createHash } from 'node:crypto';
import type { ConfigMap, Deployment, DeploymentInput, ServiceInput } from 'opgen/k8s';
import type { WebApp } from './generated/example.com/v1/webapp.js';

const labelsOf = (app: WebApp) => ({ 'example.com/web-app': app.metadata.name });

export const secretNameOf = (app: WebApp): string => `${app.metadata.name}-password`;

export function deploymentFor(app: WebApp, config: ConfigMap | undefined): DeploymentInput {
  const { image, replicas, port } = app.spec;
  // Pods read their environment once, so new settings must make a new template.
  const digest = createHash('sha256')
    .update(JSON.stringify(config?.data ?? {}))
    .digest('hex');
  return {
    metadata: { name: app.metadata.name },
    spec: {
      replicas,
      selector: { matchLabels: labelsOf(app) },
      template: {
        metadata: { labels: labelsOf(app), annotations: { 'example.com/config-digest': digest } },
        spec: {
          containers: [
            {
              name: 'app',
              image,
              ports: [{ name: 'http', containerPort: port }],
              env: [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: secretNameOf(app), key: 'password' } } }],
              ...(config && { envFrom: [{ configMapRef: { name: config.metadata.name } }] }),
            },
          ],
        },
      },
    },
  };
}

export const serviceFor = (app: WebApp): ServiceInput => ({
  metadata: { name: app.metadata.name },
  spec: { selector: labelsOf(app), ports: [{ port: 80, targetPort: 'http' }] },
});

export const isRolledOut = ({ metadata, spec, status }: Deployment): boolean =>
  status?.observedGeneration === metadata.generation &&
  [status?.replicas, status?.updatedReplicas, status?.readyReplicas].every((count = 0) => count === spec?.replicas);
