import { handlersOf } from '../../handlers/definition.js';
import type { ChangeHandler, ReconcileHandler } from '../../handlers/handler.js';
import type { Core, Parts } from '../../seams.js';
import { bindTrigger, connectOptional, connectWatches } from './watches.js';

export function plug({ caches, status }: Core): Parts {
  const unbinds: (() => void)[] = [];
  return {
    forKind(port) {
      const scans = new Set<unknown>();
      for (const handler of handlersOf<ReconcileHandler | ChangeHandler>(port.config.queued, 'reconcile', 'delete')) {
        connectWatches(port, handler, caches, scans);
        if (handler.type !== 'reconcile') continue;
        connectOptional(port, handler, caches);
        unbinds.push(bindTrigger(port, handler, status));
      }
      return { isIdle: () => scans.size === 0 };
    },
    service: { close: () => unbinds.map((unbind) => unbind()) },
  };
}
