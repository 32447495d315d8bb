import { marksOn } from '../children/marks.js';
import type { ReconcileHandler } from '../handlers/handler.js';
import { kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import { type KubeObject, keyOf } from '../kube/object.js';
import { fingerprint } from '../state/bookkeeping.js';
import type { Cache } from '../watch/cache.js';
import type { Controller } from './controller.js';
import { type Concerned, concernedBy } from './watch-rules.js';

/** Makes the changes of what a reconcile handler `owns` and `watches` wake it. */
export function connectWatches(
  controller: Controller,
  handler: ReconcileHandler,
  cacheOf: (kind: SomeKind) => Cache | undefined,
): void {
  const connect = (kind: SomeKind, concerned: Concerned): void =>
    cacheOf(kind)?.onChange(({ object, previous, gone, snapshot }) => {
      if (!controller.isHandling) return;
      const before: KubeObject | undefined = previous && JSON.parse(previous.json);
      if (before && !gone && fingerprint(before) === fingerprint(object)) return;
      const keys = new Set(concerned(before ? [object, before] : [object]));
      for (const key of keys)
        controller.wake(key, handler.id, gone ? undefined : `${snapshot.uid}@${snapshot.resourceVersion}`);
    });
  for (const kind of handler.owns)
    connect(kind, (versions) => versions.flatMap((child) => ownersOf(child, controller)));
  for (const rule of handler.watches) connect(rule.kind, concernedBy(controller, handler, rule));
}

/** Makes a reconcile handler run for every object when an optional kind that it names, or has `asked` for, comes or goes. */
export function connectOptional(
  controller: Controller,
  handler: ReconcileHandler,
  cache: Cache,
  asked: () => boolean,
): void {
  const named = [...handler.owns, ...handler.watches.map(({ kind }) => kind)].map(kindKey);
  cache.onServed(() => {
    if (!named.includes(kindKey(cache.kind)) && !asked()) return;
    for (const { key } of controller.cache.snapshots()) controller.wake(key, handler.id, undefined);
  });
}

function ownersOf(child: KubeObject, { cache, host }: Controller): string[] {
  const { namespace, ownerReferences = [] } = child.metadata;
  const referenced = ownerReferences.flatMap(({ name, uid }) =>
    [keyOf({ name, namespace }), name].filter((key) => cache.snapshot(key)?.uid === uid),
  );
  const start = `${resourceName(cache.kind)}/`;
  const makers = marksOn(child, host.settings.prefix).filter(({ of }) => of?.startsWith(start));
  return [...referenced, ...makers.map(({ of }) => of.slice(start.length))];
}
