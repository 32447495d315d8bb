import { defineOperator } from 'opgen';
import * as webApp from './handlers/webapp.js';

export default defineOperator({
  name: 'web-app',
  homeNamespace: 'web-app-system',
  handlers: [webApp],
});
