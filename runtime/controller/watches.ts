import { marksOn } from '../children/marks.js';
import { messageOf } from '../common/errors.js';
import type { ReconcileHandler, WatchRule } from '../handlers/handler.js';
import { Multimap } from '../indexing/multimap.js';
import { withoutValuesOf } from '../kube/api-error.js';
import { kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import { type KubeObject, keyOf } from '../kube/object.js';
import { concerns } from '../plan/track.js';
import { fingerprint } from '../state/bookkeeping.js';
import { logFor } from '../telemetry/log.js';
import type { Cache } from '../watch/cache.js';
import type { Controller } from './controller.js';

/** The keys of the objects that these versions of another concern. */
type Concerned = (versions: readonly KubeObject[]) => string[];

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
  for (const rule of handler.watches)
    connect(
      rule.kind,
      'references' in rule ? referrers(controller, handler, rule) : relatives(controller, handler, rule),
    );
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

function referrers(
  { cache, host }: Controller,
  handler: ReconcileHandler,
  rule: Extract<WatchRule, { references: unknown }>,
): Concerned {
  const byTarget = new Multimap<string>();
  cache.onChange(({ object, gone, snapshot: { key } }) => {
    try {
      const named = host.within(() => (!gone && concerns([handler], object) ? rule.references(object) : undefined));
      const targets = [named].flat().filter((target) => target != null && target !== '');
      // Whether the other kind has namespaces may not be known yet, so a bare name stands for both.
      const keys = targets.flatMap((target) => {
        const { name, namespace = object.metadata.namespace } =
          typeof target === 'object' ? target : { name: String(target) };
        return [keyOf({ name, namespace }), name];
      });
      byTarget.set(
        key,
        keys.map((target) => [target, key]),
      );
    } catch (error) {
      byTarget.set(key, []);
      logFor(host.log, object, handler.id).error(
        `references() failed, so it follows no ${rule.kind.plural}: ${messageOf(error)}`,
      );
    }
  });
  return ([other]) => (other ? byTarget.get(keyOf(other.metadata)) : []);
}

function relatives(
  { cache, host }: Controller,
  handler: ReconcileHandler,
  rule: Extract<WatchRule, { related: unknown }>,
): Concerned {
  const isRelated = (object: KubeObject, versions: readonly KubeObject[]): boolean => {
    try {
      return host.within(() => concerns([handler], object) && versions.some((other) => rule.related(other, object)));
    } catch (error) {
      const cause = versions.reduce((text, other) => withoutValuesOf(other, text), messageOf(error));
      logFor(host.log, object, handler.id).error(`related() failed, so it counts as related: ${cause}`);
      return true;
    }
  };
  return (versions) =>
    [...cache.snapshots()].filter(({ json }) => isRelated(JSON.parse(json), versions)).map(({ key }) => key);
}
