import type { CachePlugins } from '../../controller/caches.js';
import type { ReconcileHandler } from '../../handlers/handler.js';
import type { Core, Parts } from '../../seams.js';
import { ChildClient } from './children.js';
import { Collector } from './collector.js';
import { tellingCopiesApart } from './earlier-marks.js';
import { removeLeftovers } from './leftovers.js';
import { OwnerIndex } from './owners.js';

export const caches: CachePlugins = { hasChildren: true };

const prunes = (handler: { readonly type: string }): boolean =>
  handler.type === 'reconcile' && (handler as ReconcileHandler).prune;

export function plug({ host, caches }: Core): Parts {
  const owners = new OwnerIndex(host, caches.main);
  return {
    work: new Collector(owners, caches.main.values()),
    forKind: ({ config }) => ({
      chore: (uid) =>
        owners.hasLeftovers(config, uid)
          ? (object, writes) => removeLeftovers(owners, config, object, writes)
          : undefined,
    }),
    forRun: {
      name: 'children',
      isEager: prunes,
      make(run) {
        const children = new ChildClient(owners, run);
        const value = run.secrets.followChildren(children);
        return Object.assign(children.calls, { value }, prunes(run.handler) && { finish: children.pruner() });
      },
      wrapApi: (api, { metadata }) =>
        tellingCopiesApart(api, host.settings.prefix, (kind, { name = '', namespace = metadata.namespace }) =>
          owners.read(kind, kind.namespaced === false ? { name } : { name, namespace }),
        ),
    },
  };
}
