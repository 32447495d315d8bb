import { messageOf } from '../common/errors.js';
import { sleep } from '../common/time.js';
import type { Host } from '../handlers/host.js';
import { hasCode } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import { isPaused, leaseMetadata, PRIORITY, renewal, SCOPE, WHOLE_CLUSTER } from './leases.js';
import { encodeReport, REPORT, type Report } from './report.js';
import type { Roster } from './roster.js';

/** What else a replica tells its peers on its own Lease. */
export interface Messages {
  /** Annotations for the next renewal, and what to call once that is written. */
  next(): { readonly annotations: Record<string, string>; sent(): void };
  /** Resolves when there is something to say, after that time, or at the abort. */
  due(time: number, signal: AbortSignal): Promise<void>;
}

/** This replica among its peers. It keeps a Lease of its own, by which the others know its priority. */
export class Presence {
  readonly scope: string;
  lastSaid = '';
  readonly #warnedOf = new Set<string>();

  constructor(
    private readonly host: Host,
    private readonly roster: Roster,
    private readonly work: Pick<Report, 'handlers'>,
  ) {
    const { settings, definition } = host;
    const selectors = definition.kinds.flatMap(({ kind, labelSelector, fieldSelector }) =>
      labelSelector || fieldSelector
        ? `${resourceName(kind)} ${[labelSelector, fieldSelector].filter(Boolean).join(',')}`
        : [],
    );
    if (settings.namespaceSelector) selectors.push(`namespaces with ${settings.namespaceSelector}`);
    this.scope = [[...settings.namespaces].sort().join(',') || WHOLE_CLUSTER, ...selectors.sort()].join('; ');
  }

  /** Why this replica should not be active even if it could. */
  get obstacle(): string | undefined {
    if (isPaused(this.roster.lock)) return 'the operator is paused';
    const higher = this.roster.peers.find(({ priority }) => priority > this.host.settings.priority);
    return higher && `${higher.identity} has priority ${higher.priority}`;
  }

  /** Logs where this replica stands, unless that is no news. */
  say(message: string, level: 'info' | 'warn' = 'info'): void {
    if (message !== this.lastSaid) this.host.log[level](message);
    this.lastSaid = message;
  }

  /** Renews the Lease until `stopping` is aborted, and then deletes it. */
  async keep(stopping: AbortSignal, messages?: Messages): Promise<void> {
    const { settings, reports, log, signal } = this.host;
    const { name, homeNamespace: namespace, priority } = settings;
    const { cache, options, identity, duration } = this.roster;
    const metadata = { ...leaseMetadata(name, `${name}.${identity}`), namespace };
    const subject = { ...this.roster.subject, key: `${namespace}/${metadata.name}` };
    while (!stopping.aborted) {
      try {
        const message = messages?.next();
        const report = encodeReport({ problems: reports.problems, handlers: this.work.handlers });
        const own = { [PRIORITY]: String(priority), [SCOPE]: this.scope, [REPORT]: report };
        const body = {
          apiVersion: cache.kind.apiVersion,
          kind: 'Lease',
          metadata: { ...metadata, annotations: { ...own, ...message?.annotations } },
          spec: renewal(identity, duration),
        };
        const query = { fieldManager: name, force: true };
        await cache.resource.patch(metadata, body, { ...options, type: 'apply', query });
        message?.sent();
        if (this.host.isLeader()) await this.#deleteExpired(metadata.name);
        reports.recover(subject);
      } catch (error) {
        if (!signal.aborted) reports.raise(subject, messageOf(error));
      }
      this.#warnOfOtherScopes();
      await (messages ? messages.due(duration / 4, stopping) : sleep(duration / 4, stopping));
    }
    if (signal.aborted) return;
    await cache.resource
      .delete(metadata, undefined, options)
      .catch((error) => log.warn(`Cannot remove the Lease ${subject.key}: ${messageOf(error)}`));
  }

  async #deleteExpired(own: string): Promise<void> {
    const { cache, options, expiredPeers } = this.roster;
    for (const { metadata } of expiredPeers) {
      if (metadata.name === own) continue;
      await cache.resource
        .delete(metadata, { resourceVersion: metadata.resourceVersion }, options)
        .catch((error) => hasCode(error, 409) || Promise.reject(error));
    }
  }

  #warnOfOtherScopes(): void {
    for (const { identity, scope } of this.roster.peers) {
      if (scope === this.scope || this.#warnedOf.has(scope)) continue;
      this.#warnedOf.add(scope);
      this.host.log.warn(
        `${identity} serves "${scope}" and this replica "${this.scope}". Only the active one's scope is handled; give them two names to run both`,
      );
    }
  }
}
