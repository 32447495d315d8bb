/** For each source, some values under some keys. Setting a source again replaces all that it had. */
export class Multimap<Value> {
  readonly #byKey = new Map<string, Map<string, Value[]>>();
  readonly #keysOf = new Map<string, string[]>();

  set(source: string, entries: readonly (readonly [key: string, value: Value])[]): void {
    for (const key of this.#keysOf.get(source) ?? []) {
      const sources = this.#byKey.get(key);
      if (sources?.delete(source) && sources.size === 0) this.#byKey.delete(key);
    }
    const keys = entries.map(([key]) => key);
    if (keys.length > 0) this.#keysOf.set(source, keys);
    else this.#keysOf.delete(source);
    for (const [key, value] of entries) {
      const sources = this.#byKey.get(key) ?? new Map<string, Value[]>();
      const values = sources.get(source) ?? [];
      values.push(value);
      this.#byKey.set(key, sources.set(source, values));
    }
  }

  /** In the order of their sources' names, so that every replica gives the same answer. */
  get(key: string): Value[] {
    return [...(this.#byKey.get(key) ?? [])].sort(([a], [b]) => (a < b ? -1 : 1)).flatMap(([, values]) => values);
  }

  some(key: string, test: (value: Value) => boolean): boolean {
    for (const values of this.#byKey.get(key)?.values() ?? []) if (values.some(test)) return true;
    return false;
  }

  keys(): string[] {
    return [...this.#byKey.keys()].sort();
  }
}
