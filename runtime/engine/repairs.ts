import { BoundedMap } from '../common/bounded-map.js';
import { digest } from '../common/names.js';
import { Damper } from './damper.js';

const MOST_REMEMBERED = 10_000;

/** Slows a write that is made again and again with the same content, which means that something keeps undoing it. */
export class Repairs {
  readonly #last = new BoundedMap<string, { readonly content: string; readonly damper: Damper }>(MOST_REMEMBERED);

  /** Zero if the write may be made now, and otherwise the milliseconds until it may. */
  take(id: string, wanted: unknown): number {
    const content = digest(JSON.stringify(wanted), 16);
    const last = this.#last.get(id);
    if (last?.content === content)
      return last.damper.take() ? 0 : Math.max(Math.ceil(last.damper.nextAt - Date.now()), 1);
    this.#last.set(id, { content, damper: new Damper() });
    return 0;
  }
}
