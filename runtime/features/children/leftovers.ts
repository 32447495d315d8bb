// Removes what a reconcile handler has left behind, after it was renamed or removed.
import { fieldManagersOf } from '../../common/names.js';
import { clone, isApplied } from '../../diff/json.js';
import { handlersOf, type WatchedKind } from '../../handlers/definition.js';
import { matches } from '../../handlers/filter.js';
import type { ReconcileHandler } from '../../handlers/handler.js';
import { type Api, createApi } from '../../kube/api.js';
import { hasCode } from '../../kube/api-error.js';
import { resourceName } from '../../kube/kind.js';
import { managedFieldsPatch } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import { logFor } from '../../telemetry/log.js';
import { type AnyKind, idOf } from './child.js';
import { prune } from './deletions.js';
import { type FormerHandler, handOver, successorsOf } from './former-handler.js';
import { annotating, asksOn } from './marks.js';
import type { OwnerIndex } from './owners.js';
import type { Writes } from './ownership.js';

/** Call when every reconcile handler has said all that it wants of the object. */
export async function removeLeftovers(
  owners: OwnerIndex,
  config: WatchedKind,
  object: KubeObject,
  writes: Writes,
): Promise<void> {
  const { host } = owners;
  const { prefix } = host.settings;
  const { uid } = object.metadata;
  const resource = resourceName(config.kind);
  const log = logFor(host.log, object);
  const reconcilers = handlersOf<ReconcileHandler>(config.queued, 'reconcile');
  const running = reconcilers.filter(({ filter }) =>
    host.within(() => matches(filter, { object: clone(object), cause: 'reconcile' })),
  );
  const formerIds = owners.formerHandlers(config, uid);

  const removeFrom = async (api: Api, former: FormerHandler, kind: AnyKind, live: KubeObject): Promise<void> => {
    const { name, namespace, uid } = live.metadata;
    const ref = { name, namespace, uid };
    const { entries, annotations } = handOver(former, live, formerIds) ?? {};
    let latest = live;
    if (entries) {
      await api.patch(kind, ref, managedFieldsPatch(live, entries));
      latest = await api.apply(kind, { metadata: ref });
      log.info(`Removed from ${idOf(kind, ref)} the fields that only ${former.id} had set: no handler has that id now`);
    }
    if (!annotations || isApplied(annotations, latest.metadata.annotations)) return;
    await owners.patch(kind, latest, annotating(latest, annotations), writes);
  };

  for (const id of formerIds) {
    const former = { prefix, resource, id, uid };
    const made = owners.madeBy(id, uid);
    const children = made.flatMap(({ kind, ref }) => owners.cacheOf(kind)?.read(ref) ?? []);
    const successors = successorsOf(former, children, running, running.length === reconcilers.length);
    if (!successors) continue;
    const { fieldManager } = fieldManagersOf(prefix, resource, id);
    const api = createApi(host.client, { fieldManager, writes, observer: host.observer });
    // The deletions come first, since the fields that go next are the evidence for them.
    const owns = successors.flatMap(({ prune, owns }) => (prune ? owns : []));
    const isInherited = (child: KubeObject | undefined): boolean =>
      child !== undefined &&
      asksOn(child).some((ask) => ask.uid === uid && !ask.dropped && !formerIds.includes(ask.mark.by));
    const inherited = made.filter(({ kind, ref }) => isInherited(owners.read(kind, ref)));
    const spared = new Set(inherited.map(({ kind, ref }) => idOf(kind, ref)));
    const deleter = { owners, writes, about: object, run: { object, ownPatches: [], startedAt: performance.now() } };
    if (!(await prune(deleter, { id, owns, spared, formerIds: () => [] }))) return;

    for (const { kind, ref } of owners.madeBy(id, uid)) {
      const live = owners.read(kind, ref);
      const attempt = `${ref.uid} ${live?.metadata.generation} ${id}`;
      if (!live || live.metadata.deletionTimestamp || owners.refusedRemovals.has(attempt)) continue;
      await removeFrom(api, former, kind as AnyKind, live).catch((error) => {
        // The child may be invalid without those fields. That must not hold up the object.
        if (!hasCode(error, 400, 403, 422)) throw error;
        owners.refusedRemovals.set(attempt, true);
        const message = `${idOf(kind, ref)} keeps what ${id} had set, although no handler has that id now: the API server refuses the removal (${[error.code, ...error.causes.map(({ field }) => field)].join(' ')})`;
        host.reports.tell({ level: 'warn', reason: 'LeftoversStay', message }, object);
      });
    }
  }
}
