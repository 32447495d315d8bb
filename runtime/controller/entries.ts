import { BoundedMap } from '../common/bounded-map.js';
import type { Rate } from '../common/rate-limit.js';
import type { Store } from '../handlers/definition.js';
import { advance, type EntryState, isCached, type News, orphan, rememberedText } from '../plan/entry.js';
import type { Snapshot } from '../watch/snapshot.js';

/** What this process keeps of one uid, beside the cache. */
export class Entry {
  #state = orphan;
  #memo: Record<string, unknown> | undefined;
  /** Runs of event handlers that wrote something. */
  writingEvents: Rate | undefined;
  /** The `over` of a term in which a write of its Secret has failed, and may have been made all the same. */
  unansweredIn: AbortSignal | undefined;

  constructor(
    readonly key: string,
    readonly uid: string,
  ) {}

  /** Most handlers never ask for it. */
  get memo(): Record<string, unknown> {
    this.#memo ??= {};
    return this.#memo;
  }

  get state(): EntryState {
    return this.#state;
  }

  get isCached(): boolean {
    return isCached(this.#state);
  }

  /** Its last version, once the cache has it no more. */
  get last(): Snapshot | undefined {
    return isCached(this.#state) ? undefined : this.#state.last;
  }

  note(news: News): void {
    this.#state = advance(this.#state, news, this.uid);
  }
}

const MOST_DROPPED = 10_000;

/** The entries of one kind. A name has several while an earlier object of that name is still being cleaned up after. */
export class Entries {
  /** Those whose objects have left the cache. */
  readonly gone = new Set<Entry>();
  readonly #byKey = new Map<string, Entry[]>();
  /** By uid, the state of those that may come back and whose state is nowhere else. */
  readonly #dropped = new BoundedMap<string, string>(MOST_DROPPED);
  #lastDropped: Entry | undefined;

  find(key: string, uid: string): Entry | undefined {
    return this.#byKey.get(key)?.find((entry) => entry.uid === uid);
  }

  /** Also finds one that the event in hand has just removed. */
  recent(key: string, uid: string): Entry | undefined {
    return this.find(key, uid) ?? (this.#lastDropped?.uid === uid ? this.#lastDropped : undefined);
  }

  /** Whose turn it is. The old object goes first: its delete handler could destroy what a create handler has just made. */
  first(key: string): Entry | undefined {
    const entries = this.#byKey.get(key);
    return entries?.find(({ isCached }) => !isCached) ?? entries?.[0];
  }

  /** The object's entry, which is made if there is none. News that moves it into or out of the cache must come here. */
  put({ key, uid }: Pick<Entry, 'key' | 'uid'>, news?: News): Entry {
    const entry = this.find(key, uid) ?? this.#add(new Entry(key, uid));
    if (news) entry.note(news);
    this.gone[entry.isCached ? 'delete' : 'add'](entry);
    return entry;
  }

  drop(entry: Entry, store: Store): void {
    const kept = this.#byKey.get(entry.key)?.filter((other) => other !== entry) ?? [];
    if (kept.length > 0) this.#byKey.set(entry.key, kept);
    else this.#byKey.delete(entry.key);
    this.gone.delete(entry);
    this.#lastDropped = entry;
    // Under the memory store, coming back into the scope can be told from a creation only by what is kept here.
    const text = store === 'memory' && entry.state.presence === 'missing' && rememberedText(entry.state);
    if (text) this.#dropped.set(entry.uid, text);
  }

  #add(entry: Entry): Entry {
    const text = this.#dropped.get(entry.uid);
    if (text) entry.note({ type: 'saved', stored: { text, place: 'memory' } });
    this.#dropped.delete(entry.uid);
    // A spread would leave room for 16 more.
    this.#byKey.set(entry.key, (this.#byKey.get(entry.key) ?? []).concat(entry));
    return entry;
  }
}
