import { type Deferred, deferred } from '../common/async.js';
import { backoff, sleep } from '../common/time.js';
import { equal } from '../diff/json.js';
import type { Host } from '../handlers/host.js';
import type { KubeObject } from '../kube/object.js';
import type { CertificateSource } from './certificates.js';
import { jsonPatch } from './json-patch.js';
import { Keeper } from './keeper.js';
import { desiredForm, missingWebhooks, NotInstalled, type Target } from './targets.js';

/** The API server learns of a change through a watch of its own, and nothing tells when it has. */
const PROPAGATION = 300;
/** Replicas wait up to this long before a repair, so that the later ones mostly find it done. */
const SPREAD = 250;
/** So many writes in a minute mean that something else wants the object another way. */
const FIGHT = { writes: 8, within: 60_000 };

/** Keeps one webhook configuration, or the conversion of one CRD, right. It writes only when something differs. */
export class Registration {
  readonly #keeper: Keeper;
  #hasBundle = false;
  /** A starting replica may need conversion before it can compete for the Lease, so it does not wait for its turn. */
  #isStarting = true;
  #waiting: Deferred[] = [];
  #writes: number[] = [];
  #missing = '';

  constructor(
    private readonly host: Host,
    private readonly target: Target,
    private readonly source: CertificateSource,
  ) {
    this.#keeper = new Keeper(host, target.kind, { name: target.name });
  }

  /** Resolves when the object holds the source's present bundle, or is not there to be kept. */
  publish(): Promise<void> {
    const done = deferred();
    this.#hasBundle = true;
    this.#waiting.push(done);
    this.nudge();
    return done.promise;
  }

  nudge(): void {
    this.#keeper.nudge();
  }

  run(): Promise<void> {
    return this.#keeper.run(async (cached) => {
      if (!this.#hasBundle) return Infinity;
      const waiting = [...this.#waiting];
      const release = (): void => {
        this.#isStarting = false;
        this.#waiting = this.#waiting.filter((done) => !waiting.includes(done));
        for (const done of waiting) done.resolve();
      };
      try {
        const differs = !equal(this.#desired(cached), cached);
        if (differs && !(await this.#repair())) return 1000;
        // Another replica may have written it a moment ago.
        if (waiting.length > 0) await sleep(PROPAGATION, this.host.signal);
      } catch (error) {
        if (error instanceof NotInstalled) release();
        throw error;
      }
      release();
      this.#warnOfMissing(cached);
      return this.#recentWrites() >= FIGHT.writes ? FIGHT.within : Infinity;
    });
  }

  #desired(live: KubeObject | undefined): object | undefined {
    const precedence = this.#isStarting || this.host.isActive();
    return desiredForm(this.target, live, precedence, (present) => this.source.bundleFor(present));
  }

  /** No fault of health: an upgrade may be under way, or the user may have patched one out. */
  #warnOfMissing(live: KubeObject | undefined): void {
    const missing = missingWebhooks(this.target, live).join(', ');
    if (missing && missing !== this.#missing)
      this.host.log.warn(`${this.#keeper.subject} lacks ${missing}, which will get no request. Apply deploy/operator`);
    this.#missing = missing;
  }

  #recentWrites(): number {
    const subject = `contest for ${this.#keeper.subject}`;
    this.#writes = this.#writes.filter((time) => time > performance.now() - FIGHT.within);
    if (this.#writes.length < FIGHT.writes) this.host.health.recover(subject);
    else this.host.health.fail(subject, 'something else keeps changing it, so repairs are slowed down');
    return this.#writes.length;
  }

  /** False if it has to wait for news of the certificate. */
  async #repair(): Promise<boolean> {
    const { signal, settings, log } = this.host;
    const { resource, ref, subject } = this.#keeper;
    const excess = this.#recentWrites() - FIGHT.writes;
    if (excess >= 0) await sleep(backoff(excess + 1, { min: 1000, max: 10_000 }), signal);
    else if (!this.#isStarting) await sleep(Math.random() * SPREAD, signal);

    const options = { signal, urgent: true };
    const live = await resource.get(ref, options);
    const desired = this.#desired(live);
    if (equal(desired, live)) return true;
    if (!(await this.source.isCurrent())) return false;

    const write = { ...options, query: { fieldManager: settings.prefix } };
    if (live) {
      const unchanged = { op: 'replace', path: '/metadata/resourceVersion', value: live.metadata.resourceVersion };
      await resource.patch(ref, [unchanged, ...jsonPatch(live, desired)], { ...write, type: 'json' });
      log.info(`${subject}: brought up to date`);
    } else {
      await resource.patch(ref, desired, { ...write, type: 'apply' });
      log.info(`${subject}: created. It stays when this process ends`);
    }
    this.#writes.push(performance.now());
    return true;
  }
}
