// `need`: a run waits for another object, and that object's next change wakes it.
import { UserError } from '../../common/errors.js';
import { Multimap } from '../../common/multimap.js';
import type { RunPlugin, RunPort } from '../../context/host.js';
import type { KindPort } from '../../controller/kind-context.js';
import { WaitingError } from '../../handlers/failure.js';
import { checkKind } from '../../handlers/handler.js';
import { resourceOf } from '../../kube/api.js';
import { type Kind, kindKey, type SomeKind } from '../../kube/kind.js';
import { isLater, type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import type { Core, Parts } from '../../seams.js';
import type { Cache } from '../../watch/cache.js';
import { ChildCalls } from '../children/calls.js';
import { RECHECK_UNWATCHED, readinessOfLive } from '../children/wait.js';

type Need = (kind: Kind<KubeObject>, ref: string | ObjectRef) => Promise<KubeObject>;

/** It has changed since it was read. */
const RECHECK_CHANGED = 100;

/** Why a run cannot have the object yet. */
function shortfallOf(object: KubeObject | undefined, hasStatus: boolean, isCleanup: boolean): string | undefined {
  if (!object) return 'it does not exist';
  // Both may have been deleted at once, and the other then waits for this very cleanup.
  if (isCleanup && object.metadata.deletionTimestamp) return undefined;
  const { ready, message } = readinessOfLive(object, hasStatus);
  return ready ? undefined : message;
}

/** Objects that need each other would quote each other's conditions without end. */
function upToCycle(shortfall: string, own: KubeObject): string {
  const mention = `for ${own.kind} ${keyOf(own.metadata)}: `;
  const at = shortfall.indexOf(mention);
  return at < 0 ? shortfall : `${shortfall.slice(0, at)}${mention}they wait for each other`;
}

const idOf = (kind: SomeKind, ...names: string[]): string => [kindKey(kind), ...names].join(' ');

export function plug({ host, caches }: Core): Parts {
  const ports = new Map<string, KindPort>();
  /** Under each object that is waited for, what wakes the handlers that wait. */
  const wakers = new Multimap<() => void>();
  const followed = new WeakSet<Cache>();

  function forKind(port: KindPort): undefined {
    const { kind, queued } = port.config;
    ports.set(kindKey(kind), port);
    port.cache.onChange(({ gone, snapshot: { key } }) => {
      for (const { id } of gone ? queued : []) wakers.set(idOf(kind, key, id), []);
    });
  }

  function make({ handler, object, api }: RunPort): RunPlugin {
    const [port, key] = [ports.get(kindKey(handler.kind)), keyOf(object.metadata)];
    const source = idOf(handler.kind, key, handler.id);
    const isWakeable = (): boolean =>
      port?.cache.snapshot(key) !== undefined && port.config.queued.some(({ id }) => id === handler.id);
    const awaited: [string, () => void][] = [];
    const wake = (): void => {
      wakers.set(source, []);
      port?.wake(key, handler.id, undefined);
    };
    wakers.set(source, []);

    const need: Need = async (kind, given) => {
      const { name, namespace = object.metadata.namespace } =
        typeof given === 'string' ? { name: given } : (given ?? {});
      if (!name)
        throw new UserError(`need takes a kind and a name or { name, namespace }, not ${JSON.stringify(given)}`);
      const facts = await resourceOf(host.client, checkKind(kind, 'need')).resolve();
      const ref = { name, namespace: facts.namespaced ? namespace : undefined };
      const found = await api.get(kind, ref, { cached: true });
      const shortfall = shortfallOf(found, facts.statusSubresource, handler.type === 'delete');
      if (found && shortfall === undefined) return found;
      if (isWakeable()) {
        awaited.push([idOf(kind, keyOf(ref)), wake]);
        wakers.set(source, awaited);
      }
      const reason = upToCycle(`for ${facts.kind} ${keyOf(ref)}: ${shortfall}`, object);
      throw new WaitingError(reason, follow(kind, ref, found));
    };
    const calls = new ChildCalls(host.clock);
    const value: Need = (kind, given) => calls.follow(need(kind, given), true);
    return Object.assign(calls, { value });
  }

  /** Gives how soon to look again, which is never if a watch will tell. The cached read has started one. */
  function follow(kind: SomeKind, ref: ObjectRef, found: KubeObject | undefined): number {
    const cache = caches.all.find((it) => kindKey(it.kind) === kindKey(kind) && !it.hasSelectors);
    if (!cache?.isSynced || !cache.serves(ref.namespace)) return RECHECK_UNWATCHED;
    if (!followed.has(cache))
      cache.onChange(({ snapshot }) => {
        for (const wake of wakers.get(idOf(kind, snapshot.key))) wake();
      });
    followed.add(cache);
    const version = cache.snapshot(keyOf(ref))?.resourceVersion;
    return version && isLater(version, found?.metadata.resourceVersion ?? '0') ? RECHECK_CHANGED : Infinity;
  }

  return { forKind, forRun: { name: 'need', make } };
}
