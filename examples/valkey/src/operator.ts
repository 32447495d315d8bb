import { defineOperator, resource } from 'opgen';
import { Pod } from 'opgen/k8s';
import * as backup from './handlers/backup.js';
import * as valkey from './handlers/valkey.js';
import { LABEL, ServiceMonitor } from './manifests.js';

export default defineOperator({
  name: 'valkey',
  homeNamespace: 'valkey-system',
  handlers: [valkey, backup],
  resources: [resource(Pod, { labelSelector: LABEL }), resource(ServiceMonitor, { optional: true })],
});
