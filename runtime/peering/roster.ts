import { randomBytes } from 'node:crypto';
import { channel } from 'node:diagnostics_channel';
import { hostname } from 'node:os';
import { BoundedMap } from '../common/bounded-map.js';
import { millisecondsOf } from '../common/settings.js';
import { backoff, sleep } from '../common/time.js';
import type { Host } from '../handlers/host.js';
import { Lease } from '../k8s/index.js';
import { hasCode } from '../kube/api-error.js';
import type { RequestOptions } from '../kube/resource.js';
import type { Subject } from '../telemetry/reports.js';
import { Cache } from '../watch/cache.js';
import { askUntilCurrent, regression } from '../watch/rollback.js';
import { leaseMetadata, leaseSelector, type Peer, peerOf } from './leases.js';
import { isAbandoned } from './table.js';

interface Sighting {
  readonly lease: Lease;
  /** By this machine's clock, counted from when it last saw the Lease renewed. */
  readonly expires: number;
  readonly deleted: boolean;
  /** It has been deleted or replaced since its last renewal, so it may not name the replica that is at work. */
  readonly isInDoubt: boolean;
}

/** The operator's Leases as this replica has seen them. */
export class Roster {
  /** This process's, in the Leases. */
  readonly identity = `${hostname()
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 60)}-${randomBytes(3).toString('hex')}`.replace(/^-/, '');
  readonly duration: number;
  /** For trouble with the Lease whose holder is active. */
  readonly subject: Subject;
  readonly cache: Cache<Lease>;
  /** By identity, the processes that are known to have ended. */
  readonly ended = new BoundedMap<string, true>(1000);
  readonly #sightings = new Map<string, Sighting>();
  /** For each request about a Lease. */
  readonly options: RequestOptions;
  /** After one that has failed. */
  readonly retryPause: number;
  #conflictsInARow = 0;

  constructor(
    private readonly host: Host,
    private readonly onChange: () => void,
  ) {
    const { name: operator, homeNamespace: namespace } = host.settings;
    // For `opgen dev --inspect`, which frees the long Leases of a process that has died.
    channel('opgen:identity').publish(this.identity);
    this.duration = millisecondsOf(host.settings, 'leaseDuration');
    this.subject = { area: 'upkeep', resource: 'Lease', key: `${namespace}/${operator}` };
    this.options = { urgent: true, timeout: Math.max(this.duration / 3, 1000) };
    this.retryPause = Math.min(this.duration / 15, 1000);
    this.cache = new Cache(host, Lease, {
      namespaces: [namespace],
      labelSelector: leaseSelector(operator),
      bookkeeping: true,
    });
    this.cache.onChange(({ object: lease, gone }) => {
      const { name } = lease.metadata;
      const before = this.#sightings.get(name);
      // A relist may show a deletion, and not the renewals before it.
      const isRenewed =
        !before ||
        gone !== undefined ||
        before.lease.spec.renewTime !== lease.spec.renewTime ||
        before.lease.spec.holderIdentity !== lease.spec.holderIdentity;
      const expires = isRenewed ? performance.now() + (lease.spec.leaseDurationSeconds ?? 0) * 1000 : before.expires;
      const isReplaced =
        gone !== undefined || (before !== undefined && before.lease.metadata.uid !== lease.metadata.uid);
      const isInDoubt = isReplaced || (!isRenewed && before.isInDoubt);
      // A sign of life counts for more than any report.
      if (before && isRenewed && !isReplaced) this.ended.delete(lease.spec.holderIdentity ?? '');
      // The holder of a Lease that someone deletes is still at work.
      if (gone && name !== operator) this.#sightings.delete(name);
      else this.#sightings.set(name, { lease, expires, deleted: gone !== undefined, isInDoubt });
      onChange();
    });
  }

  /** That process is certain to do nothing more, so nobody need wait for its Lease to expire. */
  noteEnded(identity: string): void {
    if (this.peers.some((peer) => peer.identity === identity)) this.host.log.info(`The replica ${identity} has ended`);
    this.ended.set(identity, true);
    if (this.cache.isSynced) this.onChange();
  }

  #isLive({ lease, expires, isInDoubt }: Sighting): boolean {
    return expires > performance.now() && (isInDoubt || this.ended.size === 0 || !isAbandoned(lease, this.ended));
  }

  /** The Lease whose holder is active, if it exists. */
  get lock(): Lease | undefined {
    const sighting = this.#sightings.get(this.host.settings.name);
    return sighting?.deleted ? undefined : sighting?.lease;
  }

  /** The holder of that Lease, unless it has expired or ended. */
  get leader(): string | undefined {
    const sighting = this.#sightings.get(this.host.settings.name);
    return sighting && this.#isLive(sighting) ? sighting.lease.spec.holderIdentity || undefined : undefined;
  }

  get peers(): Peer[] {
    return [...this.#sightings.values()].flatMap((it) => (this.#isLive(it) && peerOf(it.lease)) || []);
  }

  /** The Leases of replicas that ended without a word. */
  get expiredPeers(): Lease[] {
    return [...this.#sightings.values()]
      .filter((it) => !this.#isLive(it) && peerOf(it.lease))
      .map(({ lease }) => lease);
  }

  get nextExpiry(): number {
    const now = performance.now();
    return Math.min(...[...this.#sightings.values()].map(({ expires }) => (expires > now ? expires : Infinity)));
  }

  /**
   * Makes a write of the Lease that holds only if that is as this replica has seen it. False if it was not. It then
   * reads it, as its watch may be lagging.
   */
  async writeLock(write: () => Promise<Lease>): Promise<boolean> {
    const { name } = this.host.settings;
    const seen = this.lock?.metadata.resourceVersion;
    try {
      this.cache.absorb(await write(), true);
      this.#conflictsInARow = 0;
      return true;
    } catch (error) {
      // A JSON patch whose test fails gets 422, and so does a Lease that is not valid.
      const live = hasCode(error, 409, 422) && (await this.#readLock(seen));
      if (!live || (hasCode(error, 422) && live.metadata.resourceVersion === seen)) throw error;
      if (Object.entries(leaseMetadata(name).labels).some(([key, value]) => live.metadata.labels?.[key] !== value))
        throw new Error("it exists and lacks this operator's label; delete it, or give the operator another name");
      this.cache.absorb(live, true);
      if (this.#conflictsInARow++ > 0)
        await sleep(backoff(this.#conflictsInARow, { min: 10, max: this.retryPause }), this.host.signal);
      return false;
    }
  }

  #readLock(seen: string | undefined): Promise<Lease | undefined> {
    const { name, homeNamespace: namespace } = this.host.settings;
    return askUntilCurrent(
      this.host,
      () => this.cache.resource.get({ name, namespace }, this.options),
      (live) => live && seen && regression(`Lease ${namespace}/${name}`, seen, live.metadata.resourceVersion),
    );
  }
}
