// The one decision that every deletion of a child passes. It deletes only on evidence, and asks for what it lacks.
import type { JsonObject } from '../../diff/json.js';
import type { KubeObject } from '../../kube/object.js';
import { type Ask, MOST_ASKS } from './asks.js';
import { type Child, titleOf } from './child.js';
import { nameOf } from './claims.js';
import { holdsData, isDisposable, tiesClaims } from './data.js';
import {
  annotating,
  asksOn,
  damagedMarkOn,
  dropping,
  hasCopiedLabel,
  isRetained,
  isWrittenOn,
  type PlacedAsk,
  type RemoteOwner,
  remoteOwnerAnnotation,
  remoteOwnerOf,
} from './marks.js';
import { makerOf } from './wanted.js';

/** Why a child's deletion comes up. */
export type Occasion =
  /** The handler `by` no longer asks for it for the object `uid`. It was once called by its `formerIds`. */
  | { readonly type: 'prune'; readonly by: string; readonly uid: string; readonly formerIds: readonly string[] }
  /** A handler has called `children.delete`, which speaks for all handlers of the object `uid`. */
  | { readonly type: 'delete'; readonly by: string; readonly uid: string; readonly isReconcile: boolean }
  | { readonly type: 'recreate'; readonly child: Child; readonly fields: readonly string[] }
  /** Its owner is in another namespace, and may be gone. */
  | { readonly type: 'collect' }
  /** `opgen uninstall --purge` deletes the objects with these uids. */
  | { readonly type: 'purge'; readonly owners: ReadonlySet<string | undefined> };

/** How an owner's deletion treats its dependents. */
export type Cascade = 'delete' | 'orphan';

/** What the server has said. A cache that lacks an object proves nothing, so none of it may come from there. */
export interface Evidence {
  /** Whether the handler's object is as its run saw it, and that run saw all that it should. */
  readonly isCurrent?: boolean;
  /** By the `of` of the other asks, whether no object has that name. */
  readonly isGone?: Readonly<Record<string, boolean>>;
  /** What would go with the child. */
  readonly dependents?: readonly KubeObject[];
  readonly owner?: 'there' | 'orphaning' | 'gone';
  /** As the owner's watch has shown it. */
  readonly seenCascade?: Cascade | undefined;
  /** The garbage collector unties the owner's sentinel if it orphans, and otherwise deletes it. */
  readonly sentinel?: 'tied' | 'untied' | 'gone';
}

export type Question =
  | { readonly about: 'isCurrent' | 'dependents' }
  | { readonly about: 'isGone'; readonly of: string }
  | { readonly about: 'owner' | 'sentinel'; readonly owner: RemoteOwner };

/** It holds for this version of the child alone. `because` names the evidence. */
export interface Deletion {
  readonly type: 'delete';
  readonly because: string;
  readonly preconditions: { readonly uid: string; readonly resourceVersion: string };
}

export type Verdict =
  | Deletion
  | ({ readonly type: 'ask' } & Question)
  /** Nothing is to be done or said. */
  | { readonly type: 'leave' }
  /** The run went by what may be out of date. */
  | { readonly type: 'putOff' }
  /** It stays for another who asks for it, and these `asks` are dropped. */
  | { readonly type: 'withdraw'; readonly because: string; readonly asks: readonly PlacedAsk[] }
  /** It stays although nobody may want it, which must be told. */
  | { readonly type: 'keep'; readonly because: string; readonly asks: readonly PlacedAsk[] }
  /** It stays as it is, and the call that would delete it fails. */
  | { readonly type: 'refuse'; readonly because: string }
  /** Its owner is gone and it stays, as was asked for or since that is not known. */
  | { readonly type: 'release'; readonly because: string; readonly isAskedFor: boolean };

const leave = { type: 'leave' } as const;

const deletion = ({ metadata: { uid, resourceVersion } }: KubeObject, because: string): Deletion => ({
  type: 'delete',
  because,
  preconditions: { uid, resourceVersion },
});

export function verdictOn(child: KubeObject, prefix: string, occasion: Occasion, evidence: Evidence): Verdict {
  if (child.metadata.deletionTimestamp || hasCopiedLabel(child, prefix)) return leave;
  if (occasion.type === 'prune') return onPrune(child, prefix, occasion, evidence);
  if (occasion.type === 'delete') return onDelete(child, prefix, occasion, evidence);
  if (occasion.type === 'recreate') return onRecreate(child, occasion, evidence);
  const owner = remoteOwnerOf(child, prefix);
  if (!owner || isRetained(child)) return leave;
  if (occasion.type === 'collect') return onCollect(child, owner, evidence);
  return occasion.owners.has(owner.metadata.uid) ? deletion(child, `its owner ${titleOf(owner)} is purged`) : leave;
}

