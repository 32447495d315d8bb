import { BoundedMap } from '../common/bounded-map.js';
import type { Tracker } from './tracker.js';

const MOST_DROPPED = 10_000;

/** The trackers of one kind. A name has several while an earlier object of that name is still being cleaned up after. */
export class Trackers {
  readonly #byKey = new Map<string, Tracker[]>();
  /** By uid, the state of those that may come back and whose state is nowhere else. */
  readonly #dropped = new BoundedMap<string, string>(MOST_DROPPED);
  #lastDropped: Tracker | undefined;

  find(key: string, uid: string): Tracker | undefined {
    return this.#byKey.get(key)?.find((tracker) => tracker.uid === uid);
  }

  /** Also finds one that the event in hand has just removed. */
  recent(key: string, uid: string): Tracker | undefined {
    return this.find(key, uid) ?? (this.#lastDropped?.uid === uid ? this.#lastDropped : undefined);
  }

  /** Whose turn it is. The old object goes first: its delete handler could destroy what a create handler has just made. */
  first(key: string): Tracker | undefined {
    const trackers = this.#byKey.get(key);
    return trackers?.find(({ sight }) => sight !== 'cached') ?? trackers?.[0];
  }

  add(tracker: Tracker): Tracker {
    tracker.remembered = this.#dropped.get(tracker.uid);
    this.#dropped.delete(tracker.uid);
    this.#byKey.set(tracker.key, [...(this.#byKey.get(tracker.key) ?? []), tracker]);
    return tracker;
  }

  drop(tracker: Tracker, keepState: boolean): void {
    this.#keep(tracker.key, (other) => other !== tracker);
    this.#lastDropped = tracker;
    if (keepState && tracker.remembered) this.#dropped.set(tracker.uid, tracker.remembered);
  }

  /** What is still owed to them is found again by their external state or their finalizer. */
  dropUncached(): void {
    for (const key of this.#byKey.keys()) this.#keep(key, ({ sight }) => sight === 'cached');
  }

  #keep(key: string, test: (tracker: Tracker) => boolean): void {
    const kept = this.#byKey.get(key)?.filter(test) ?? [];
    if (kept.length > 0) this.#byKey.set(key, kept);
    else this.#byKey.delete(key);
  }
}
