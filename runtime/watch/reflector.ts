import { listenersOf } from '../common/async.js';
import { messageOf } from '../common/errors.js';
import { backoff, sleep } from '../common/time.js';
import { servedVersions } from '../kube/absence.js';
import { ApiError, apiErrorOf, hasCode, retryAfter } from '../kube/api-error.js';
import type { Client } from '../kube/client.js';
import { resourceName } from '../kube/kind.js';
import { isLater, type KubeObject } from '../kube/object.js';
import { metadataAlone, type Page, type Resource, type Selectors } from '../kube/resource.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Reports, type Subject, titleOf } from '../telemetry/reports.js';
import { askUntilCurrent, type RollbackHost, regression } from './rollback.js';

export type EventType = 'ADDED' | 'MODIFIED' | 'DELETED';

/** What all of an operator's watches share. */
export interface WatchHost extends RollbackHost {
  readonly client: Client;
  readonly reports: Reports;
  readonly metrics: Metrics;
  readonly watchTimeout: number;
}

export interface Collection extends Selectors {
  /** The server need not have the kind. */
  readonly optional?: boolean | undefined;
  /** Handlers act on what it lacks, so it must not seem empty while the server has the objects in another version. */
  readonly isIndexed?: boolean;
  /** Objects have only `apiVersion`, `kind`, and `metadata` without annotations. */
  readonly metadataOnly?: boolean;
}

export interface Sink<Item> {
  /** Makes an object small, or drops it, while the rest of a list is still being read. */
  pack(object: KubeObject): Item | undefined;
  replace(items: Item[], resourceVersion: string): void;
  /** Something in a list that cannot have followed from the changes delivered up to `position`. */
  contradiction(items: Item[], resourceVersion: string, position: string): string | undefined;
  /** The latest resourceVersion that it has seen, given the watch's. */
  latest(position: string): string;
  event(type: EventType, object: KubeObject): void;
  /** Takes a line whose object it already has from the answer to a write, and gives its resourceVersion. */
  echo(line: string): string | undefined;
  /** A try to list has ended, well or not. */
  tried(): void;
}

/** A namespace whose objects the sink has passed over so far. */
export interface Newcomer<Item> {
  readonly namespace: string;
  pack(object: KubeObject): Item | undefined;
  take(items: Item[], resourceVersion: string): void;
}

/** The version of the empty list that stands for a kind which has gone: nothing tells when, so it is later than any. */
export const END = '9'.repeat(20);

const RETRY = { min: 200, max: 5000 };
/** A watch that ends sooner than this, with no news, counts as a failure. */
const SHORT_LIVED = 750;

/** Lists one collection, then watches it, for as long as the operator runs. No fault ends it. */
export class Reflector<Item> {
  /** The resourceVersion up to which every change has been delivered. */
  position: string | undefined;
  /** That of the last change. Any wider watch of the kind gets this far without waiting for a bookmark. */
  changedAt: string | undefined;
  /** The `position` at which an optional kind last went. */
  endedAt: string | undefined;
  /** Whether the server has the kind, once that is known. */
  isServed: boolean | undefined;
  /** Until `position` reaches this, the cache may lack another replica's writes. */
  #barrier: string | Promise<void> | undefined;
  /**
   * What to check before the watch goes on, since etcd may have been restored meanwhile. A broken watch is common and
   * costs one small request. While the server is out of reach, new writes can take its revision past `position` again.
   */
  #doubt: 'revision' | 'objects' | undefined;
  /** The server has answered from the past since the last list, and then caught up. New writes after a restore look the same. */
  #hasLagged = false;
  readonly #subject: Subject;
  readonly #newcomers: Newcomer<Item>[] = [];
  /** Whether the server had accepted the last watch. */
  #wasOpen = false;
  /** Ends the watch that is open. */
  #pause: AbortController | undefined;

  constructor(
    private readonly host: WatchHost,
    private readonly resource: Resource,
    private readonly namespace: string | undefined,
    private readonly selectors: Collection,
    private readonly sink: Sink<Item>,
  ) {
    const selected = [selectors.labelSelector, selectors.fieldSelector].filter(Boolean).join(',');
    const scope = `${namespace ? ` in ${namespace}` : ''}${selected && ` (${selected})`}${selectors.metadataOnly ? ', metadata only' : ''}`;
    this.#subject = { area: 'watch', resource: resourceName(resource.kind), key: scope };
  }

