import { BoundedMap } from '../common/bounded-map.js';
import type { Rate } from '../common/rate-limit.js';
import type { Term } from '../peering/gate.js';
import type { Deletion } from '../plan/handover.js';
import { blankMemory, type Handover, type Memory, type Presence } from '../plan/types.js';
import { serialOf } from '../state/state.js';
import type { Snapshot } from '../watch/snapshot.js';

/** What this process keeps of one uid, beside the cache. */
export class Entry {
  presence: Presence = 'cached';
  /** Its last version, and when it went, once the cache has it no more. */
  last: Snapshot | undefined;
  deletion: Deletion | undefined;
  /** For the present term, or the last. */
  handover: Handover | undefined;
  /** The term in which it was read live, after which the cache cannot be behind. */
  verifiedIn: Term | undefined;

  memory: Memory = blankMemory;
  /** Stored state, wherever the cache could not give it back after a wipe. */
  remembered: string | undefined;
  /** The serial of the state that was last seen on the object. */
  serialOnObject = 0;
  /** The uid in the copied external state that it goes on from, until it has its own. */
  adopted: string | undefined;
  /** It has passed some change handler's name, label and annotation filters. */
  hasMatched = false;
  /** A version of the operator's own making that calls for no turn. */
  restsAt: string | undefined;
  /** Its external state has gone, or turned out a copy, since its last turn began. That makes no new version. */
  hasStateNews = false;

  readonly memo: Record<string, unknown> = {};
  /** Errors of the operator's own. */
  errorsInARow = 0;
  /** Runs of event handlers that wrote something. */
  writingEvents: Rate | undefined;
  /** While it has `vanished`, when to ask the server again. */
  recheckAt: number | undefined;
  hasToldOfWaiting = false;
  /** How often its handlers have blocked the event loop past the Lease, at this generation. */
  blocks: { readonly count: number; readonly generation: number | undefined } | undefined;

  constructor(
    readonly key: string,
    readonly uid: string,
  ) {}

  get isCached(): boolean {
    return this.presence === 'cached' || this.presence === 'vanished';
  }

  remember(text: string | undefined): void {
    if (serialOf(text, this.uid) > serialOf(this.remembered, this.uid)) this.remembered = text;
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

  /** The object's entry, which is made if there is none, with this presence. */
  put(key: string, uid: string, presence: Presence): Entry {
    const entry = this.find(key, uid) ?? this.#add(new Entry(key, uid));
    // No event but its deletion ends this: the versions that come until then are from the past.
    if (entry.presence !== 'vanished' || presence !== 'cached') entry.presence = presence;
    this.gone[entry.isCached ? 'delete' : 'add'](entry);
    return entry;
  }

  drop(entry: Entry, keepState: boolean): void {
    const kept = this.#byKey.get(entry.key)?.filter((other) => other !== entry) ?? [];
    if (kept.length > 0) this.#byKey.set(entry.key, kept);
    else this.#byKey.delete(entry.key);
    this.gone.delete(entry);
    this.#lastDropped = entry;
    if (keepState && entry.remembered) this.#dropped.set(entry.uid, entry.remembered);
  }

  #add(entry: Entry): Entry {
    entry.remembered = this.#dropped.get(entry.uid);
    this.#dropped.delete(entry.uid);
    // A spread would leave room for 16 more.
    this.#byKey.set(entry.key, (this.#byKey.get(entry.key) ?? []).concat(entry));
    return entry;
  }
}
