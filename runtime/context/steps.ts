import { AsyncLocalStorage } from 'node:async_hooks';
import { limiter } from '../common/async.js';
import { messageWithCauses, rejectUnknown } from '../common/errors.js';
import { isObject } from '../diff/json.js';
import type { EachOptions } from '../handlers/context.js';
import { PermanentError, TemporaryError, WaitingError } from '../handlers/failure.js';
import type { Steps } from '../state/state.js';

interface Scope {
  readonly runner: StepRunner;
  readonly path: string;
  readonly uses: Map<string, number>;
}

/** Where the steps of a change handler are kept. */
export interface StepStore {
  readonly done: Steps | undefined;
  /** Stores what has been done so far. It does not reject. */
  save(): Promise<void>;
}

// Each save writes all the steps, so a save for each item would cost the square of a long list.
const SAVED_ONE_BY_ONE = 200;
/** A batch is at most this part of all that is done. */
const BATCHES = 20;
const LONGEST_UNSAVED = 1000;

const enclosing = new AsyncLocalStorage<Scope>();

const isSecret = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && value.kind === 'Secret' && value.apiVersion === 'v1';

/** The value as it will be stored. What JSON would change is refused, as a replay must give what the first run gave. */
function storable(value: unknown, path: string): unknown {
  if (isSecret(value))
    return {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { ...(value.metadata as object), annotations: undefined },
      type: value.type,
    };
  if (Array.isArray(value)) return value.map((item) => storable(item, path) ?? null);
  if (isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, storable(item, path)]));
  }
  if (value == null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) return value;
  const what =
    typeof value === 'object'
      ? `a ${value.constructor?.name}`
      : typeof value === 'number'
        ? value
        : `a ${typeof value}`;
  throw new PermanentError(`The result of step "${path}" is stored, so it must be plain JSON, and it holds ${what}`);
}

function replayed(stored: readonly unknown[], path: string): unknown {
  const get = (): never => {
    throw new PermanentError(
      `The result of step "${path}" is stored, so a Secret in it has no data. Read the Secret outside the step`,
    );
  };
  return JSON.parse(JSON.stringify(stored), (_, value) =>
    isSecret(value) ? Object.defineProperty(value, 'data', { get }) : value,
  )[0];
}

/** The texts in a result. Those of a Kubernetes object are no secret, and are its name in many a message. */
function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  if (typeof value !== 'object' || !value || ('apiVersion' in value && 'metadata' in value)) return [];
  return Object.values(value).flatMap(textsIn);
}

/** One error for the items that failed, which asks for a retry as early as any of them does. */
function failureOfItems(id: string, failures: readonly { key: string; error: unknown }[], total: number): Error {
  const some = failures.slice(0, 3).map(({ key, error }) => `${key}: ${messageWithCauses(error)}`);
  const message = `${failures.length} of ${total} items of "${id}" failed. ${some.join('; ')}`;
  const retried = failures.map(({ error }) => error).filter((error) => !(error instanceof PermanentError));
  const cause = retried[0] ?? failures[0]?.error;
  if (retried.length === 0) return new PermanentError(message, { cause });
  const delays = retried.map((error) => (error instanceof TemporaryError ? (error.delay ?? Number.NaN) : Number.NaN));
  const soonest = delays.reduce((a, b) => Math.min(a, b));
  return Number.isNaN(soonest)
    ? new Error(message, { cause })
    : new TemporaryError(message, { cause, delay: `${Math.ceil(soonest)}ms` });
}

/** `step` and `each` for one attempt. A step is known by its id, the steps around it, and how often that id came before. */
export class StepRunner {
  readonly #done: Map<string, readonly unknown[]>;
  /** Those that this attempt has finished. Their results stand for all the steps inside them. */
  readonly #finished = new Set<string>();
  /** The paths of the calls of `each` that are under way. */
  readonly #lists = new Set<string>();
  #unsaved = 0;
  #lateSave: NodeJS.Timeout | undefined;
  readonly #running = new Set<Promise<unknown>>();
  #top: Scope | undefined;

  /** With no store, nothing is remembered. */
  constructor(
    private readonly signal: Pick<AbortSignal, 'throwIfAborted'>,
    private readonly store: StepStore | undefined,
    private readonly traced: (id: string, key: string | undefined, fn: () => unknown) => unknown,
  ) {
    this.#done = new Map(store?.done && Object.entries(store.done));
  }

