import type { Logger } from './log.js';

/** What is wrong right now. Each problem is logged when it starts or changes and when it ends, not on every retry. */
export class Health {
  readonly #problems = new Map<string, string>();

  constructor(private readonly log: Logger) {}

  fail(subject: string, problem: string): void {
    if (this.#problems.get(subject) !== problem) this.log.error(`${subject}: ${problem}`);
    this.#problems.set(subject, problem);
  }

  recover(subject: string): void {
    if (this.#problems.delete(subject)) this.log.info(`${subject}: working again`);
  }

  /** The subject no longer matters. */
  forget(subject: string): void {
    this.#problems.delete(subject);
  }

  /** For work that is now another replica's: nothing here would ever see it recover. */
  forgetAll(prefix: string, isMeant: (rest: string) => boolean): void {
    for (const subject of this.#problems.keys())
      if (subject.startsWith(prefix) && isMeant(subject.slice(prefix.length))) this.forget(subject);
  }

  get problems(): string[] {
    return [...this.#problems].map(([subject, problem]) => `${subject}: ${problem}`);
  }
}