  get isCaughtUp(): boolean {
    if (typeof this.#barrier === 'string' && this.position && !isLater(this.#barrier, this.position))
      this.#barrier = undefined;
    return this.#barrier === undefined;
  }

  /** Counts as lagging until it has seen all that has been written up to now. */
  markStale(): void {
    const asking: Promise<void> = this.#latestVersion().then(
      (version) => {
        if (this.#barrier === asking) this.#barrier = version;
      },
      async () => {
        await sleep(1000, this.host.signal);
        if (this.#barrier === asking && !this.host.signal.aborted) this.markStale();
      },
    );
    this.#barrier = asking;
  }

  /** Lists one namespace of the collection. The watch pauses meanwhile, so that no change falls between the two. */
  admit(newcomer: Newcomer<Item>): void {
    this.#newcomers.push(newcomer);
    this.#pause?.abort();
  }

  async #listNewcomers(): Promise<void> {
    for (let next = this.#newcomers[0]; next; next = this.#newcomers[0]) {
      const { namespace, pack } = next;
      const { items, resourceVersion } = await this.#ask(() => this.#listOf(namespace, pack));
      next.take(items, resourceVersion);
      this.#newcomers.shift();
    }
  }

  async #latestVersion(): Promise<string> {
    // Other selectors would make the server search. RBAC may allow no list without this one.
    const [fieldSelector] = this.selectors.fieldSelector?.match(/^metadata\.name=[^,]+$/) ?? [];
    const options = { query: { limit: 1 }, accept: metadataAlone.list, signal: this.host.signal, urgent: true };
    const firstPage = async () => (await this.resource.pages(this.namespace, { fieldSelector }, options).next()).value;
    return (await this.#ask<KubeObject>(firstPage)).resourceVersion;
  }

  /** Lists until the answer has all that was seen before, `at` the given version or by now, and no other `fault`. */
  #ask<T>(
    list: () => Promise<Page<T>>,
    fault?: (answer: Page<T>) => string | undefined,
    at?: string,
  ): Promise<Page<T>> {
    const seen = at ?? (this.position && this.sink.latest(this.position));
    return askUntilCurrent(this.host, list, (answer) => {
      const evidence = (seen && regression('the collection', seen, answer.resourceVersion)) || fault?.(answer);
      if (evidence) this.#hasLagged = true;
      return evidence && `${titleOf(this.#subject)}: ${evidence}`;
    });
  }

