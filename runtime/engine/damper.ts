import { backoff } from '../common/time.js';

const FREE_TURNS = 3;
const QUIET_SPELL = 60_000;

/** Lets something happen at once a few times, and then ever more slowly until it has stopped for a while. */
export class Damper {
  /** When it may happen next. */
  nextAt = 0;
  #turns = 0;

  /** True for the first turn that had to wait. */
  get hasJustSetIn(): boolean {
    return this.#turns === FREE_TURNS + 1;
  }

  take(now = Date.now()): boolean {
    if (now < this.nextAt) return false;
    this.#turns = now > this.nextAt + QUIET_SPELL ? 1 : this.#turns + 1;
    const excess = this.#turns - FREE_TURNS;
    this.nextAt = excess < 0 ? now : now + backoff(excess + 1, { min: 500, max: 30_000 });
    return true;
  }
}
