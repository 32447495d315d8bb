// `protect: true`. An object has the operator's one finalizer for as long as another refers to it.
import { messageOf } from '../../common/errors.js';
import { marksOf } from '../../common/names.js';
import type { Entry } from '../../controller/entries.js';
import type { KindPort } from '../../controller/kind-context.js';
import type { KindPlugin } from '../../controller/kind-plugin.js';
import { type WatchedKind, watchesOf } from '../../handlers/definition.js';
import { protects } from '../../handlers/handler.js';
import { withoutValuesOf } from '../../kube/api-error.js';
import { kindKey, resourceName } from '../../kube/kind.js';
import { type KubeObject, keyOf } from '../../kube/object.js';
import { hasFinalizer } from '../../plan/situation.js';
import { concerns } from '../../plan/track.js';
import type { Core, Parts } from '../../seams.js';
import { logFor } from '../../telemetry/log.js';
import type { Cache } from '../../watch/cache.js';
import { keysOf, referredBy } from '../watches/watch-rules.js';
import { Holds, idOf, partsOf } from './holds.js';
import { Target } from './target.js';

export function plug({ host, caches }: Core): Parts {
  const holds = new Holds();
  /** By resource. */
  const targetKinds = new Map<string, Target>();
  /** By the resource of a target, the caches of the kinds that may refer to it. */
  const referringCaches = new Map<string, Set<Cache>>();
  const toldUnprotected = new WeakMap<Entry, string>();

  const finalizers = [marksOf(host.settings).finalizer];
  for (const config of host.definition.kinds) {
    const cache = caches.main.get(kindKey(config.kind));
    const targets = watchesOf(config.queued).filter(protects);
    if (!cache || targets.length === 0) continue;
    for (const name of targets.map(({ kind }) => resourceName(kind)))
      referringCaches.set(name, (referringCaches.get(name) ?? new Set()).add(cache));
    cache.onChange(({ object, gone, snapshot: { key } }) => {
      const isTerminating = object.metadata.deletionTimestamp !== undefined;
      // Once its cleanup is done it lets go: a deletion in the foreground may be waiting for what it holds.
      const holdsOn = !gone && (!isTerminating || hasFinalizer(object, { finalizers }));
      const targets = holdsOn ? targetsOf(config, object) : new Set<string>();
      const holder = { title: `${object.kind} ${key}`, isTerminating, targets };
      for (const id of holds.set(idOf(config.kind, key), holder)) {
        const [resource, target] = partsOf(id);
        targetKinds.get(resource)?.noteHolders(target);
      }
    });
  }

  function forKind(port: KindPort): KindPlugin | undefined {
    const { kind, queued } = port.config;
    const referrers = referringCaches.get(resourceName(kind));
    const target = referrers && new Target(port, holds, [...referrers]);
    if (target) targetKinds.set(resourceName(kind), target);
    if (!watchesOf(queued).some(protects)) return target;
    // What a handler makes must not be left behind by a deletion that comes before the finalizer.
    const holdsBack = (key: string): boolean => {
      const used = [...holds.targetsOf(idOf(kind, key))].map(partsOf);
      const unserved = used.filter(([resource, its]) => targetKinds.get(resource)?.isUnserved(its));
      if (unserved.length > 0) tellUnprotected(port, key, unserved.map((parts) => parts.join(' ')).join(', '));
      return used.some(([resource, its]) =>
        targetKinds.get(resource)?.awaitFinalizer(its, idOf(kind, key), () => port.revisit(key)),
      );
    };
    return Object.assign(target ?? {}, { holdsBack });
  }

  function tellUnprotected(port: KindPort, key: string, targets: string): void {
    const snapshot = port.cache.snapshot(key);
    const entry = snapshot && port.entryOf(key, snapshot.uid);
    if (!entry || toldUnprotected.get(entry) === targets) return;
    toldUnprotected.set(entry, targets);
    const message = `Nothing keeps ${targets} from being deleted, since the operator does not serve that namespace`;
    host.reports.tell({ level: 'warn', reason: 'NotProtected', message }, snapshot.object());
  }

  function targetsOf({ kind, queued }: WatchedKind, object: KubeObject): ReadonlySet<string> {
    const targets = new Set<string>();
    for (const handler of queued) {
      for (const rule of watchesOf([handler]).filter(protects)) {
        try {
          const refs = host.within(() => (concerns([handler], object) ? referredBy(rule, object) : []));
          // No object has such a name, and as a key it would reach into any namespace.
          const keys = refs.filter(({ name }) => name && !String(name).includes('/')).flatMap(keysOf);
          for (const key of keys) targets.add(idOf(rule.kind, key));
        } catch (error) {
          for (const id of holds.targetsOf(idOf(kind, keyOf(object.metadata)))) targets.add(id);
          const cause = withoutValuesOf(object, messageOf(error));
          logFor(host.log, object, handler.id).error(`references() failed, so it protects what it did: ${cause}`);
        }
      }
    }
    return targets;
  }

  return { forKind };
}
