import { defineOperator } from 'opgen';
import * as service from './handlers/service.js';

export default defineOperator({
  name: 'firewall',
  homeNamespace: 'firewall-system',
  handlers: [service],
});
