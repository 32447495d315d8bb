import { constants } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { BoundedMap } from '../../common/bounded-map.js';
import { messageOf } from '../../common/errors.js';
import { NAME_LABEL } from '../../common/names.js';
import { retried, sleep } from '../../common/time.js';
import type { Host } from '../../handlers/host.js';
import { Pod } from '../../k8s/core.js';
import type { Peers } from '../../peering/gate.js';
import type { Core, Parts } from '../../seams.js';
import { createLogger } from '../../telemetry/log.js';
import { noMetrics } from '../../telemetry/metrics.js';
import { Reports } from '../../telemetry/reports.js';
import { Cache } from '../../watch/cache.js';
import { endedIn, MESSAGE_FILE, messageFor, whyNoMessage } from './verdict.js';

/** The API server drops a request whose connection has closed, but a write that it has passed to etcd may yet land. */
const LAST_REQUESTS = 1000;
/** The right may come later, as when the roles are applied after the Deployment. */
const RETRY = { min: 1000, max: 300_000 };

export const plug = ({ host, status }: Core): Parts => ({
  service: {
    // Nothing waits for it: without it, a Lease runs out.
    async start() {
      if (status.gate.roster) void followPods(host, status.gate.roster);
    },
  },
});

async function followPods(host: Host, peers: Peers): Promise<void> {
  const { settings, log, signal } = host;
  let hasSaid = false;
  const sayOnce = (error: unknown): void => {
    if (!hasSaid && !signal.aborted)
      log.info(`While this replica cannot watch its Pods, it waits out a crashed one's Lease: ${messageOf(error)}`);
    hasSaid = true;
  };
  // Trouble with this watch makes no replica unhealthy, and raises no alert.
  const quiet = createLogger({ ...settings, logLevel: 'error' }, ({ msg }) => sayOnce(msg));
  const reports = new Reports(quiet, host.reports.events);
  const scope = { namespaces: [settings.homeNamespace], labelSelector: `${NAME_LABEL}=${settings.name}` };
  const cache = new Cache<Pod>({ ...host, reports, metrics: noMetrics }, Pod, scope);

  // A watch that is refused would ask again every few seconds.
  const list = (): Promise<Pod[]> => cache.resource.list(settings.homeNamespace, scope, { signal, urgent: true });
  const pods = await retried(list, sayOnce, RETRY, signal);
  if (!pods) return;
  const obstacle = whyNoMessage(pods, hostname()) ?? (await leaveMessage(peers.identity));
  if (obstacle) log.info(`If this replica crashes, the others wait out its Lease: ${obstacle}`);

  const reported = new BoundedMap<string, true>(1000);
  cache.onChange(({ object }) => {
    // This container's predecessor had ended before this process began.
    const isPredecessor = !cache.isSynced && object.metadata.name === hostname();
    const wait = LAST_REQUESTS - (isPredecessor ? performance.now() : 0);
    for (const identity of endedIn(object)) {
      if (reported.has(identity)) continue;
      reported.set(identity, true);
      void sleep(wait, signal).then(() => signal.aborted || peers.noteEnded(identity));
    }
  });
  await cache.run();
}

/** Gives what has gone wrong. Only the kubelet's file will do, so none is made. Another process may have a line there. */
const leaveMessage = (identity: string): Promise<string | undefined> =>
  appendFile(MESSAGE_FILE, messageFor(identity), { flag: constants.O_WRONLY | constants.O_APPEND }).then(
    () => undefined,
    messageOf,
  );
