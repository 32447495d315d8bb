import { OWNED_BY } from '../common/names.js';
import type { Host } from '../handlers/host.js';
import { Secret } from '../k8s/index.js';
import { keyOf } from '../kube/object.js';
import { Cache } from '../watch/cache.js';
import type { Snapshot } from '../watch/snapshot.js';
import { isCopy, reportCopy } from './copies.js';
import {
  ExternalStore,
  isHead,
  STATE_OF,
  type Subject,
  stateRecord,
  subjectOf,
  textIn,
  titleOfState,
} from './external.js';

interface Entry {
  readonly subject: Subject;
  /** A list, which takes far less memory than a Set. */
  names: readonly string[];
  /** When its head was made, if that is a copy. Parts without a head speak for themselves. */
  copiedAt?: string | undefined;
}

/** The external store with a watch on its Secrets, so that reading state takes no request. */
export class ExternalCache {
  readonly cache: Cache<Secret>;
  readonly store: ExternalStore;
  readonly #byUid = new Map<string, Entry>();
  /** By `resource/key`, the uids whose state another object may take over, the oldest first. */
  readonly #originals = new Map<string, Set<string>>();
  readonly #trustsCopies: boolean;
  readonly #listeners: ((subject: Subject, isGone: boolean) => void)[] = [];

  constructor(host: Host) {
    const { name: operator, homeNamespace: namespace } = host.settings;
    this.#trustsCopies = host.definition.adopt.copies === true;
    const labelSelector = `${OWNED_BY}=${operator},${STATE_OF}`;
    this.cache = new Cache(host, Secret, {
      namespaces: [namespace],
      labelSelector,
      bookkeeping: true,
      keepsManagedFields: () => true,
    });
    this.store = new ExternalStore(this.cache.resource, operator, namespace, {
      read: (name) => this.cache.read({ name, namespace }),
      namesOf: (uid) => this.#byUid.get(uid)?.names.filter((name) => !this.cache.wasDeleted({ name, namespace })) ?? [],
      absorb: (secret) => this.cache.absorb(secret, true),
      noteDeleted: (name) => this.cache.noteDeleted({ name, namespace }),
    });
    this.cache.onChange(({ object, gone }) => {
      const subject = subjectOf(object);
      if (!subject) return;
      const entry = this.#byUid.get(subject.uid) ?? { subject, names: [] };
      entry.names = entry.names
        .filter((name) => name !== object.metadata.name)
        .concat(gone ? [] : object.metadata.name);
      const isCopied = !gone && isCopy(object, stateRecord);
      if (!gone && (isHead(object) || entry.names.length === 1))
        entry.copiedAt = isCopied ? object.metadata.creationTimestamp : undefined;
      if (isHead(object)) {
        this.#noteOriginal(subject, isCopied || (this.#trustsCopies && !gone));
        if (isCopied) reportCopy(host, 'secrets', object.metadata.uid, titleOfState(object));
        else host.reports.clear({ area: 'copy', uid: object.metadata.uid });
      }
      if (entry.names.length > 0) this.#byUid.set(subject.uid, entry);
      else this.#byUid.delete(subject.uid);
      for (const listener of this.#listeners) listener(subject, gone !== undefined);
    });
  }

  onChange(listener: (subject: Subject, isGone: boolean) => void): void {
    this.#listeners.push(listener);
  }

  /** The version of a Secret that holds this very text, whole. To keep that costs nothing while the cache does too. */
  holderOf(uid: string, text: string): Snapshot | undefined {
    const head = this.cache.snapshot(keyOf({ name: this.store.headName(uid), namespace: this.store.namespace }));
    return head && textIn([head.content()]) === text ? head : undefined;
  }

  isCopy(uid: string): boolean {
    return this.#byUid.get(uid)?.copiedAt !== undefined;
  }

  /**
   * The uid of another object whose state this one takes over. For one that `isBlank`, with no state of its own, that is
   * the latest copy under its name, or the copy that it names, in any namespace. With `adopt.copies` any state will do.
   */
  originalOf({ uid, resource, key }: Subject, isBlank: boolean, namedUid: string | undefined): string | undefined {
    const uids = [...(this.#originals.get(`${resource}/${key}`) ?? [])];
    const timeOf = (uid: string): string => this.#byUid.get(uid)?.copiedAt ?? '';
    const copies = uids.filter(timeOf).sort((a, b) => timeOf(a).localeCompare(timeOf(b)));
    const named = namedUid && this.isCopy(namedUid) ? this.#byUid.get(namedUid)?.subject : undefined;
    const nameIn = (key: string): string | undefined => key.split('/').pop();
    if (named?.resource === resource && nameIn(named.key) === nameIn(key)) copies.push(named.uid);
    const original = (isBlank ? copies.pop() : undefined) ?? (this.#trustsCopies ? uids[0] : undefined);
    return original === uid ? undefined : original;
  }

  subjects(resource: string): Subject[] {
    return [...this.#byUid.values()].map(({ subject }) => subject).filter((subject) => subject.resource === resource);
  }

  #noteOriginal({ resource, key, uid }: Subject, isOriginal: boolean): void {
    const uids = this.#originals.get(`${resource}/${key}`) ?? new Set();
    uids[isOriginal ? 'add' : 'delete'](uid);
    if (uids.size > 0) this.#originals.set(`${resource}/${key}`, uids);
    else this.#originals.delete(`${resource}/${key}`);
  }
}
