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

export interface Registration {
  readonly keeper: Keeper;
  /** Resolves when the object holds the source's present bundle, or is not there to be kept. */
  publish(): Promise<void>;
  run(): Promise<void>;
}

/**
 * Keeps one webhook configuration, or the conversion of one CRD, right. It writes only when something differs.
 * `replicas` is for a configuration behind the Service.
 */
export function registrationOf(
  host: Host,
  target: Target,
  source: CertificateSource,
  replicas: Replicas | undefined,
): Registration {
  const { signal, settings, log, reports } = host;
  const keeper = new Keeper(host, target.kind, { name: target.name });
  const { resource, ref, options, title } = keeper;
  replicas?.cache.onChange(() => keeper.nudge());
  /** A starting replica may need conversion before it can compete for the Lease, so it does not wait for its turn. */
  let isStarting = true;
  /** Resolves each `publish` that is still open, the oldest first. */
  const waiting: (() => void)[] = [];
  let writes = NEVER_YET;
  let lastWarning = '';

  function publish(): Promise<void> {
    keeper.nudge();
    return new Promise((resolve) => waiting.push(resolve));
  }

  async function keep(cached: KubeObject | undefined): Promise<number> {
    const published = waiting.length;
    // The source has no bundle yet.
    if (isStarting && published === 0) return Infinity;
    const release = (): void => {
      isStarting = false;
      for (const resolve of waiting.splice(0, published)) resolve();
    };
    try {
      checkCrdIsApplied(target, cached);
      const desired = await desiredFor(cached);
      if (!equal(desired, cached) && !(await repair(!equal(rulesIn(desired), rulesIn(cached))))) return 1000;
      if (target.conversions && !target.claim) await disown();
      // Another replica may have written it a moment ago.
      if (published > 0) await sleep(PROPAGATION, signal);
    } catch (error) {
      if (error instanceof NotInstalled) release();
      throw error;
    }
    release();
    await warnOfUnreviewed(cached);
    return isContested() ? FIGHT.quiet : Infinity;
  }

  async function desiredFor(live: KubeObject | undefined): Promise<Configuration | undefined> {
    const desired = desiredForm(target, live, isStarting || host.isLeader(), (present) => source.bundleFor(present));
    return desired && replicas ? withRulesInForce(desired, await replicas.list()) : desired;
  }

  /**
   * Leaves the fields that it has patched in a CRD without an owner. An apply keeps such a field as long as it sends
   * the parent, and removes it with the parent. An owned `caBundle` would outlast its conversion webhook, and the API
   * server would refuse the CRD.
   */
  async function disown(): Promise<void> {
    const live = await resource.client.request<Managed>({ ...options, path: await resource.pathOf(ref) });
    const { resourceVersion, managedFields = [] } = live.metadata;
    const others = managedFields.filter(
      ({ manager, operation }) => manager !== settings.prefix || operation !== 'Update',
    );
    if (others.length === managedFields.length) return;
    await resource.patch(ref, { metadata: { resourceVersion, managedFields: others } }, options);
  }

  /** No fault of health: an upgrade may be under way, or the user may have patched one out. */
  async function warnOfUnreviewed(live: Configuration | undefined): Promise<void> {
    const missing = missingWebhooks(target, live).join(', ');
    const webhook = live?.webhooks?.find(({ rules }) => !rules);
    const obstacle = webhook && replicas && obstacleTo(webhook, await replicas.list());
    const warning = [
      ...(missing ? [`lacks ${missing}, which will get no request. Apply deploy/operator`] : []),
      ...(obstacle
        ? [`has new webhooks, which are not in force while the Pod ${obstacle.name} of another release is there`]
        : []),
    ].join('. It ');
    if (warning && warning !== lastWarning) log.warn(`${title} ${warning}`);
    lastWarning = warning;
  }

  function isContested(): boolean {
    const subject = { ...keeper.subject, area: 'contest' } as const;
    const isFight = writes.count >= FIGHT.free && performance.now() <= writes.nextAt + FIGHT.quiet;
    if (isFight) reports.raise(subject, 'something else keeps changing it, so repairs are slowed down');
    else reports.recover(subject);
    return isFight;
  }

  /** False if it has to wait for news of the certificate. It `isUrgent` if requests go unreviewed, or fail, meanwhile. */
  async function repair(isUrgent: boolean): Promise<boolean> {
    if (isContested()) await sleep(writes.nextAt - performance.now(), signal);
    else if (!isStarting && !isUrgent) await sleep(Math.random() * SPREAD, signal);

    const live = await resource.get(ref, options);
    const desired = await desiredFor(live);
    if (equal(desired, live)) return true;
    if ((await source.isCurrent?.()) === false) return false;

    const write = { ...options, query: { fieldManager: settings.prefix } };
    if (live) {
      await resource.patch(ref, patchOfVersion(live, desired), { ...write, type: 'json' });
      log.info(`${title}: brought up to date`);
    } else {
      await resource.patch(ref, desired, { ...write, type: 'apply' });
      log.info(`${title}: created. It stays when this process ends`);
    }
    writes = counted(writes, FIGHT, performance.now());
    return true;
  }

  return { keeper, publish, run: () => keeper.run(keep) };
}
