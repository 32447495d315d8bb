import { sharedAbort } from '../common/async.js';
import { settlesWithin } from '../common/time.js';
import { matches } from '../handlers/filter.js';
import type { ObjectHandler } from '../handlers/handler.js';
import type { KubeObject } from '../kube/object.js';
import type { Snapshot } from '../watch/cache.js';
import type { EventType } from '../watch/reflector.js';
import { Invocation } from './invocation.js';
import { runUnqueued } from './run-unqueued.js';
import type { Station } from './station.js';
import type { Tracker } from './tracker.js';
import { copyOf } from './view.js';

/** The event handlers of one kind. They run on every replica, and wait for no queue. */
export class EventHandlers {
  readonly #running = new Set<Promise<void>>();
  readonly #aborting = sharedAbort();
  #stage: 'waiting' | 'open' | 'closed' = 'waiting';

  constructor(
    private readonly station: Station,
    private readonly trackerOf: (snapshot: Snapshot) => Tracker | undefined,
  ) {
    station.cache.onEvent((type, snapshot) => this.#stage === 'open' && this.#dispatch(type, snapshot, false));
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  /** Tells the handlers of all that is there now, and of each event from now on. */
  open(): void {
    if (this.#stage === 'closed') return;
    this.#stage = 'open';
    for (const snapshot of this.station.cache.snapshots()) this.#dispatch('ADDED', snapshot, true);
  }

  async close(grace: number, reason: Error): Promise<void> {
    this.#stage = 'closed';
    await settlesWithin(Promise.all(this.#running), grace);
    this.#aborting.abort(reason);
    await Promise.all(this.#running);
  }

  #dispatch(type: EventType, snapshot: Snapshot, initial: boolean): void {
    for (const handler of this.station.config.events) {
      const running = this.#run(handler, type, snapshot, initial).finally(() => this.#running.delete(running));
      this.#running.add(running);
    }
  }

  async #run(handler: ObjectHandler, type: EventType, snapshot: Snapshot, initial: boolean): Promise<void> {
    const { host } = this.station;
    const tracker = this.trackerOf(snapshot);
    const object: KubeObject = JSON.parse(snapshot.json);
    const view = { object: copyOf(object), cause: 'event', type, initial } as const;
    const call = {
      handler,
      object,
      view,
      attempt: 1,
      memo: tracker?.memo ?? {},
      signals: [this.#aborting.signal],
    };
    try {
      if (!host.within(() => matches(handler.filter, view))) return;
    } catch (error) {
      return new Invocation(host, call).report({ type: 'failure', error });
    }
    const [result, invocation] = await runUnqueued(this.station, tracker, call, host.signal);
    invocation.report(result);
  }
}
