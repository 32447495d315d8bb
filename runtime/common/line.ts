/** A set that is served from the front. */
export class Line<T> extends Set<T> {
  // A new iterator would walk past every deleted entry again, which makes a long backlog quadratic.
  readonly #front = this.values();

  take(): T | undefined {
    if (this.size === 0) return undefined;
    const first = this.#front.next().value as T;
    this.delete(first);
    return first;
  }
}
