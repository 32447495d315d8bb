import type { Caches } from '../../controller/caches.js';
import type { KindPort } from '../../controller/kind-context.js';
import type { ReconcileHandler } from '../../handlers/handler.js';
import { kindKey, resourceName, type SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import { TRIGGER } from '../../plan/reconcile.js';
import type { Status } from '../../seams.js';
import { fingerprint } from '../../state/bookkeeping.js';
import type { Cache } from '../../watch/cache.js';
import { asksOn } from '../children/marks.js';
import { type Concerned, concernedBy, type Watcher } from './watch-rules.js';

/** Makes the changes of what a handler `owns` and `watches` wake it. */
export function connectWatches(controller: KindPort, handler: Watcher, caches: Caches, scans: Set<unknown>): void {
  const listen = (cache: Cache, narrower: Cache | undefined, concerned: Concerned): void =>
    cache.onChange(({ object, previous, gone, snapshot }) => {
      if (!controller.isHandling) return;
      const before = previous?.content();
      const versions = before ? [object, before] : [object];
      if (narrower && versions.every((version) => narrower.selects(version))) return;
      // Metadata does not show what else has changed.
      if (before && !gone && !cache.scope.metadataOnly && fingerprint(before) === fingerprint(object)) return;
      for (const key of new Set(concerned(versions)))
        controller.wake(key, handler.id, gone ? undefined : `${snapshot.uid}@${snapshot.resourceVersion}`);
    });
  const connect = (kind: SomeKind, unselected: boolean, concerned: Concerned): void => {
    const telling = caches.telling(kind, unselected);
    for (const [position, cache] of telling.entries()) listen(cache, telling[position - 1], concerned);
  };
  for (const kind of handler.type === 'reconcile' ? handler.owns : [])
    connect(kind, false, (versions) => versions.flatMap((child) => ownersOf(child, controller)));
  for (const rule of handler.watches ?? [])
    connect(rule.kind, 'references' in rule, concernedBy(controller, handler, rule, scans));
}

/** Makes a reconcile handler run for every object when an optional kind that it names, or has asked for, comes or goes. */
export function connectOptional(controller: KindPort, handler: ReconcileHandler, caches: Caches): void {
  const named = [...handler.owns, ...handler.watches.map(({ kind }) => kind)].map(kindKey);
  for (const [name, cache] of caches.main)
    cache.onServed(() => {
      if (!named.includes(name) && !caches.hasAsked(handler, cache.kind)) return;
      for (const { key } of controller.cache.snapshots()) controller.wake(key, handler.id, undefined);
    });
}

/** Makes the handler's `trigger` reach this operator. The result takes that away, so that the handler can be started again. */
export function bindTrigger(port: KindPort, { id, triggers }: ReconcileHandler, status: Status): () => void {
  const trigger = (ref: ObjectRef): void =>
    port.handles(keyOf(ref))
      ? port.wake(keyOf(ref), id, TRIGGER)
      : status.gate.forward?.([resourceName(port.config.kind), id, keyOf(ref)]);
  triggers.add(trigger);
  return () => triggers.delete(trigger);
}

function ownersOf(child: KubeObject, { cache, host }: KindPort): string[] {
  const { namespace, ownerReferences = [] } = child.metadata;
  const referenced = ownerReferences.flatMap(({ name, uid }) =>
    [keyOf({ name, namespace }), name].filter((key) => cache.snapshot(key)?.uid === uid),
  );
  const start = `${resourceName(cache.kind)}/`;
  const makers = asksOn(child).filter(({ prefix, of }) => prefix === host.settings.prefix && of?.startsWith(start));
  return [...referenced, ...makers.map(({ of }) => of.slice(start.length))];
}