  /** A copy, to be stored. */
  get done(): Steps {
    return Object.fromEntries([...this.#done].filter(([path]) => !isInside(path, this.#finished)));
  }

  /** Every text that its steps have given. Any may be a password. */
  get texts(): string[] {
    return textsIn([...this.#done.values()]);
  }

  step(id: string, fn: () => unknown): Promise<unknown> {
    return this.#tracked(this.#run(this.#pathOf(id), () => this.traced(id, undefined, fn)));
  }

  each<Item>(
    id: string,
    items: Iterable<Item>,
    options: EachOptions<Item>,
    fn: (item: Item) => unknown,
  ): Promise<unknown[]> {
    return this.#tracked(this.#runAll(id, [...items], options, fn));
  }

  /** A handler that throws may leave steps running, and its object stays locked until they end. */
  async settled(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  #tracked<T>(work: Promise<T>): Promise<T> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }

  #pathOf(id: string): string {
    if (typeof id !== 'string' || id === '') throw new PermanentError('A step needs an id');
    this.#top ??= { runner: this, path: '', uses: new Map() };
    const around = enclosing.getStore();
    const { path, uses } = around?.runner === this ? around : this.#top;
    const use = (uses.get(id) ?? 0) + 1;
    uses.set(id, use);
    return `${path}${escaped(id)}${use > 1 ? `#${use}` : ''}`;
  }

  async #run(path: string, fn: () => unknown): Promise<unknown> {
    const known = this.#done.get(path);
    if (known) return replayed(known, path);
    this.signal.throwIfAborted();
    if (!this.store) return fn();
    const result = await enclosing.run({ runner: this, path: `${path}/`, uses: new Map() }, fn);
    // It may have returned early because of the abort.
    this.signal.throwIfAborted();
    const stored = result === undefined ? [] : [storable(result, path)];
    this.#done.set(path, stored);
    this.#finished.add(path);
    const isBatched = this.#done.size > SAVED_ONE_BY_ONE && ++this.#unsaved < this.#done.size / BATCHES;
    if (isBatched && isInside(path, this.#lists))
      this.#lateSave ??= setTimeout(() => void this.#save(), LONGEST_UNSAVED);
    else await this.#save();
    return replayed(stored, path);
  }

  async #save(): Promise<void> {
    clearTimeout(this.#lateSave);
    [this.#lateSave, this.#unsaved] = [undefined, 0];
    await this.store?.save();
  }

  async #runAll<Item>(
    id: string,
    items: Item[],
    options: EachOptions<Item>,
    fn: (item: Item) => unknown,
  ): Promise<unknown[]> {
    rejectUnknown(options, ['key', 'concurrency'], `each("${id}")`);
    const { key: keyOf, concurrency = 8 } = options;
    if (!(concurrency >= 1)) throw new PermanentError(`The concurrency of each("${id}") must be at least 1`);
    const path = this.#pathOf(id);
    const byKey = new Map<string, Item>();
    for (const item of items) {
      const key = String(keyOf(item));
      if (byKey.has(key)) throw new PermanentError(`Two items of each("${id}") have the key "${key}"`);
      byKey.set(key, item);
    }
    const limit = limiter(concurrency);
    this.#lists.add(path);
    const results = await Promise.allSettled(
      [...byKey].map(([key, item]) =>
        limit(() => this.#run(`${path}/${escaped(key)}`, () => this.traced(id, key, () => fn(item)))),
      ),
    );
    this.#lists.delete(path);
    if (this.#done.size > SAVED_ONE_BY_ONE && !isInside(path, this.#lists)) await this.#save();
    const failures = [...byKey.keys()].flatMap((key, position) =>
      results[position]?.status === 'rejected' ? { key, error: results[position].reason } : [],
    );
    const real = failures.filter(({ error }) => !(error instanceof WaitingError));
    if (real.length > 0) throw failureOfItems(id, real, items.length);
    if (failures.length > 0) throw failures.at(-1)?.error;
    return results.map((result) => (result as PromiseFulfilledResult<unknown>).value);
  }
}

const escaped = (id: string): string => id.replace(/[%/#]/g, encodeURIComponent);

/** Whether one of these steps is around that at `path`, however far out. */
function isInside(path: string, steps: ReadonlySet<string>): boolean {
  const end = path.lastIndexOf('/');
  return end >= 0 && (steps.has(path.slice(0, end)) || isInside(path.slice(0, end), steps));
}
