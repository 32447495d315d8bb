import { defineOperator } from 'opgen';
import * as mesh from './handlers/mesh.js';

export default defineOperator({
  name: 'mesh-injector',
  homeNamespace: 'mesh-injector-system',
  handlers: [mesh],
});
