// The benchmark's side of the API server: it makes the objects, watches them, and counts requests in the audit log.
import { createReadStream, statSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { limiter } from '../lib/runtime/common/async.js';
import { Secret } from '../lib/runtime/k8s/index.js';
import { resourceOf } from '../lib/runtime/kube/api.js';
import { connect } from '../lib/runtime/kube/client.js';
import { defineKind } from '../lib/runtime/kube/kind.js';
import { applyManifests, readManifests } from '../lib/runtime/kube/manifests.js';
import { startControlPlane } from '../lib/runtime/testing/index.js';

const Widget = defineKind({ group: 'example.com', version: 'v1', kind: 'Widget', plural: 'widgets', namespaced: true });
const AGENT = 'bench';
/** With the size, a spec of 1 KB. */
const options = Object.fromEntries(
  Array.from({ length: 16 }, (_, n) => [`option-${n}`.padEnd(10, '0'), `${n}`.padEnd(48, 'x')]),
);

export async function startCluster(setup) {
  const plane = await startControlPlane({ audit: true });
  const client = await connect({ kubeconfig: plane.kubeconfig, userAgent: AGENT, timeout: 300_000 });
  await applyManifests(client, readManifests(setup));
  const widgets = resourceOf(client, Widget);
  const limit = limiter(32);
  const names = [];
  const refOf = (name) => ({ name, namespace: 'default' });

  return {
    kubeconfig: plane.kubeconfig,
    names,
    edit: (name, size) => widgets.patch(refOf(name), { spec: { size } }),

    /** Leaves `count` objects that no operator has seen. */
    async prepare(count) {
      await Promise.all(
        names.map((name) => limit(() => widgets.patch(refOf(name), { status: null }, { subresource: 'status' }))),
      );
      const fresh = Array.from(
        { length: count - names.length },
        (_, n) => `w${String(names.length + n).padStart(5, '0')}`,
      );
      await Promise.all(
        fresh.map((name) => limit(() => widgets.create('default', { metadata: { name }, spec: { size: 1, options } }))),
      );
      names.push(...fresh);
      const secrets = resourceOf(client, Secret);
      await Promise.all((await secrets.list(undefined)).map(({ metadata }) => limit(() => secrets.delete(metadata))));
    },

    /** Calls `onHandled` for each version whose status has its size, until the result is called. */
    async watch(onHandled) {
      const stop = new AbortController();
      let { resourceVersion } = (await widgets.pages(undefined, {}, { query: { limit: 1 } }).next()).value;
      const onEvent = ({ object }) => {
        ({ resourceVersion } = object.metadata);
        if (object.status?.size === object.spec.size) onHandled(object.metadata.name, object.spec.size);
      };
      void (async () => {
        while (!stop.signal.aborted) {
          const request = {
            path: '/apis/example.com/v1/widgets',
            query: { watch: true, resourceVersion },
            signal: stop.signal,
          };
          await client
            .stream(request, 3_600_000, () => {}, onEvent)
            .catch((error) => stop.signal.aborted || Promise.reject(error));
        }
      })();
      return () => stop.abort();
    },

    /** The result counts the contender's requests from now on. Its Lease is not counted. */
    audit() {
      const start = statSync(plane.auditLog).size;
      return async () => {
        const [writes, reads] = [new Set(), new Set()];
        for await (const line of createInterface(createReadStream(plane.auditLog, { start }))) {
          if (!/"resource":"(widgets|secrets|events)"/.test(line) || !line.startsWith('{"kind"') || !line.endsWith('}'))
            continue;
          const { auditID, verb, userAgent = '' } = JSON.parse(line);
          if (userAgent === AGENT || userAgent.startsWith('kube-apiserver') || verb === 'list' || verb === 'watch')
            continue;
          (verb === 'get' ? reads : writes).add(auditID);
        }
        return { writes: writes.size, reads: reads.size };
      };
    },

    async stop() {
      client.close();
      await plane.stop();
    },
  };
}