/** The merge patch by which a child that stays remembers the verdict, so that it is told once. */
export function patchFor(child: KubeObject, prefix: string, verdict: Verdict): JsonObject | undefined {
  if (verdict.type === 'withdraw') return annotating(child, dropping(verdict.asks));
  if (verdict.type === 'keep') return annotating(child, dropping(verdict.asks, verdict.because));
  if (verdict.type !== 'release') return undefined;
  const asks = verdict.isAskedFor ? [] : asksOn(child).filter((ask) => ask.prefix === prefix);
  // As the garbage collector does by removing an owner reference.
  return annotating(child, { ...dropping(asks, verdict.because), [remoteOwnerAnnotation(prefix)]: null });
}

export const isOrphaning = ({ metadata }: KubeObject): boolean =>
  metadata.deletionTimestamp !== undefined && (metadata.finalizers ?? []).includes('orphan');

const askerOf = ({ prefix, mark, of }: PlacedAsk, ownPrefix: string): string =>
  `the handler ${mark.by}${prefix === ownPrefix ? '' : ` of ${prefix}`}, for ${of},`;

function onPrune(
  child: KubeObject,
  prefix: string,
  { by, uid, formerIds }: Extract<Occasion, { type: 'prune' }>,
  evidence: Evidence,
): Verdict {
  const all = asksOn(child);
  const isFor = (ask: PlacedAsk, ids: readonly string[]): boolean =>
    ask.prefix === prefix && ask.uid === uid && ids.includes(ask.mark.by);
  if (!all.some((ask) => isFor(ask, [by]) && isWrittenOn(child, ask.mark))) return leave;
  const asks = all.filter((ask) => isFor(ask, [by, ...formerIds]));
  if (isRetained(child) || asks.some(({ keep, kept }) => keep || kept)) return leave;
  return onGivingUp(child, { prefix, uid, all, asks }, `the handler ${by} no longer asks for it`, evidence);
}

function onDelete(
  child: KubeObject,
  prefix: string,
  { by, uid, isReconcile }: Extract<Occasion, { type: 'delete' }>,
  evidence: Evidence,
): Verdict {
  const refuse = (because: string): Verdict => ({ type: 'refuse', because });
  const damaged = damagedMarkOn(child);
  if (damaged) return refuse(`its annotation ${damaged} cannot be read`);
  const all = asksOn(child);
  const asks = all.filter((ask) => ask.prefix === prefix && ask.uid === uid);
  if (!asks.some(({ mark }) => isWrittenOn(child, mark))) return leave;
  if (isRetained(child)) return refuse('it is retained, until a call that makes it says retain: false');
  // Other handlers run only for a version that the server has confirmed, or for none in particular.
  const known = isReconcile ? evidence : { ...evidence, isCurrent: true };
  const verdict = onGivingUp(child, { prefix, uid, all, asks }, `the handler ${by} deletes it`, known);
  return verdict.type === 'keep' ? refuse(verdict.because) : verdict;
}

/** The object `uid` gives up these `asks`, of `all` that the child has. */
function onGivingUp(
  child: KubeObject,
  { prefix, uid, all, asks }: { prefix: string; uid: string; all: readonly PlacedAsk[]; asks: readonly PlacedAsk[] },
  because: string,
  evidence: Evidence,
): Verdict {
  const others = all.filter((ask) => !asks.includes(ask) && !ask.dropped);
  // Another operator's objects may be of a kind that this one cannot read.
  const isSure = (ask: PlacedAsk): boolean => Boolean(ask.keep) || ask.prefix !== prefix || ask.uid === uid;
  const wanter = others.find(isSure) ?? others.find(({ of }) => evidence.isGone?.[of] !== true);
  if (wanter && !isSure(wanter) && evidence.isGone?.[wanter.of] === undefined)
    return { type: 'ask', about: 'isGone', of: wanter.of };
  if (wanter && asks.every(({ dropped }) => dropped)) return leave;

  if (evidence.isCurrent === undefined) return { type: 'ask', about: 'isCurrent' };
  if (!evidence.isCurrent) return { type: 'putOff' };
  if (wanter) return { type: 'withdraw', because: `${askerOf(wanter, prefix)} asks for it too`, asks };
  const unwanted = [...asks, ...others];
  if (all.some(({ mark }) => mark.more))
    return { type: 'keep', because: `more than ${MOST_ASKS} objects have asked for it`, asks: unwanted };
  const loss = lossOf(child, all, true, evidence);
  if (typeof loss === 'string') return { type: 'keep', because: loss, asks: unwanted };
  return loss ?? deletion(child, because);
}

