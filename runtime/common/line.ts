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

const namespaceOf = (key: string): string => key.slice(0, key.indexOf('/') + 1);

/** A set of `namespace/name` keys. Each namespace is served from its front, and the namespaces take turns. */
export class FairLine {
  readonly #lines = new Map<string, Line<string>>();
  readonly #turns = new Line<string>();
  size = 0;

  has(key: string): boolean {
    return this.#lines.get(namespaceOf(key))?.has(key) ?? false;
  }

  add(key: string): void {
    const namespace = namespaceOf(key);
    const line = this.#lines.get(namespace) ?? new Line();
    if (line.has(key)) return;
    this.#lines.set(namespace, line.add(key));
    this.#turns.add(namespace);
    this.size++;
  }

  delete(key: string): void {
    const namespace = namespaceOf(key);
    const line = this.#lines.get(namespace);
    if (!line?.delete(key)) return;
    this.size--;
    if (line.size > 0) return;
    this.#lines.delete(namespace);
    this.#turns.delete(namespace);
  }

  take(): string | undefined {
    const namespace = this.#turns.take();
    if (namespace === undefined) return undefined;
    const line = this.#lines.get(namespace) as Line<string>;
    const key = line.take();
    this.size--;
    if (line.size > 0) this.#turns.add(namespace);
    else this.#lines.delete(namespace);
    return key;
  }

  *[Symbol.iterator](): Generator<string> {
    for (const line of this.#lines.values()) yield* line;
  }
}