  /** False if only a new list can tell whether the watch may go on from `position`. */
  async #checkHistory(): Promise<boolean> {
    const doubt = this.#doubt;
    if (!this.position) return true;
    if (!doubt) return !this.#hasLagged;
    this.#doubt = 'objects';
    await this.#latestVersion();
    const isChecked = !this.#hasLagged && (doubt === 'revision' || (await this.#compareAtPosition()));
    this.#doubt = undefined;
    return isChecked;
  }

  /** False if the server cannot say any more how things stood at `position`. */
  #compareAtPosition(): Promise<boolean> {
    const isRefused = (error: unknown): boolean => error instanceof ApiError && !hasCode(error, 429, 503);
    return this.#read(this.position).then(Boolean, (error) => (isRefused(error) ? false : Promise.reject(error)));
  }

  async run(): Promise<void> {
    const { signal, reports, metrics } = this.host;
    let mustList = true;
    let failures = 0;
    let absences = 0;
    while (!signal.aborted) {
      let hint = 0;
      let started = Infinity;
      try {
        if (!(await this.#checkHistory())) mustList = true;
        if (mustList) await this.#list();
        mustList = false;
        await this.#listNewcomers();
        started = performance.now();
        const before = this.position;
        await this.#watch();
        if (performance.now() - started > SHORT_LIVED || this.position !== before || this.#newcomers.length > 0) {
          failures = 0;
          continue;
        }
      } catch (error) {
        if (signal.aborted) break;
        if (hasCode(error, 404)) for (const { take } of this.#newcomers.splice(0)) take([], '0');
        if (this.selectors.optional && hasCode(error, 404)) {
          absences = this.isServed ? 1 : absences + 1;
          [mustList, failures] = [true, 0];
          this.#noteAbsent();
          await sleep(backoff(absences, RETRY), signal);
          continue;
        }
        if (performance.now() - started > RETRY.max) failures = 0;
        hint = retryAfter(error);
        // Routine: an old version expires, and the cache of a new CRD answers 429 for a moment.
        // So is a load balancer that cuts an open watch.
        const isCut = this.#doubt === 'revision' && this.#wasOpen;
        const isRoutine =
          error instanceof ApiError ? hasCode(error, 410, 429) && failures < 3 : isCut && failures === 0;
        if (!isRoutine) reports.raise(this.#subject, this.#describe(error, mustList ? 'list' : 'watch'));
        // With no such kind there are no objects, and nothing should wait for them.
        if (hasCode(error, 404) && this.position === undefined && (await this.#maySeemEmpty()))
          this.sink.replace([], '0');
        this.sink.tried();
        mustList ||= hasCode(error, 404, 410) || /too large resource version/i.test(messageOf(error));
      }
      metrics.watchRestarted(resourceName(this.resource.kind));
      await sleep(hint + backoff(++failures, RETRY), signal);
    }
    reports.clear(this.#subject);
  }

  async #maySeemEmpty(): Promise<boolean> {
    if (!this.selectors.isIndexed) return true;
    const versions = await servedVersions(this.host.client, this.resource.kind).catch(() => undefined);
    return versions?.length === 0;
  }

  /** The kind may come back with objects of any age, so nothing of its history is kept. */
  #noteAbsent(): void {
    if (this.isServed !== false) this.sink.replace([], END);
    this.endedAt = this.position ?? this.endedAt;
    this.position = this.changedAt = this.#doubt = this.#barrier = undefined;
    this.isServed = false;
    this.host.reports.clear(this.#subject);
    this.sink.tried();
  }

  #describe(error: unknown, verb: string): string {
    return `cannot ${verb}: ${hasCode(error, 404) ? `the server does not have ${this.resource.kind.apiVersion} ${this.resource.kind.plural}; is the CRD installed?` : messageOf(error)}`;
  }

  async #listOf(namespace: string | undefined, pack: Sink<Item>['pack'], at?: string): Promise<Page<Item>> {
    const items: Item[] = [];
    let resourceVersion = '';
    const options = {
      signal: this.host.signal,
      urgent: true,
      at,
      ...(this.selectors.metadataOnly && { accept: metadataAlone.list }),
    };
    for await (const page of this.resource.pages(namespace, this.selectors, options, pack)) {
      resourceVersion = page.resourceVersion;
      for (const item of page.items) items.push(item);
    }
    return { items, resourceVersion };
  }

  /** The objects as they are, or as they were `at` a resourceVersion. */
  async #read(at?: string): Promise<Page<Item> & { newest: string }> {
    let newest = '0';
    const pack = (object: KubeObject): Item | undefined => {
      if (isLater(object.metadata.resourceVersion, newest)) newest = object.metadata.resourceVersion;
      return this.sink.pack(object);
    };
    const listed = await this.#ask(
      () => this.#listOf(this.namespace, pack, at),
      (list) => this.position && this.sink.contradiction(list.items, list.resourceVersion, this.position),
      at,
    );
    return { ...listed, newest };
  }

  async #list(): Promise<void> {
    const { items, resourceVersion: version, newest } = await this.#read();
    // Otherwise an object that a restore has lost would seem deleted.
    if (this.#hasLagged && this.position) await this.#compareAtPosition();
    this.#hasLagged = false;
    this.sink.replace(items, version);
    // Nothing says when an object went that a relist lacks.
    this.changedAt = this.position ? version : newest;
    this.position = version;
    this.isServed = true;
    this.sink.tried();
  }

  async #watch(): Promise<void> {
    const { client, reports, signal, watchTimeout } = this.host;
    // An idle watch is silent, so a dead one shows only by outliving the time that the server was given.
    const timeoutSeconds = Math.ceil((watchTimeout / 1000) * (0.75 + Math.random() / 4));
    const { labelSelector, fieldSelector } = this.selectors;
    const query = {
      watch: true,
      allowWatchBookmarks: true,
      resourceVersion: this.position,
      timeoutSeconds,
      labelSelector,
      fieldSelector,
    };
    const pause = new AbortController();
    const request = {
      path: await this.resource.collectionPath(this.namespace),
      query,
      signal: pause.signal,
      ...(this.selectors.metadataOnly && { accept: metadataAlone.watch }),
    };
    const due = performance.now() + timeoutSeconds * 1000;
    const stop = (reason: unknown): void => pause.abort(reason);
    this.#pause = pause;
    this.#wasOpen = false;
    listenersOf(signal).add(stop);
    if (signal.aborted || this.#newcomers.length > 0) pause.abort();
    let healthy: NodeJS.Timeout | undefined;
    // Headers prove little: an error may be the first event.
    const onOpen = (): void => {
      this.#wasOpen = true;
      healthy = setTimeout(() => reports.recover(this.#subject), 250);
    };
    try {
      await client.stream<{ type: EventType | 'BOOKMARK' | 'ERROR'; object: KubeObject & { code?: number } }>(
        request,
        timeoutSeconds * 1100 + 1000,
        onOpen,
        ({ type, object }) => {
          if (type === 'ERROR') throw apiErrorOf(object.code ?? 500, JSON.stringify(object));
          if (type !== 'BOOKMARK') this.sink.event(type, this.resource.tidy(object));
          // Only now: the event that catches the cache up is itself from before.
          this.position = object.metadata.resourceVersion;
          if (type !== 'BOOKMARK') this.changedAt = this.position;
        },
        (line) => {
          const version = this.sink.echo(line);
          if (version) this.position = this.changedAt = version;
          return version !== undefined;
        },
      );
      if (performance.now() < due) this.#doubt = 'revision';
    } catch (error) {
      if (error === pause.signal.reason && !signal.aborted) return;
      // The relist that follows a 410 is a check itself.
      if (!hasCode(error, 410)) this.#doubt = performance.now() < due ? 'revision' : 'objects';
      throw error;
    } finally {
      clearTimeout(healthy);
      listenersOf(signal).delete(stop);
    }
  }
}
