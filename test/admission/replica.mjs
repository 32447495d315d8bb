// One replica as a process. Its first argument names the operator.

import { defineOperator } from 'opgen';
import { main } from '../../lib/runtime/main.js';
import { operators } from './operators.mjs';

const [name, ...flags] = process.argv.slice(2);
await main(defineOperator({ name, handlers: [operators[name]] }), flags);
