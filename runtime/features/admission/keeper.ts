import { messageOf } from '../../common/errors.js';
import { backoff, sleep } from '../../common/time.js';
import type { Host } from '../../handlers/host.js';
import { hasCode } from '../../kube/api-error.js';
import type { SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import type { RequestOptions, Resource } from '../../kube/resource.js';
import type { Subject } from '../../telemetry/reports.js';
import { Cache } from '../../watch/cache.js';

/** Watches one object by name, and looks after it. No other object's change reaches it. */
export class Keeper<T extends KubeObject = KubeObject> {
  readonly subject: Subject;
  readonly title: string;
  readonly resource: Resource<T>;
  /** For each request about the object. */
  readonly options: RequestOptions;
  readonly #cache: Cache<T>;
  #wake = new AbortController();

  constructor(
    private readonly host: Host,
    kind: SomeKind,
    readonly ref: ObjectRef,
  ) {
    const namespaces = ref.namespace ? [ref.namespace] : [];
    this.#cache = new Cache<T>(host, kind, {
      namespaces,
      fieldSelector: `metadata.name=${ref.name}`,
      bookkeeping: true,
    });
    this.#cache.onChange(() => this.nudge());
    this.resource = this.#cache.resource;
    this.options = { signal: host.signal, urgent: true };
    this.subject = { area: 'upkeep', resource: kind.kind ?? kind.plural, key: keyOf(ref) };
    this.title = `${kind.kind} ${keyOf(ref)}`;
  }

  get object(): T | undefined {
    return this.#cache.read(this.ref);
  }

  nudge(): void {
    this.#wake.abort();
  }

  /** Calls `pass` at the start, after each change or nudge, and after the milliseconds that it returns. */
  async run(pass: (object: T | undefined) => Promise<number>): Promise<void> {
    const { reports, signal } = this.host;
    signal.addEventListener('abort', () => this.nudge());
    const watching = this.#cache.run();
    await Promise.race([this.#cache.synced, watching]);
    for (let failures = 0; !signal.aborted; ) {
      this.#wake = new AbortController();
      let wait: number;
      try {
        wait = await pass(this.object);
        failures = 0;
        reports.recover(this.subject);
      } catch (error) {
        wait = backoff(++failures, { min: 200, max: 10_000 });
        // A conflict means that another replica was first, and the watch is about to bring its work.
        if (!signal.aborted && (!hasCode(error, 409) || failures > 5)) reports.raise(this.subject, messageOf(error));
      }
      await sleep(wait, this.#wake.signal);
    }
    await watching;
  }
}
