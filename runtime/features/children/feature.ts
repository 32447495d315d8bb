import type { CachePlugins } from '../../controller/caches.js';
import type { Core, Parts } from '../../seams.js';
import { childrenFor, prunes } from './children.js';
import { Collector } from './collector.js';
import { tellingCopiesApart } from './earlier-marks.js';
import { removeLeftovers } from './leftovers.js';
import { OwnerIndex } from './owners.js';

export const caches: CachePlugins = { hasChildren: true };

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
      make: (run) => childrenFor(owners, run),
      wrapApi: (api, { metadata }) =>
        tellingCopiesApart(api, host.settings.prefix, (kind, { name = '', namespace = metadata.namespace }) =>
          owners.read(kind, kind.namespaced === false ? { name } : { name, namespace }),
        ),
    },
  };
}
