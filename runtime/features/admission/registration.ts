import { type Deferred, deferred } from '../../common/async.js';
import { counted, NEVER_YET, type RateRule } from '../../common/rate-limit.js';
import { sleep } from '../../common/time.js';
import { equal } from '../../diff/json.js';
import type { Host } from '../../handlers/host.js';
import type { ManagedFieldsEntry } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import type { CertificateSource } from './certificates.js';
import { patchOfVersion } from './json-patch.js';
import { Keeper } from './keeper.js';
import type { Replicas } from './replicas.js';
import { type Configuration, obstacleTo, withRulesInForce } from './rollout.js';
import { checkCrdIsApplied, desiredForm, missingWebhooks, NotInstalled, type Target } from './targets.js';

/** The API server learns of a change through a watch of its own, and nothing tells when it has. */
const PROPAGATION = 300;
/** Replicas wait up to this long before a repair, so that the later ones mostly find it done. */
const SPREAD = 250;
/** So many writes in a row mean that something else wants the object another way. */
const FIGHT: RateRule = { free: 8, quiet: 60_000, min: 1000, max: 10_000 };

type Managed = { metadata: { resourceVersion: string; managedFields?: ManagedFieldsEntry[] } };

const rulesIn = (object: Configuration | undefined): unknown => object?.webhooks?.map(({ rules }) => rules);

/** Keeps one webhook configuration, or the conversion of one CRD, right. It writes only when something differs. */
export class Registration {
  readonly keeper: Keeper;
  #hasBundle = false;
  /** A starting replica may need conversion before it can compete for the Lease, so it does not wait for its turn. */
  #isStarting = true;
  #waiting: Deferred[] = [];
  #writes = NEVER_YET;
  #warning = '';

  constructor(
    private readonly host: Host,
    private readonly target: Target,
    private readonly source: CertificateSource,
    /** For a configuration behind the Service. */
    private readonly replicas: Replicas | undefined,
  ) {
    this.keeper = new Keeper(host, target.kind, { name: target.name });
    replicas?.cache.onChange(() => this.keeper.nudge());
  }

  /** Resolves when the object holds the source's present bundle, or is not there to be kept. */
  publish(): Promise<void> {
    const done = deferred();
    this.#hasBundle = true;
    this.#waiting.push(done);
    this.keeper.nudge();
    return done.promise;
  }

  run(): Promise<void> {
    return this.keeper.run(async (cached) => {
      if (!this.#hasBundle) return Infinity;
      const waiting = [...this.#waiting];
      const release = (): void => {
        this.#isStarting = false;
        this.#waiting = this.#waiting.filter((done) => !waiting.includes(done));
        for (const done of waiting) done.resolve();
      };
      try {
        checkCrdIsApplied(this.target, cached);
        const desired = await this.#desired(cached);
        if (!equal(desired, cached) && !(await this.#repair(!equal(rulesIn(desired), rulesIn(cached))))) return 1000;
        if (this.target.conversions && !this.target.claim) await this.#disown();
        // Another replica may have written it a moment ago.
        if (waiting.length > 0) await sleep(PROPAGATION, this.host.signal);
      } catch (error) {
        if (error instanceof NotInstalled) release();
        throw error;
      }
      release();
      await this.#warnOfUnreviewed(cached);
      return this.#isContested() ? FIGHT.quiet : Infinity;
    });
  }

  async #desired(live: KubeObject | undefined): Promise<Configuration | undefined> {
    const precedence = this.#isStarting || this.host.isLeader();
    const desired = desiredForm(this.target, live, precedence, (present) => this.source.bundleFor(present));
    return desired && this.replicas ? withRulesInForce(desired, await this.replicas.list()) : desired;
  }

  /**
   * Leaves the fields that it has patched in a CRD without an owner. An apply keeps such a field as long as it sends
   * the parent, and removes it with the parent. An owned `caBundle` would outlast its conversion webhook, and the API
   * server would refuse the CRD.
   */
  async #disown(): Promise<void> {
    const { signal, settings } = this.host;
    const { resource, ref } = this.keeper;
    const options = { signal, urgent: true };
    const live = await resource.client.request<Managed>({ ...options, path: await resource.pathOf(ref) });
    const { resourceVersion, managedFields = [] } = live.metadata;
    const others = managedFields.filter(
      ({ manager, operation }) => manager !== settings.prefix || operation !== 'Update',
    );
    if (others.length === managedFields.length) return;
    await resource.patch(ref, { metadata: { resourceVersion, managedFields: others } }, options);
  }

  /** No fault of health: an upgrade may be under way, or the user may have patched one out. */
  async #warnOfUnreviewed(live: Configuration | undefined): Promise<void> {
    const missing = missingWebhooks(this.target, live).join(', ');
    const webhook = live?.webhooks?.find(({ rules }) => !rules);
    const obstacle = webhook && this.replicas && obstacleTo(webhook, await this.replicas.list());
    const warning = [
      ...(missing ? [`lacks ${missing}, which will get no request. Apply deploy/operator`] : []),
      ...(obstacle
        ? [`has new webhooks, which are not in force while the Pod ${obstacle.name} of another release is there`]
        : []),
    ].join('. It ');
    if (warning && warning !== this.#warning) this.host.log.warn(`${this.keeper.title} ${warning}`);
    this.#warning = warning;
  }

  #isContested(): boolean {
    const subject = { ...this.keeper.subject, area: 'contest' } as const;
    const isContested = this.#writes.count >= FIGHT.free && performance.now() <= this.#writes.nextAt + FIGHT.quiet;
    if (!isContested) this.host.reports.recover(subject);
    else this.host.reports.raise(subject, 'something else keeps changing it, so repairs are slowed down');
    return isContested;
  }

  /** False if it has to wait for news of the certificate. It `isUrgent` if requests go unreviewed, or fail, meanwhile. */
  async #repair(isUrgent: boolean): Promise<boolean> {
    const { signal, settings, log } = this.host;
    const { resource, ref, title } = this.keeper;
    if (this.#isContested()) await sleep(this.#writes.nextAt - performance.now(), signal);
    else if (!this.#isStarting && !isUrgent) await sleep(Math.random() * SPREAD, signal);

    const options = { signal, urgent: true };
    const live = await resource.get(ref, options);
    const desired = await this.#desired(live);
    if (equal(desired, live)) return true;
    if ((await this.source.isCurrent?.()) === false) return false;

    const write = { ...options, query: { fieldManager: settings.prefix } };
    if (live) {
      await resource.patch(ref, patchOfVersion(live, desired), { ...write, type: 'json' });
      log.info(`${title}: brought up to date`);
    } else {
      await resource.patch(ref, desired, { ...write, type: 'apply' });
      log.info(`${title}: created. It stays when this process ends`);
    }
    this.#writes = counted(this.#writes, FIGHT, performance.now());
    return true;
  }
}
