import { sharedAbort } from '../common/async.js';
import { fieldManagerOf } from '../common/names.js';
import { type JsonObject, overlay } from '../diff/json.js';
import { type Api, createApi, type WriteObserver } from '../kube/api.js';
import type { Brood, Call, EngineHost } from './invocation.js';

const TOOLS = Symbol('tools');

// One getter for all contexts: one made for each would keep its whole run alive until a full collection.
const getters = Object.fromEntries(
  (['signal', 'api', 'children'] as const).map((name) => {
    function get(this: { [TOOLS]: RunTools }): unknown {
      return this[TOOLS][name];
    }
    return [name, { get, enumerable: true }];
  }),
);

/** The costly parts of a handler's context. Each is made when it is first used, which in many runs is never. */
export class RunTools {
  /** Set once the run is aborted. */
  stopped: { readonly reason: unknown } | undefined;
  /** The versions that a reconcile handler has written, as `uid@resourceVersion`. */
  readonly wrote: string[] = [];
  /** All that it has patched on its own object through `api`. */
  sentPatch: JsonObject | undefined;
  #controller: AbortController | undefined;
  #api: Api | undefined;
  #children: Brood | undefined;

  constructor(
    private readonly host: EngineHost,
    private readonly call: Call,
    /** Gives an error once the handler has ended. */
    private readonly lateness: () => Error | undefined,
  ) {}

  get signal(): AbortSignal {
    this.#controller ??= sharedAbort();
    if (this.stopped) this.#controller.abort(this.stopped.reason);
    return this.#controller.signal;
  }

  get api(): Api {
    const { host, call } = this;
    this.#api ??= createApi(host.client, {
      fieldManager: fieldManagerOf(host.settings.prefix, call.handler.id),
      namespace: call.object.metadata.namespace,
      writes: { signal: this.signal, guard: call.guard },
      observer: call.handler.type === 'reconcile' ? this.#recorder() : host.observer,
    });
    return this.#api;
  }

  get children(): Brood {
    this.#children ??= this.host.broodOf(this.call.handler, this.call.object, this.api, this.lateness);
    return this.#children;
  }

  abort(reason: unknown): void {
    this.stopped ??= { reason };
    this.#controller?.abort(reason);
  }

  throwIfAborted(): void {
    if (this.stopped) throw this.stopped.reason;
  }

  addTo(context: object): object {
    return Object.defineProperties(Object.assign(context, { [TOOLS]: this }), getters);
  }

  #recorder(): WriteObserver {
    const { observer } = this.host;
    return {
      deleted: observer.deleted,
      writing: async (kind, ref, write, patch) => {
        const written = await observer.writing(kind, ref, write);
        const { uid, resourceVersion } = written.metadata;
        this.wrote.push(`${uid}@${resourceVersion}`);
        if (patch && uid === this.call.object.metadata.uid) this.sentPatch = overlay(this.sentPatch ?? {}, patch);
        return written;
      },
    };
  }
}
