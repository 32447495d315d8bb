import { deferred } from '../common/async.js';
import { messageOf } from '../common/errors.js';
import { parseSelector, type Requirement, satisfies } from '../common/label-selector.js';
import { OWNED_BY } from '../common/names.js';
import { retried } from '../common/time.js';
import { resourceOf } from '../kube/api.js';
import { hasCode } from '../kube/api-error.js';
import { type Kind, resourceName, type SomeKind } from '../kube/kind.js';
import { isLater, type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import type { Resource } from '../kube/resource.js';
import { type NamespaceScope, namespaceScope } from './namespaces.js';
import { type Collection, END, type EventType, Reflector, type WatchHost } from './reflector.js';
import { contradiction } from './rollback.js';
import type { Snapshot } from './snapshot.js';
import { type CacheChange, Store } from './store.js';

/** A list at `version`, which is `END` for a kind that is away. Unless it is the first, the watch had got to `position`. */
export interface Listing {
  readonly namespace: string | undefined;
  readonly version: string;
  readonly position: string | undefined;
}

/** The namespaces that pass the operator's `namespaceSelector`. */
export interface NamespaceSelection {
  readonly cache: Cache;
  /** As that has them. */
  readonly names: ReadonlySet<string>;
  /** As the server has them now: all, or only this one. */
  ask(name?: string): Promise<string[]>;
  /** Has a cache take them in and drop them from now on. Gives those that it has, each with the resourceVersion of its own list. */
  follow(cache: Cache, store: Store<KubeObject>, onEnter: (namespace: string) => void): ReadonlyMap<string, string>;
}

export interface CacheScope extends Collection {
  readonly namespaces?: readonly string[];
  /** Of those namespaces, only the ones that are selected. */
  readonly selection?: NamespaceSelection | undefined;
  /** Keep opgen's own Secrets and Leases, which no handler may see. */
  readonly bookkeeping?: boolean;
  keepsManagedFields?(object: KubeObject): boolean;
  /** Gives what to keep of an object, which it leaves as it is. */
  readonly transform?: ((object: KubeObject) => KubeObject) | undefined;
}

/** Call it to add a listener. */
interface Hook<Args extends unknown[]> {
  (listener: (...args: Args) => void): void;
  readonly listeners: readonly ((...args: Args) => void)[];
}

function hook<Args extends unknown[]>(): Hook<Args> {
  const listeners: ((...args: Args) => void)[] = [];
  return Object.assign((listener: (...args: Args) => void) => void listeners.push(listener), { listeners });
}

const namespaceIn = (key: string): string => key.slice(0, Math.max(0, key.indexOf('/')));

/** The objects of one kind within a scope. It never goes back in time, and holds the operator's own writes at once. */
export class Cache<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  readonly namespaces: NamespaceScope;
  readonly #store: Store<T>;
  /** By key, the operator's own writes and deletions from before the first list, which that may lack. */
  readonly #early = new Map<string, () => void>();
  /** What the selection gives, once the cache runs. */
  #entered: ReadonlyMap<string, string> = new Map();
  readonly #labelTerms: readonly Requirement[] | undefined;
  /** By namespace; '' for all. */
  readonly #reflectors = new Map<string, Reflector<Snapshot>>();
  readonly #synced = deferred();
  readonly #tried = deferred();
  /** Resolves when all has been listed once. */
  readonly synced = this.#synced.promise;
  /** Resolves when the first try to list has ended, well or not. */
  readonly tried = this.#tried.promise;
  isSynced = false;
  /** For an optional kind, whether the server has it, once that is known. */
  isServed: boolean | undefined;
  /** For each change of the cache, own writes included. The changes of a relist come in one synchronous run. */
  readonly onChange = hook<[change: CacheChange<T>]>();
  /** For each event of the watch in the server's order, and each difference that a relist finds. */
  readonly onEvent = hook<[type: EventType, snapshot: Snapshot]>();
  /** In the same step as a list's changes. An object that came and went before it is never heard of. */
  readonly onList = hook<[listing: Listing]>();
  /** In the same step as the changes by which a selected namespace comes in. */
  readonly onEnter = hook<[namespace: string]>();
  /** When an optional kind has come or gone. */
  readonly onServed = hook<[]>();

  constructor(
    private readonly host: WatchHost,
    readonly kind: Kind<T> | SomeKind,
    readonly scope: CacheScope = {},
    /** The caches of this kind, which it joins. They all take in the answer to a request. */
    readonly siblings: Cache[] = [],
  ) {
    siblings.push(this as unknown as Cache);
    this.#labelTerms = parseSelector(scope.labelSelector);
    this.resource = resourceOf<T>(host.client, kind);
    this.namespaces = namespaceScope(scope.namespaces ?? []);
    this.#store = new Store<T>({
      hasSelectors: this.hasSelectors,
      isBookkeeping: Boolean(scope.bookkeeping),
      keepsManagedFields: (object) => scope.keepsManagedFields?.(object) ?? false,
      trim: (object) => this.trim(object),
      positionOf: (namespace) => this.positionOf(namespace),
      changed: (change) => this.#tell(this.onChange, change),
      delivered: (type, snapshot) => this.#tell(this.onEvent, type, snapshot),
    });
  }

  get size(): number {
    return this.#store.snapshots.size;
  }

  get hasSelectors(): boolean {
    return Boolean(this.scope.labelSelector || this.scope.fieldSelector);
  }

  /** The narrowest cache of the kind, which has all the operator's children whole. */
  get ofChildren(): Cache {
    return this.siblings[0] as Cache;
  }

  /** The namespaces that are listed one by one; undefined stands for all. */
  get watchedNamespaces(): (string | undefined)[] {
    return [...this.#reflectors.keys()].map((namespace) => namespace || undefined);
  }

  snapshot(key: string): Snapshot | undefined {
    return this.#store.snapshots.get(key);
  }

  snapshots(): IterableIterator<Snapshot> {
    return this.#store.snapshots.values();
  }

  /** A copy of the caller's own. */
  read(ref: ObjectRef): T | undefined {
    return this.snapshot(keyOf(ref))?.object();
  }

  /** The operator has deleted this object, and the watch may be slow to say so. */
  noteDeleted(ref: ObjectRef): void {
    for (const cache of this.siblings) cache.#noteDeleted(ref);
  }

  /** Whether its labels are known to pass the label selector. */
  selects({ metadata }: KubeObject): boolean {
    return this.#labelTerms !== undefined && satisfies(metadata.labels, this.#labelTerms);
  }

  /** What it keeps of an object. */
  trim<O extends KubeObject>(object: O): O {
    if (!this.scope.metadataOnly) return (this.scope.transform?.(object) as O | undefined) ?? object;
    // kubectl and other tools keep a copy of the whole object in an annotation, with a Secret's values.
    const { annotations, ...metadata } = object.metadata;
    return { apiVersion: object.apiVersion, kind: object.kind, metadata } as O;
  }

  wasDeleted(ref: ObjectRef): boolean {
    return this.#store.deleted.has(this.snapshot(keyOf(ref))?.uid ?? '');
  }

  serves(namespace: string | undefined): boolean {
    return !namespace || (this.namespaces.includes(namespace) && this.#hasEntered(namespace));
  }

  /** Whether it keeps the object while its namespace is selected. */
  mayKeep({ kind, metadata: { namespace, labels } }: KubeObject): boolean {
    const isBookkeeping = (kind === 'Secret' || kind === 'Lease') && labels?.[OWNED_BY] !== undefined;
    return (!isBookkeeping || Boolean(this.scope.bookkeeping)) && (!namespace || this.namespaces.includes(namespace));
  }

  keeps(object: KubeObject): boolean {
    return this.mayKeep(object) && this.#hasEntered(object.metadata.namespace);
  }

  /** Whether it has every namespace that is selected. */
  get hasEnteredAll(): boolean {
    return [...(this.scope.selection?.names ?? [])].every((name) => this.#entered.has(name));
  }

  /** Watches until the host's signal is aborted. */
  async run(): Promise<void> {
    const { names } = this.namespaces;
    const onEnter = (namespace: string): void => this.#tell(this.onEnter, namespace);
    this.#entered = this.scope.selection?.follow(this as unknown as Cache, this.#store, onEnter) ?? this.#entered;
    const namespaces = names && (await this.#isNamespaced()) ? names : [''];
    const unsynced = new Set(namespaces);
    const untried = new Set(namespaces);
    const advance = (): void => {
      this.isSynced ||= unsynced.size === 0;
      if (this.isSynced) this.#synced.resolve();
      if (untried.size === 0) this.#tried.resolve();
    };
    for (const namespace of namespaces) {
      const reflector = new Reflector<Snapshot>(this.host, this.resource, namespace || undefined, this.scope, {
        pack: (object) => (this.keeps(object) ? this.#store.pack(object) : undefined),
        event: (type, object) => this.keeps(object) && this.#store.takeEvent(type, object as T),
        echo: (line) => this.#store.takeEcho(line),
        replace: (snapshots, version) => {
          this.#store.takeList(namespace, this.#stillServed(snapshots), version);
          unsynced.delete(namespace);
          const position = this.positionOf(namespace);
          this.#tell(this.onList, { namespace: namespace || undefined, version, position });
        },
        contradiction: (listed, version, position) => {
          const objects = this.#store.within(namespace);
          // A namespace's own list lacks what was deleted between the watch's position and then.
          const has = (key: string): boolean =>
            this.#store.hasDropped(key) || isLater(this.#entered.get(namespaceIn(key)) ?? '0', position);
          return contradiction({ position, objects, dropped: { has } }, this.#stillServed(listed), version);
        },
        latest: (position) => {
          let latest = position;
          for (const { ahead, resourceVersion } of this.snapshots())
            if (ahead && isLater(resourceVersion, latest)) latest = resourceVersion;
          return latest;
        },
        tried: () => {
          untried.delete(namespace);
          const early = [...this.#early.values()];
          this.#early.clear();
          for (const repeat of early) repeat();
          advance();
          const answers = [...this.#reflectors.values()].map(({ isServed }) => isServed);
          if (!answers.includes(undefined)) this.#noteServed(answers.every(Boolean));
        },
      });
      this.#reflectors.set(namespace, reflector);
    }
    advance();
    await Promise.all([...this.#reflectors.values()].map((reflector) => reflector.run()));
  }

  /**
   * Takes in the answer to a request, if the watch has not got that far. Only the server can apply selectors, so
   * under them a new object needs the caller's word that it is `selected`.
   */
  absorb(object: T, selected = false): void {
    for (const cache of this.siblings) {
      const isThis = cache === (this as unknown as Cache);
      cache.#absorb(object, isThis ? selected : !cache.scope.fieldSelector && cache.selects(object));
    }
  }

  /** Another replica may have written things that the watch has not delivered yet. */
  markStale(): void {
    for (const reflector of this.#reflectors.values()) reflector.markStale();
  }

  reflectorOf(namespace: string | undefined): Reflector<Snapshot> | undefined {
    return this.#reflectors.get('') ?? this.#reflectors.get(namespace ?? '');
  }

  /** The resourceVersion up to which the watch has delivered every change. */
  positionOf(namespace: string | undefined): string | undefined {
    return this.reflectorOf(namespace)?.position;
  }

  isCaughtUp(namespace: string | undefined): boolean {
    return this.reflectorOf(namespace)?.isCaughtUp ?? false;
  }

  async #isNamespaced(): Promise<boolean> {
    const { reports, signal } = this.host;
    const subject = { area: 'discovery', resource: resourceName(this.kind) } as const;
    const onFailure = (error: unknown): void => {
      if (this.scope.optional && hasCode(error, 404)) {
        reports.clear(subject);
        if (this.isServed !== false)
          this.#tell(this.onList, { namespace: undefined, version: END, position: undefined });
        this.isSynced = true;
        this.#synced.resolve();
        this.#noteServed(false);
      } else if (!signal.aborted) reports.raise(subject, messageOf(error));
      this.#tried.resolve();
    };
    const facts = await retried(() => this.resource.resolve(), onFailure, { min: 200, max: 5000 }, signal);
    if (facts) reports.recover(subject);
    return facts?.namespaced ?? false;
  }

  #noteServed(isServed: boolean): void {
    if (!this.scope.optional || isServed === this.isServed) return;
    this.isServed = isServed;
    this.#tell(this.onServed);
  }

  #absorb(answer: T, selected: boolean): void {
    if (!this.keeps(answer)) return;
    const position = this.positionOf(answer.metadata.namespace);
    if (position === undefined) {
      const snapshot = this.#store.snapshotOf(this.scope.metadataOnly ? this.trim(answer) : answer);
      this.#early.set(snapshot.key, () => this.#absorb(snapshot.object(), selected));
    } else this.#store.takeAnswer(answer, position, selected);
  }

  /** A reference to a cluster-scoped object may have the namespace of a handler's object. */
  #noteDeleted(ref: ObjectRef): void {
    const uid = (this.snapshot(keyOf(ref)) ?? this.snapshot(ref.name))?.uid;
    if (uid) this.#store.deleted.add(uid);
    else if (this.serves(ref.namespace) && !this.positionOf(ref.namespace))
      this.#early.set(keyOf(ref), () => this.#noteDeleted(ref));
  }

  #hasEntered(namespace: string | undefined): boolean {
    return !namespace || !this.scope.selection || this.#entered.has(namespace);
  }

  /** A namespace may leave while a list is being read. */
  #stillServed(listed: Snapshot[]): Snapshot[] {
    return this.scope.selection ? listed.filter(({ key }) => this.serves(namespaceIn(key))) : listed;
  }

  /** One listener's fault on one object must cost neither the others nor the watch. */
  #tell<Args extends unknown[]>({ listeners }: Hook<Args>, ...args: Args): void {
    for (const listener of listeners) {
      try {
        listener(...args);
      } catch (error) {
        // It stays: only a restart mends what the listener has missed.
        this.host.reports.raise({ area: 'cache', resource: resourceName(this.kind) }, messageOf(error));
      }
    }
  }
}
