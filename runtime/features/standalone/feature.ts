import { millisecondsOf } from '../../common/settings.js';
import { sleep } from '../../common/time.js';
import type { Host } from '../../handlers/host.js';
import { type Gate, type Gated, Term } from '../../peering/gate.js';
import { SLOTS } from '../../peering/slots.js';

/** Handles every object, with no Lease. */
export function gate({ settings, signal }: Host, work: Gated): Gate {
  let term: Term | undefined;
  return {
    get slots() {
      return term?.isHeld ? SLOTS : 0;
    },
    get isLeader() {
      return term?.isHeld ?? false;
    },
    get isDecided() {
      return term !== undefined;
    },
    async observe() {},
    async run(stopping) {
      if (stopping.aborted) return;
      term = new Term(() => true);
      signal.addEventListener('abort', () => term?.end(signal.reason));
      work.begin([term]);
      await sleep(Infinity, stopping);
      const grace = millisecondsOf(settings, 'shutdownGrace');
      await term.drain(() => work.settled(), grace, new Error('The operator is stopping'));
    },
  };
}
