// Asks the server what a verdict wants to know.
import { equal, type JsonObject, overlay } from '../../diff/json.js';
import { handlersOf } from '../../handlers/definition.js';
import { TemporaryError } from '../../handlers/failure.js';
import type { IndexHandler } from '../../handlers/handler.js';
import { PersistentVolumeClaim, StatefulSet } from '../../k8s/index.js';
import { confirmedGet } from '../../kube/absence.js';
import { resourceOf } from '../../kube/api.js';
import type { SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type OwnerReference } from '../../kube/object.js';
import { metadataAlone } from '../../kube/resource.js';
import { viewOfObject } from '../../state/form.js';
import { makerIn } from './claims.js';
import { mayHangFrom, mayOwnClaims } from './data.js';
import { asksOn, resourceIn } from './marks.js';
import type { OwnerIndex } from './owners.js';
import { type Evidence, isOrphaning, type Question } from './verdict.js';

/** What a run went by. */
export interface RunView {
  readonly object: KubeObject;
  /** What it has sent for its own object. */
  readonly ownPatches: readonly JsonObject[];
  /** By `performance.now()`. */
  readonly startedAt: number;
}

/** The evidence with the answer in it. There is no `run` for what the operator does on its own. */
export async function answered(
  owners: OwnerIndex,
  child: KubeObject,
  question: Question,
  evidence: Evidence,
  run?: RunView,
): Promise<Evidence> {
  switch (question.about) {
    case 'isCurrent':
      return { ...evidence, isCurrent: run !== undefined && (await isCurrent(owners, run)) };
    case 'isGone':
      return { ...evidence, isGone: { ...evidence.isGone, [question.of]: await isGone(owners, question.of) } };
    case 'dependents':
      return { ...evidence, dependents: await dependentsOf(owners, child) };
    case 'owner': {
      const ask = asksOn(child).find(({ uid }) => uid === question.owner.metadata.uid);
      const live = await owners.readOwner(question.owner, ask && resourceIn(ask));
      return { ...evidence, owner: live ? (isOrphaning(live) ? 'orphaning' : 'there') : 'gone' };
    }
    case 'sentinel':
      return { ...evidence, sentinel: await owners.sentinels.read(question.owner) };
  }
}

/** After a takeover the cache may be behind the children. */
async function isCurrent(owners: OwnerIndex, { object, ownPatches, startedAt }: RunView): Promise<boolean> {
  const { host } = owners;
  for (const { id, tables } of handlersOf<IndexHandler>(host.definition.handlers, 'index')) {
    const missed = tables.get(host.signal)?.missedSince(startedAt);
    if (missed)
      throw new TemporaryError(`No child is deleted while the function of the index ${id} fails for ${missed}`);
  }
  const cache = owners.cachesWith(object).find(({ kind }) => kind.apiVersion === object.apiVersion);
  if (!cache || owners.hasMissedNamespace(startedAt)) return false;
  const found = await cache.resource.get(object.metadata);
  if (found?.metadata.uid !== object.metadata.uid || found.metadata.deletionTimestamp) return false;
  const live = viewOfObject(cache.trim(found), undefined);
  const patched = ownPatches.reduce(overlay, { ...object }) as unknown as KubeObject;
  return [object, patched].some((seen) => equal(live, viewOfObject(seen, undefined)));
}

/** By name: a restored object has another uid, and may not have asked yet. */
async function isGone(owners: OwnerIndex, of: string): Promise<boolean> {
  const maker = makerIn(of);
  const cache = owners.cacheNamed(maker.resource);
  if (!cache?.serves(maker.namespace) || cache.snapshot(keyOf(maker))) return false;
  return (await confirmedGet(cache.resource, maker)) === undefined;
}

/** The operator's own children below it, and the claims that a controller has tied to any of those. */
async function dependentsOf(owners: OwnerIndex, child: KubeObject): Promise<KubeObject[]> {
  const family = new Map([[child.metadata.uid, child]]);
  for (const uid of family.keys()) for (const other of owners.ownedBy(uid)) family.set(other.metadata.uid, other);
  const members = [...family.values()];
  const claims: KubeObject[] = [];
  for (const namespace of new Set(members.filter(mayOwnClaims).map(({ metadata }) => metadata.namespace))) {
    const list = (kind: SomeKind): Promise<KubeObject[]> =>
      resourceOf<KubeObject>(owners.host.client, kind).list(namespace, {}, { accept: metadataAlone.list });
    const all = await list(PersistentVolumeClaim);
    const hasSets = all.some(({ metadata }) => metadata.ownerReferences?.some(({ kind }) => kind === 'StatefulSet'));
    const sets = new Map((hasSets ? await list(StatefulSet) : []).map((set) => [set.metadata.uid, set]));
    const find = ({ name, uid }: OwnerReference, { metadata }: KubeObject): KubeObject | undefined =>
      sets.get(uid) ?? owners.cachedAs({ name, uid, namespace: metadata.namespace });
    claims.push(...all.filter((claim) => mayHangFrom(claim, members, find)));
  }
  return [...members.slice(1), ...claims];
}
