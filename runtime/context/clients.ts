import { sharedAbort } from '../common/async.js';
import { clone, type JsonObject } from '../diff/json.js';
import { fieldManagersFor } from '../handlers/names.js';
import type { SecretValues } from '../handlers/secret-values.js';
import { type Api, type ApiScope, createApi, type WriteObserver } from '../kube/api.js';
import { type ApiError, isDenial } from '../kube/api-error.js';
import type { HandlerHost, RunMember, RunPlugin, RunPort } from './host.js';

const CLIENTS = Symbol('clients');

type Carrier = { [CLIENTS]: RunClients };

const getter = (read: (clients: RunClients) => unknown): PropertyDescriptor => ({
  get(this: Carrier): unknown {
    return read(this[CLIENTS]);
  },
  enumerable: true,
});

// One getter for all contexts: one made for each would keep its whole run alive until a full collection.
const getters: PropertyDescriptorMap = {
  signal: getter(({ signal }) => signal),
  api: getter(({ api }) => api),
  memo: getter(({ call }) => call.memo()),
};

/** The costly parts of a handler's context. Each is made when it is first used, which in many runs is never. */
export class RunClients {
  /** Set once the run is aborted. */
  stopped: { readonly reason: unknown } | undefined;
  /** The versions that it has written, as `uid@resourceVersion`. */
  readonly wrote: string[] = [];
  /** All that it has patched on its own object through `api`. */
  readonly sentPatches: JsonObject[] = [];
  /** A 401 or 403 for one of its writes, which the handler may have turned into an error of its own. */
  denial: ApiError | undefined;
  #controller: AbortController | undefined;
  #api: Api | undefined;
  #handedOut: Api | undefined;
  #plugins: Map<RunMember, RunPlugin> | undefined;

  constructor(
    private readonly host: HandlerHost,
    readonly call: Pick<RunPort, 'handler' | 'object'> & {
      readonly guard?: () => void;
      memo(): unknown;
    },
    private readonly secrets: SecretValues,
    /** Gives an error once the handler has ended. */
    private readonly lateness: RunPort['lateness'],
  ) {}

  get signal(): AbortSignal {
    this.#controller ??= sharedAbort();
    if (this.stopped) this.#controller.abort(this.stopped.reason);
    return this.#controller.signal;
  }

  get api(): Api {
    this.#handedOut ??= this.host.runMembers.reduce(
      (api, { wrapApi }) => wrapApi?.(api, this.call.object) ?? api,
      this.#ownApi,
    );
    return this.#handedOut;
  }

  get #writes(): NonNullable<ApiScope['writes']> {
    return { signal: this.signal, guard: this.call.guard };
  }

  get #ownApi(): Api {
    const { host, call } = this;
    this.#api ??= this.secrets.followApi(
      createApi(host.client, {
        ...fieldManagersFor(host.definition, host.settings.prefix, call.handler),
        namespace: call.object.metadata.namespace,
        subject: { kind: call.handler.kind, uid: call.object.metadata.uid },
        writes: this.#writes,
        reads: host.readsFor(call.handler),
        // A daemon's record would grow without end.
        observer: call.handler.type === 'daemon' ? host.observer : this.#recorder(),
      }),
    );
    return this.#api;
  }

  #pluginOf(member: RunMember): RunPlugin {
    const { call, secrets, lateness, sentPatches: ownPatches } = this;
    this.#plugins ??= new Map();
    const plugin =
      this.#plugins.get(member) ??
      member.make({ ...call, api: this.#ownApi, writes: this.#writes, ownPatches, secrets, lateness });
    this.#plugins.set(member, plugin);
    return plugin;
  }

  get hasWaited(): boolean {
    return [...(this.#plugins?.values() ?? [])].some(({ hasWaited }) => hasWaited);
  }

  /** Calls the handler. What it has waited for through a plugin overrules what it returns or throws. */
  async conclude(handle: () => unknown): Promise<unknown> {
    for (const member of this.host.runMembers) if (member.isEager?.(this.call.handler)) this.#pluginOf(member);
    let ended: PromiseSettledResult<unknown>;
    try {
      ended = { status: 'fulfilled', value: await handle() };
    } catch (reason) {
      ended = { status: 'rejected', reason };
    }
    for (const { conclude } of this.#plugins?.values() ?? [])
      if (conclude) [ended] = await Promise.allSettled([conclude(ended)]);
    if (ended.status === 'rejected') throw ended.reason;
    return ended.value;
  }

  /** Once the handler has said all that it wants. False if it has to run again before that can be acted on. */
  async finish(): Promise<boolean> {
    for (const { finish } of this.#plugins?.values() ?? []) if (finish && !(await finish())) return false;
    return true;
  }

  end(): void {
    for (const { end } of this.#plugins?.values() ?? []) end?.();
  }

  abort(reason: unknown): void {
    this.stopped ??= { reason };
    this.#controller?.abort(reason);
  }

  throwIfAborted(): void {
    if (this.stopped) throw this.stopped.reason;
  }

  addTo(context: object): object {
    for (const { name } of this.host.runMembers) getters[name] ??= RunClients.#getterOf(name);
    return Object.defineProperties(Object.assign(context, { [CLIENTS]: this }), getters);
  }

  static #getterOf(name: string): PropertyDescriptor {
    return getter((clients) => {
      const member = clients.host.runMembers.find((other) => other.name === name);
      return member && clients.#pluginOf(member).value;
    });
  }

  #recorder(): WriteObserver {
    const { observer } = this.host;
    return {
      deleted: observer.deleted,
      writing: async (kind, ref, write, patch) => {
        const written = await observer.writing(kind, ref, write).catch((error) => {
          if (isDenial(error)) this.denial = error;
          throw error;
        });
        const { uid, resourceVersion } = written.metadata;
        this.wrote.push(`${uid}@${resourceVersion}`);
        if (patch && uid === this.call.object.metadata.uid) this.sentPatches.push(clone(patch));
        return written;
      },
    };
  }
}
