import { messageOf } from '../common/errors.js';
import { millisecondsOf } from '../common/settings.js';
import { settlesWithin, sleep } from '../common/time.js';
import { isEmpty } from '../diff/json.js';
import type { Host } from '../handlers/host.js';
import type { Lease } from '../k8s/index.js';
import { CHECKPOINTS, type Checkpoints, type Validity } from './checkpoints.js';
import { ABORTED_HANDLERS_LIMIT, type Gate, type Gated, STOPPING, Term } from './gate.js';
import { leaseMetadata, microTime, RENEW_AFTER, renewal } from './leases.js';
import { Presence } from './presence.js';
import { Renewals } from './renewals.js';
import { Roster } from './roster.js';
import { SLOTS } from './slots.js';
import { checkpointsOn, GROUP, tableAnnotations } from './table.js';

/**
 * Leader election with priorities. Others wait a whole lease duration from when they saw a renewal, and the leader
 * stops after two thirds of it from when it sent one, so no clock but its own is trusted.
 */
export class Election implements Gate {
  readonly #presence: Presence;
  readonly roster: Roster;
  readonly #renewals: Renewals;
  #term: Term | undefined;
  /** The term of the Lease as this replica last took it, even after that has ended. */
  #lastTerm: Term | undefined;
  #handingOver: Promise<void> | undefined;
  /** The free Lease as it was before the caches were filled. */
  #versionAtStart: string | undefined;
  #news = new AbortController();

