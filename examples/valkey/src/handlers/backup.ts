import { on, references } from 'opgen';
import { Valkey, ValkeyBackup } from '../generated/index.js';
import { DATA } from '../manifests.js';
import { cli } from '../server.js';

// A kind of its own, because an object's handlers take turns: on the Valkey, a long backup would hold up a failover.
export const backUp = on.reconcile(
  ValkeyBackup,
  { watches: [references(Valkey, ({ spec }) => spec.valkey)], condition: 'Ready' },
  async ({ object: { metadata, spec, status }, api, patch }) => {
    if (status?.file) return;
    const pod = (await api.get(Valkey, { name: spec.valkey }, { cached: true }))?.status?.primary;
    if (!pod) return { waiting: `for a primary of the Valkey ${spec.valkey}` };
    // By the uid, so that an object which is restored without its status overwrites nothing.
    const file = `${DATA}/backup-${metadata.uid}.rdb`;
    await cli(api, pod, '--rdb', file);
    patch({ status: { pod, file } });
  },
);