function onRecreate(
  live: KubeObject,
  { child, fields }: Extract<Occasion, { type: 'recreate' }>,
  evidence: Evidence,
): Verdict {
  const { prefix, handler } = child.author;
  const of = nameOf(makerOf(child.author));
  const isThisCall = (ask: PlacedAsk): boolean =>
    ask.prefix === prefix && ask.mark.by === handler.id && ask.of === of && !ask.ensure;
  const others = asksOn(live).filter((ask) => !isThisCall(ask));
  const keep = (because: string): Verdict => ({ type: 'keep', because, asks: [] });
  const consents = [...others, { disposable: child.disposable || undefined }];
  const loss = lossOf(live, consents, child.recreate !== 'orphan', evidence);
  if (loss) return typeof loss === 'string' ? keep(loss) : loss;
  if (others.some(({ mark }) => mark.more)) return keep(`more than ${MOST_ASKS} objects have asked for it`);
  // The new child has only this call's mark.
  const stranger = others.find((ask) => ask.prefix !== prefix && !ask.dropped && !ask.disposable);
  if (stranger) return keep(`${askerOf(stranger, prefix)} asks for it too, without disposable: true`);
  if (!child.retain && isRetained(live)) return keep('it is retained, and this call does not say retain: true');
  const keeper = !child.keep && !child.retain && others.find((ask) => ask.keep);
  if (keeper) return keep(`${askerOf(keeper, prefix)} has marked it keep, and this call does not`);
  // Other handlers run only for a version that the server has confirmed, or for none in particular.
  if (handler.type === 'reconcile' && evidence.isCurrent === undefined) return { type: 'ask', about: 'isCurrent' };
  if (evidence.isCurrent === false) return { type: 'putOff' };
  return deletion(live, `its ${fields.join(', ')} cannot be changed, and it is made anew`);
}

/** What would be lost, in words, unless the calls allow it. `cascades` is false if what the child owns would stay. */
function lossOf(
  child: KubeObject,
  asks: readonly Pick<Ask, 'ensure' | 'disposable'>[],
  cascades: boolean,
  { dependents }: Evidence,
): string | Verdict | undefined {
  const damaged = damagedMarkOn(child);
  if (damaged) return `its annotation ${damaged} cannot be read`;
  const isAllowed = isDisposable(child, asks);
  const unless = 'and a call that made it does not say disposable: true';
  if (!isAllowed && holdsData(child)) return `it holds data, ${unless}`;
  if (!cascades) return undefined;
  if (!isAllowed && tiesClaims(child)) return `its claims would go with it, ${unless}`;
  if (!dependents) return { type: 'ask', about: 'dependents' };
  // The child's word covers what its controller has made, and not what another call has.
  const isSpared = (other: KubeObject): boolean =>
    asksOn(other).length > 0 ? !isDisposable(other, asksOn(other)) : !isAllowed;
  const lost = dependents.find((other) => (holdsData(other) || tiesClaims(other)) && isSpared(other));
  return lost && `${titleOf(lost)} would go with it, ${unless}`;
}

function onCollect(child: KubeObject, owner: RemoteOwner, evidence: Evidence): Verdict {
  const its = `its owner ${titleOf(owner)}`;
  const orphaned = {
    type: 'release',
    because: `${its} was deleted with its children orphaned`,
    isAskedFor: true,
  } as const;
  if (evidence.seenCascade === 'orphan' || evidence.owner === 'orphaning') return orphaned;
  if (!evidence.owner) return { type: 'ask', about: 'owner', owner };
  if (evidence.owner === 'there') return leave;
  if (owner.hasSentinel && !evidence.sentinel) return { type: 'ask', about: 'sentinel', owner };
  if (evidence.sentinel === 'untied') return orphaned;
  if (evidence.sentinel || evidence.seenCascade) return deletion(child, `${its} is gone`);
  const because = `${its} went unseen, and nothing shows whether its children were to go with it`;
  return { type: 'release', because, isAskedFor: false };
}