  constructor(
    private readonly host: Host,
    private readonly work: Gated,
    private readonly onStuck: () => void,
  ) {
    this.roster = new Roster(host, () => {
      // If the Lease is deleted, it will look as it did before there was one.
      if (this.#isLedByAnother) this.#versionAtStart = undefined;
      work.follow(checkpointsOn(this.roster.lock), this.#isLedByAnother);
      this.#news.abort();
    });
    this.#renewals = new Renewals(this.roster.duration, () => this.#term?.isHeld || this.#news.abort());
    this.#presence = new Presence(host, this.roster, work);
  }

  get slots(): number {
    return this.isLeader ? SLOTS : 0;
  }

  get isLeader(): boolean {
    return this.#term?.isHeld ?? false;
  }

  get isDecided(): boolean {
    return (
      this.isLeader || (this.roster.cache.isSynced && (this.#presence.obstacle !== undefined || this.#isLedByAnother))
    );
  }

  async observe(): Promise<void> {
    void this.roster.cache.run();
    await this.roster.cache.tried;
    const { lock, cache } = this.roster;
    if (cache.isSynced && !lock?.spec.holderIdentity) this.#versionAtStart = lock?.metadata.resourceVersion ?? 'none';
  }

  async run(stopping: AbortSignal): Promise<void> {
    const { subject, duration } = this.roster;
    const presence = this.#presence.keep(stopping);
    stopping.addEventListener('abort', () => this.#news.abort());
    const closed = this.host.signal;
    closed.addEventListener('abort', () => this.#term?.end(closed.reason));
    while (!closed.aborted && (!stopping.aborted || this.#term)) {
      this.#news = new AbortController();
      try {
        await this.#step(stopping.aborted);
        this.host.reports.recover(subject);
      } catch (error) {
        if (closed.aborted) break;
        this.host.reports.raise(subject, messageOf(error));
        await sleep(this.roster.retryPause);
        continue;
      }
      const untilRenewal = this.#term ? duration * RENEW_AFTER - this.#renewals.since() : duration;
      if (!stopping.aborted || this.#term)
        await sleep(Math.min(untilRenewal, this.roster.nextExpiry - performance.now() + 1), this.#news.signal);
    }
    await presence;
    // Handlers that a lost Lease aborted may still be at work.
    await this.work.settled();
    if (closed.aborted) return;
    await this.#release().catch((error) =>
      this.host.log.warn(`Cannot free the Lease ${subject.key}: ${messageOf(error)}`),
    );
  }

  get #isLedByAnother(): boolean {
    return this.roster.leader !== undefined && this.roster.leader !== this.roster.identity;
  }

  async #step(isStopping: boolean): Promise<void> {
    const { identity, duration } = this.roster;
    if (this.#term && this.#isLedByAnother) this.#term.end(new Error(`${this.roster.leader} has taken the Lease`));
    if (this.#term && !this.#term.isHeld) {
      if (!this.#handingOver) this.host.log.warn(`Stopped handling: ${messageOf(this.#term.over.reason)}`);
      if (!this.#handingOver || !this.#renewals.isInTime() || this.#isLedByAnother) this.#endTerm();
    }
    const obstacle = isStopping ? STOPPING : this.#presence.obstacle;
    if (this.#term) {
      if (obstacle) this.#handOver(this.#term, obstacle);
      const isDue = this.#renewals.since() >= duration * RENEW_AFTER;
      if (isDue || this.#renewals.isAwaited || !this.roster.lock) await this.#claim();
    } else if (obstacle || this.#isLedByAnother) {
      // After a lost term, handlers may still be ending. If they take long, the Lease just expires.
      if (this.roster.leader === identity && (await settlesWithin(this.work.settled(), duration / 3)))
        await this.#release();
      const { leader } = this.roster;
      const active = leader?.startsWith(GROUP) ? 'replicas with sharding are' : `${leader} is`;
      if (!isStopping) this.#presence.say(`Standing by: ${obstacle ?? `${active} active`}`);
    } else if (this.roster.cache.isSynced) await this.#acquire();
  }

  async #acquire(): Promise<void> {
    const { lock } = this.roster;
    const isTakeover = this.#versionAtStart !== (lock?.metadata.resourceVersion ?? 'none');
    const leaseTransitions = (lock?.spec.leaseTransitions ?? -1) + 1;
    this.#lastTerm = undefined;
    if (!(await this.#claim({ acquireTime: microTime(), leaseTransitions }))) return;
    this.#versionAtStart = undefined;
    const since = this.roster.lock?.metadata.resourceVersion;
    const origin = { isTakeover, since, inherited: checkpointsOn(lock) };
    const term: Term = new Term(this.#renewals.isInTime, origin, () => this.#renewals.next(term, this.#news));
    this.#term = this.#lastTerm = term;
    this.#presence.say(`Active as ${this.roster.identity}`);
    this.work.begin([term]);
  }

  /** The Lease is renewed until the handlers have settled. */
  #handOver(term: Term, why: string): void {
    if (this.#handingOver) return;
    this.host.log.info(`Handing over: ${why}`);
    const grace = millisecondsOf(this.host.settings, 'shutdownGrace');
    this.#handingOver = term
      .drain(() => this.work.settled(), grace, new Error(`Handling stops because ${why}`))
      .then(() => {
        if (this.#term === term) this.#endTerm();
      });
    void settlesWithin(this.#handingOver, grace + ABORTED_HANDLERS_LIMIT, this.host.signal).then(() => {
      if (this.#term === term) this.onStuck();
    });
  }

  #endTerm(): void {
    this.#renewals.stop();
    this.#term = this.#handingOver = undefined;
    this.#presence.lastSaid = '';
    this.#news.abort();
  }

  async #claim(spec: Lease['spec'] = {}): Promise<boolean> {
    const renewed = this.#renewals.begin();
    if (!(await this.#writeLock({ ...renewal(this.roster.identity, this.roster.duration), ...spec }))) return false;
    // A renewal that comes too late must not revive a term.
    if (this.#term && !this.#renewals.isInTime()) return false;
    renewed();
    return true;
  }

  async #release(): Promise<void> {
    for (let tries = 0; tries < 3 && this.roster.lock?.spec.holderIdentity === this.roster.identity; tries++) {
      if (await this.#writeLock({ holderIdentity: '' })) return;
    }
  }

  /** False if the Lease was not as this replica had seen it. */
  async #writeLock(spec: Lease['spec']): Promise<boolean> {
    const { name, homeNamespace: namespace } = this.host.settings;
    const { lock, cache, options } = this.roster;
    const [watches = {}] = this.work.checkpoints([this.#lastTerm]);
    const term = spec.leaseTransitions ?? lock?.spec.leaseTransitions;
    const isFinal = spec.holderIdentity === '' && this.#lastTerm !== undefined;
    const checkpoints: Validity & Checkpoints = { uid: lock?.metadata.uid, term, isFinal, watches };
    const annotations = isEmpty(watches) ? {} : { [CHECKPOINTS]: JSON.stringify(checkpoints) };
    const leftovers = Object.fromEntries(tableAnnotations(lock).map((annotation) => [annotation, null]));
    const metadata = { resourceVersion: lock?.metadata.resourceVersion, annotations: { ...leftovers, ...annotations } };
    const isWritten = await this.roster.writeLock(() =>
      lock
        ? cache.resource.patch({ name, namespace }, { metadata, spec }, options)
        : cache.resource.create(namespace, { metadata: { ...leaseMetadata(name), annotations }, spec }, options),
    );
    if (!isWritten) this.#news.abort();
    return isWritten;
  }
}
