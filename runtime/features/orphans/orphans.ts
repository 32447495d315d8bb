import { messageOf } from '../../common/errors.js';
import { retried, sleep } from '../../common/time.js';
import { refOf } from '../../controller/existence.js';
import type { KindPort } from '../../controller/kind-context.js';
import type { KindPlugin } from '../../controller/kind-plugin.js';
import { hasCode } from '../../kube/api-error.js';
import { resourceName } from '../../kube/kind.js';
import { keyOf } from '../../kube/object.js';
import { metadataAlone } from '../../kube/resource.js';

/** How often to look for what no watch can tell of: objects that left the scope and were deleted out there. */
const SWEEP_EVERY = 3_600_000;

/** Finds objects that the cache may not have, and that have external state or the finalizer. */
export class Orphans implements KindPlugin {
  #sweep: AbortController | undefined;

  constructor(private readonly context: KindPort) {
    const { cache, external, config } = context;
    // As soon as a namespace is listed in a term, so that no object starts before its namesake's cleanup.
    cache.onEnter((namespace) => context.isHandling && this.#checkStates(namespace));
    cache.onList(({ namespace, position }) => !position && context.isHandling && this.#checkStates(namespace));
    external?.onChange((subject, isGone) => {
      if (!isGone && subject.resource === resourceName(config.kind)) this.#check(subject.key, subject.uid);
    });
  }

  /** Searches now, and again every hour. */
  begin(): void {
    const { cache } = this.context;
    for (const namespace of cache.watchedNamespaces) if (cache.positionOf(namespace)) this.#checkStates(namespace);
    this.#sweep?.abort();
    this.#sweep = new AbortController();
    void this.#keepSearching(this.#sweep.signal);
  }

  end(): void {
    if (!this.context.isHandling) this.#sweep?.abort();
  }

  #checkStates(namespace?: string): void {
    for (const subject of this.context.external?.subjects(resourceName(this.context.config.kind)) ?? [])
      if (!namespace || refOf(subject.key).namespace === namespace) this.#check(subject.key, subject.uid);
  }

  /** Those that have the finalizer, whatever the selectors hide. */
  async #checkHeld(namespace: string | undefined, signal: AbortSignal): Promise<void> {
    const { cache, marks } = this.context;
    for await (const { items } of cache.resource.pages(namespace, {}, { accept: metadataAlone.list, signal })) {
      const held = items.filter(({ metadata }) => metadata.finalizers?.includes(marks.finalizer));
      if (!signal.aborted) for (const { metadata } of held) this.#check(keyOf(metadata), metadata.uid);
    }
  }

  #check(key: string, uid: string): void {
    const { cache, host } = this.context;
    const { namespace } = refOf(key);
    if (namespace && !cache.namespaces.includes(namespace)) return;
    // A copy does not show that its object has ever been in this cluster.
    if (this.context.external?.isCopy(uid)) return;
    // With `adopt.copies` a namesake goes on from this state, which is then no orphan.
    if (host.definition.adopt.copies && cache.snapshot(key)) return;
    this.context.addOrphan(key, uid);
  }

  async #keepSearching(signal: AbortSignal): Promise<void> {
    const { cache, config, host } = this.context;
    const subject = { area: 'search', resource: resourceName(config.kind) } as const;
    const mayHide = (cache.hasSelectors || cache.scope.selection) && config.changes.some(({ finalizer }) => finalizer);
    if (!cache.isSynced) await cache.synced;
    const search = async (): Promise<void> => {
      this.#checkStates();
      if (mayHide) for (const namespace of cache.watchedNamespaces) await this.#checkHeld(namespace, signal);
      host.reports.recover(subject);
    };
    const onFailure = (error: unknown): void => {
      if (!signal.aborted && !hasCode(error, 404)) host.reports.raise(subject, messageOf(error));
    };
    for (; !signal.aborted; await sleep(SWEEP_EVERY, signal))
      await retried(search, onFailure, { min: 1000, max: 60_000 }, signal);
    host.reports.clear(subject);
  }
}
