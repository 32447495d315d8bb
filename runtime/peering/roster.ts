import { Lease } from '../k8s/index.js';
import { Cache } from '../watch/cache.js';
import type { WatchHost } from '../watch/reflector.js';
import { leaseSelector, type Peer, peerOf } from './leases.js';

interface Sighting {
  readonly lease: Lease;
  /** By this machine's clock, counted from when it last saw the Lease renewed. */
  readonly expires: number;
  readonly deleted: boolean;
}

/** The operator's Leases as this replica has seen them. */
export class Roster {
  readonly cache: Cache<Lease>;
  readonly #sightings = new Map<string, Sighting>();

  constructor(
    host: WatchHost,
    private readonly operator: string,
    namespace: string,
    onChange: () => void,
  ) {
    this.cache = new Cache(host, Lease, {
      namespaces: [namespace],
      labelSelector: leaseSelector(operator),
      bookkeeping: true,
    });
    this.cache.onChange(({ object: lease, gone }) => {
      const { name } = lease.metadata;
      const before = this.#sightings.get(name);
      const isRenewed =
        !before ||
        before.lease.spec.renewTime !== lease.spec.renewTime ||
        before.lease.spec.holderIdentity !== lease.spec.holderIdentity;
      const expires = isRenewed ? performance.now() + (lease.spec.leaseDurationSeconds ?? 0) * 1000 : before.expires;
      // The holder of a Lease that someone deletes is still at work.
      if (gone && name !== operator) this.#sightings.delete(name);
      else this.#sightings.set(name, { lease, expires, deleted: gone !== undefined });
      onChange();
    });
  }

  /** The Lease whose holder is active, if it exists. */
  get lock(): Lease | undefined {
    const sighting = this.#sightings.get(this.operator);
    return sighting?.deleted ? undefined : sighting?.lease;
  }

  /** The holder of that Lease, unless it has expired. */
  get leader(): string | undefined {
    const sighting = this.#sightings.get(this.operator);
    return sighting && sighting.expires > performance.now()
      ? sighting.lease.spec.holderIdentity || undefined
      : undefined;
  }

  get peers(): Peer[] {
    return [...this.#sightings.values()].flatMap(
      ({ lease, expires }) => (expires > performance.now() && peerOf(lease)) || [],
    );
  }

  /** The Leases of replicas that ended without a word. */
  get expiredPeers(): Lease[] {
    return [...this.#sightings.values()]
      .filter(({ lease, expires }) => expires <= performance.now() && peerOf(lease))
      .map(({ lease }) => lease);
  }

  get nextExpiry(): number {
    const now = performance.now();
    return Math.min(...[...this.#sightings.values()].map(({ expires }) => (expires > now ? expires : Infinity)));
  }
}
