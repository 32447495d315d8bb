import { sharedAbort } from '../../common/async.js';
import { BoundedMap } from '../../common/bounded-map.js';
import { counted, NEVER_YET, OFTEN } from '../../common/rate-limit.js';
import { millisecondsOf } from '../../common/settings.js';
import { settlesWithin, sleep } from '../../common/time.js';
import { Invocation } from '../../context/invocation.js';
import type { Entry } from '../../controller/entries.js';
import type { KindPort } from '../../controller/kind-context.js';
import { matches } from '../../handlers/filter.js';
import type { ObjectHandler } from '../../handlers/handler.js';
import type { KubeObject } from '../../kube/object.js';
import { copyOf } from '../../plan/view.js';
import type { EventType } from '../../watch/reflector.js';
import type { Snapshot } from '../../watch/snapshot.js';
import { runUnqueued } from './run-unqueued.js';

/** The event handlers of one kind. They run on every replica, and wait for no queue. */
export function eventHandlers(port: KindPort): { isIdle(): boolean; stop(reason: Error): Promise<void> } {
  const { host, cache, config } = port;
  const running = new Set<Promise<void>>();
  const aborting = sharedAbort();
  /** The latest versions that the handlers have written, as `uid@resourceVersion`. */
  const written = new BoundedMap<string, true>(10_000);
  let stage: 'waiting' | 'open' | 'closed' = 'waiting';

  cache.onEvent((type, snapshot) => stage === 'open' && dispatch(type, snapshot, false));
  // The handlers are told of all that is there then, and of each event after it.
  void Promise.all([cache.tried, host.indexed]).then(() => {
    if (stage === 'closed') return;
    stage = 'open';
    for (const snapshot of cache.snapshots()) dispatch('ADDED', snapshot, true);
  });

  async function stop(reason: Error): Promise<void> {
    stage = 'closed';
    await settlesWithin(Promise.all(running), millisecondsOf(host.settings, 'shutdownGrace'));
    aborting.abort(reason);
    await Promise.all(running);
  }

  function dispatch(type: EventType, snapshot: Snapshot, initial: boolean): void {
    for (const handler of config.events) {
      const done = run(handler, type, snapshot, initial).finally(() => running.delete(done));
      running.add(done);
    }
  }

  async function run(handler: ObjectHandler, type: EventType, snapshot: Snapshot, initial: boolean): Promise<void> {
    const entry = port.entryOf(snapshot.key, snapshot.uid);
    const memo = entry?.memo ?? {};
    const object = snapshot.content();
    const view = { object: copyOf(object), cause: 'event', type, initial } as const;
    const call = {
      handler,
      object,
      view,
      attempt: 1,
      memo: () => memo,
      signals: [aborting.signal],
    };
    try {
      if (!host.within(() => matches(handler.filter, view))) return;
    } catch (error) {
      return new Invocation(host, call).report({ type: 'failure', error });
    }
    const wait = (entry?.writingEvents?.nextAt ?? 0) - Date.now();
    if (wait > 0) await sleep(wait, aborting.signal);
    // One run can make two events, so a pause alone would not keep such a loop from growing.
    if (wait > 0 && type === 'MODIFIED' && isOwnAndOutdated(snapshot)) return;
    let hasEdited = false;
    const [result, invocation] = await runUnqueued(port, entry, call, host.signal, (before, after) => {
      if (before === after) return;
      hasEdited = true;
      written.set(`${after.metadata.uid}@${after.metadata.resourceVersion}`, true);
    });
    invocation.report(result);
    const { wrote } = invocation.clients;
    for (const version of wrote) written.set(version, true);
    if (entry && (hasEdited || wrote.length > 0)) countWrite(entry, object);
  }

  function isOwnAndOutdated({ key, uid, resourceVersion }: Snapshot): boolean {
    const isOutdated = cache.snapshot(key)?.resourceVersion !== resourceVersion;
    return isOutdated && written.has(`${uid}@${resourceVersion}`);
  }

  /** Each write may be the next event. */
  function countWrite(entry: Entry, object: KubeObject): void {
    entry.writingEvents = counted(entry.writingEvents ?? NEVER_YET, OFTEN, Date.now());
    if (entry.writingEvents.count !== OFTEN.free) return;
    const message = `Its event handlers have run and written ${OFTEN.free} times without a pause, and are slowed. Does one write a new value each time?`;
    host.reports.tell({ level: 'warn', reason: 'HandlersLoop', message }, object);
  }

  return { isIdle: () => running.size === 0, stop };
}
