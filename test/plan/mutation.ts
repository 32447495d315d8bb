// What `npm run test:mutation` runs for each planted fault. As one file, the runtime is loaded once for all of them.
import './placement.test.js';
import './entry.test.js';
import './handover.test.js';
import './tasks.test.js';
import './stored-state.test.js';
import './deletion.test.js';
import './rules.test.js';
import './changes.test.js';
import './reconcile.test.js';
