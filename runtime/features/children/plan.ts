// Every decision of one call of `apply` or `ensure`: given the child as it is, the next step. No I/O and no clock.
import { UserError } from '../../common/errors.js';
import { ownerLabel } from '../../common/names.js';
import { type JsonObject, overlay } from '../../diff/json.js';
import type { Owner } from '../../handlers/context.js';
import { TemporaryError } from '../../handlers/failure.js';
import { ApiError } from '../../kube/api-error.js';
import {
  isApplyBy,
  type ManagedFieldsEntry,
  managedFieldsPatch,
  withEntriesHandedTo,
} from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import { NO_VERSION } from '../../kube/preconditions.js';
import { isCopy, uidAnnotation } from '../../state/copies.js';
import { annotatedOwnersOf, entriesToAdopt } from './adoption.js';
import { asksIn, saysTheSame, withAsks } from './asks.js';
import { type Child, type Input, titleOf } from './child.js';
import { type Binding, claimOn, isBoundAs, isRemote, type Maker, nameOf, takeBackPatch } from './claims.js';
import { holdsAll } from './drift.js';
import { objections } from './immutable.js';
import { annotating, childRecord, isCreationBy, isRetained, ownerUidOf, remoteOwnerOf, retainerOf } from './marks.js';
import type { Placed } from './sentinels.js';
import { type Deletion, type Evidence, type Question, verdictOn } from './verdict.js';
import { liveMarkOf, makerOf, markAfter, type Wanted, wantedOf } from './wanted.js';

/** What the process remembers, and what the call has found out so far. */
export interface ChildFacts {
  /** Whether an owner with this uid is known to have let its children stay. */
  isOrphaning(uid: string): boolean;
  /** The uid that the child's label had before someone wiped it. */
  readonly lastOwner?: string | undefined;
  /** The digest of the last apply, where admission has changed a Secret's values. */
  readonly appliedDigest?: string | undefined;
  /** Whether the server takes `blockOwnerDeletion`. */
  readonly blocks: boolean;
  /** The same run has ensured the child. */
  readonly isEnsured: boolean;
  /** By uid, as the server has them. */
  readonly owners?: Readonly<Record<string, 'live' | 'terminating' | 'gone'>>;
  readonly hasSentinel?: Placed | undefined;
  /** The call has made or applied the child as it is now. */
  readonly isWritten?: boolean;
  /** The server has refused the apply, and these fields may be immutable. */
  readonly refusal?: { readonly error: ApiError; readonly fields: readonly string[] } | undefined;
  /** How a dry run of a new child went. */
  readonly dryRun?: 'accepted' | ApiError | undefined;
  readonly evidence?: Evidence | undefined;
}

export type ChildStep =
  /** `note` says why it is left as it is. */
  | { readonly type: 'done'; readonly child: KubeObject; readonly note?: string }
  /** It is on its way out. */
  | { readonly type: 'wait'; readonly child: KubeObject }
  | { readonly type: 'refuse'; readonly error: Error }
  | { readonly type: 'readOwner'; readonly owner: Owner }
  | { readonly type: 'placeSentinel' }
  /** `orphanedBy` is the uid of a former owner that the child shows to have let its children stay. */
  | { readonly type: 'tie'; readonly patch: JsonObject; readonly news?: string; readonly orphanedBy?: string }
  /** A patch of the mark, or of who holds which field. */
  | { readonly type: 'mark' | 'handOverFields'; readonly patch: JsonObject }
  | { readonly type: 'create'; readonly binding: Binding }
  /** `entries` are the managedFields to give it first. */
  | { readonly type: 'apply'; readonly wanted: Wanted; readonly entries?: readonly ManagedFieldsEntry[] | undefined }
  | { readonly type: 'dryRun'; readonly manifest: Input }
  | { readonly type: 'ask'; readonly question: Question }
  | { readonly type: 'recreate'; readonly deletion: Deletion };

const refuse = (error: Error): ChildStep => ({ type: 'refuse', error });

export function nextChildStep(child: Child, live: KubeObject | undefined, known: ChildFacts): ChildStep {
  const binding = bindingOf(child, live, known);
  const needsSentinel = isRemote(child.ref, child.owner) && !binding.retains && !binding.hasSentinel;
  const sentinel = needsSentinel && known.hasSentinel === undefined ? ({ type: 'placeSentinel' } as const) : undefined;
  if (!live) {
    if (!child.input) return sentinel ?? { type: 'create', binding };
    return sentinel ?? { type: 'apply', wanted: wantedOf(child, child.input, undefined, binding, known.isEnsured) };
  }
  if (known.isWritten) return confirm(child, live) ?? { type: 'done', child: live };
  if (live.metadata.deletionTimestamp) return { type: 'wait', child: live };
  const claimant = { ...child, prefix: child.author.prefix, maker: makerOf(child.author) };
  const claim = inherit(child, live, known) ?? takeOver(claimant, live, known, binding);
  if (claim && claim.type !== 'tie') return claim;
  if (!child.input) return sentinel ?? claim ?? noteEnsure(child, live, binding) ?? { type: 'done', child: live };
  return (
    sentinel ??
    claim ??
    protect(child, live) ??
    recreate(child, child.input, live, known, binding) ??
    apply(child, child.input, live, known, binding)
  );
}

function bindingOf(
  { author: { prefix }, owner, retain }: Child,
  live: KubeObject | undefined,
  known: ChildFacts,
): Binding {
  const remote = live && remoteOwnerOf(live, prefix);
  return {
    blocks: known.blocks,
    retains: retain ?? (live !== undefined && isRetained(live)),
    // A child that is made after its owner's deletion goes however that was made, as one with an owner reference does.
    hasSentinel: Boolean(
      (known.hasSentinel === 'late' ? !live : known.hasSentinel) ||
        (remote?.hasSentinel && remote.metadata.uid === owner.metadata.uid),
    ),
  };
}

/** Slow admission dates a new object so long after its managedFields that it looks like a copy. */
function confirm({ author: { prefix } }: Child, live: KubeObject): ChildStep | undefined {
  const { uid, annotations } = live.metadata;
  if (!isCopy(live, childRecord(prefix)) || annotations?.[uidAnnotation(prefix)] === uid) return undefined;
  return { type: 'tie', patch: { metadata: { uid, annotations: { [uidAnnotation(prefix)]: uid } } } };
}

/** Before the tie, which may take the owner reference by which an earlier operator is known. */
function inherit({ author, owner, adopt, input }: Child, live: KubeObject, known: ChildFacts): ChildStep | undefined {
  if (!adopt || !input || known.isEnsured || liveMarkOf(author, live).mark?.adopt) return undefined;
  const entries = entriesToAdopt(live, owner, author.managers.fieldManager, author.prefix);
  return entries && { type: 'handOverFields', patch: managedFieldsPatch(live, entries) };
}

/** Undefined once it is this owner's child. */
export function takeOver(
  child: Pick<Child, 'owner' | 'adopt' | 'input'> & { readonly prefix: string; readonly maker: Maker },
  live: KubeObject,
  known: Pick<ChildFacts, 'isOrphaning' | 'lastOwner' | 'owners'>,
  binding: Binding,
): ChildStep | undefined {
  const { owner, adopt, prefix, maker } = child;
  const { uid } = owner.metadata;
  const labelled = ownerUidOf(live, prefix);
  const claim = claimOn(live, owner, maker, prefix, known.isOrphaning(labelled ?? ''));
  const controller = live.metadata.ownerReferences?.find((reference) => reference.controller);
  const isForeign = claim === 'foreign' && (controller !== undefined || known.lastOwner !== uid);
  if (isForeign) {
    const taken = (whose: string, or = ''): ChildStep =>
      refuse(new UserError(`${titleOf(live)} ${whose}, so it is left alone. Choose another name${or}`));
    if (controller) return taken(`belongs to ${controller.kind} ${controller.name} (uid ${controller.uid})`);
    const earlier = remoteOwnerOf(live, prefix);
    if (earlier && titleOf(earlier) === titleOf(owner))
      return refuse(new TemporaryError(`${titleOf(live)} is still the child of an earlier ${titleOf(owner)}`));
    const handOver = `, set adopt: true, or hand it over with the label ${ownerLabel(prefix)}=${uid}`;
    if (!adopt) return taken('exists and is not a child of this owner', handOver);
    for (const { owner: other, retains } of annotatedOwnersOf(live)) {
      const presence = retains ? known.owners?.[other.metadata.uid] : 'live';
      if (!presence) return { type: 'readOwner', owner: other };
      if (presence !== 'gone') return taken(`belongs to ${titleOf(other)}`);
    }
  }
  // The cache may still show a tie that the garbage collector has removed. A new one would get the child deleted.
  const mayBeLetGo = binding.retains
    ? claim !== 'tied' && claim !== 'untied'
    : claim !== 'tied' || known.isOrphaning(uid);
  if (mayBeLetGo && !known.owners?.[uid]) return { type: 'readOwner', owner };
  if (mayBeLetGo && known.owners?.[uid] !== 'live')
    return { type: 'done', child: live, note: `its ${owner.kind} is being deleted and has let go of it` };

  // An apply sets the label itself.
  const isLabelled = labelled === uid || (child.input !== undefined && !adopt);
  if (claim !== 'former' && !isForeign && isLabelled && isBoundAs(live, uid, prefix, binding.retains)) return undefined;
  const isAdopted = claim !== 'former' && (isForeign || Boolean(adopt && !labelled));
  const wasOrphaned = claim === 'former' && !isCopy(live, childRecord(prefix)) && !retainerOf(live, prefix);
  return {
    type: 'tie',
    patch: takeBackPatch(live, owner, maker, prefix, binding, isForeign),
    ...((isAdopted || claim === 'former') && { news: `${isAdopted ? 'Adopted' : 'Took back'} ${titleOf(live)}` }),
    ...(wasOrphaned && labelled !== uid && labelled !== undefined && { orphanedBy: labelled }),
  };
}

/** An ensured child may be older than this call, its options, or `blockOwnerDeletion`. No apply will write it again. */
function noteEnsure(child: Child, live: KubeObject, { blocks }: Binding): ChildStep | undefined {
  const { ownerReferences: references = [], resourceVersion } = live.metadata;
  const ours = references.find(({ uid, controller }) => controller && uid === child.owner.metadata.uid);
  if (blocks && ours && ours.blockOwnerDeletion === undefined) {
    const ownerReferences = references.map((it) => (it === ours ? { ...it, blockOwnerDeletion: true } : it));
    return { type: 'tie', patch: { metadata: { resourceVersion, ownerReferences } } };
  }
  const { key, mark } = liveMarkOf(child.author, live);
  const next = markAfter(child, mark);
  if (saysTheSame(mark, next)) return undefined;
  return { type: 'mark', patch: annotating(live, { [key]: JSON.stringify(next) }) };
}

/** A new `keep`, or a `disposable` that is taken back, must hold even if the server then refuses the apply. */
function protect(child: Child, live: KubeObject): ChildStep | undefined {
  const { key, mark } = liveMarkOf(child.author, live);
  if (!mark) return undefined;
  const of = nameOf(makerOf(child.author));
  const asks = asksIn(mark);
  const last = asks.find((ask) => ask.of === of && !ask.ensure);
  if (!last) return undefined;
  const keep = last.keep || child.keep || undefined;
  const disposable = child.disposable ? last.disposable : undefined;
  if (keep === last.keep && disposable === last.disposable) return undefined;
  const safer = withAsks(mark, asks.with(asks.indexOf(last), { ...last, keep, disposable }));
  return { type: 'tie', patch: annotating(live, { [key]: JSON.stringify(safer) }) };
}

function apply(child: Child, input: Input, live: KubeObject, known: ChildFacts, binding: Binding): ChildStep {
  const { fieldManager, formerFieldManager } = child.author.managers;
  const wanted = wantedOf(child, input, live, binding, known.isEnsured);
  const isFormer = (entry: ManagedFieldsEntry): boolean =>
    isApplyBy(entry, formerFieldManager) ||
    (wanted.replacesEnsure &&
      isCreationBy(entry, [fieldManager, formerFieldManager ?? fieldManager], child.author.prefix));
  const entries = withEntriesHandedTo(fieldManager, live, isFormer);
  const isSame = wanted.isAppliedTo(live) || (wanted.isMarked && known.appliedDigest === wanted.digest);
  if (!entries && isSame && holdsAll(fieldManager, live, wanted.manifest)) return { type: 'done', child: live };
  return { type: 'apply', wanted, entries };
}

/** A refused change of an input that the server would create is a change of something immutable. */
function recreate(
  child: Child,
  input: Input,
  live: KubeObject,
  known: ChildFacts,
  binding: Binding,
): ChildStep | undefined {
  if (!known.refusal) return undefined;
  const { error, fields } = known.refusal;
  const explained = (message: string, { code, reason, causes }: ApiError): ChildStep =>
    refuse(new ApiError(message, code, reason, undefined, causes));
  if (!known.dryRun) return { type: 'dryRun', manifest: wantedOf(child, input, undefined, binding, false).manifest };
  const stays = `${titleOf(live)} stays although its ${fields.join(', ')} cannot be changed, since`;
  if (known.dryRun !== 'accepted') {
    if (!child.recreate) return refuse(error);
    return explained(`${stays} the server would refuse a new one: ${known.dryRun.message}`, known.dryRun);
  }
  const says = `The API server says: ${objections(error.causes)}`;
  const occasion = { type: 'recreate', child, fields } as const;
  const verdict = verdictOn(live, child.author.prefix, occasion, known.evidence ?? {});
  if (!child.recreate) {
    const advice =
      verdict.type === 'keep'
        ? `Even recreate would not delete it, since ${verdict.because}`
        : "To have it deleted and made anew, apply it with recreate: true, or with recreate: 'orphan' to keep its Pods";
    return explained(`${fields.join(', ')} of ${titleOf(live)} cannot be changed. ${advice}. ${says}`, error);
  }
  if (verdict.type === 'delete') return { type: 'recreate', deletion: verdict };
  if (verdict.type === 'ask') return { type: 'ask', question: verdict };
  if (verdict.type === 'keep') return explained(`${stays} ${verdict.because}. ${says}`, error);
  const why = `the ${child.author.object.kind} has changed during this run`;
  return refuse(new TemporaryError(`${titleOf(live)} is not made anew yet, since ${why}`));
}

/** The decision holds for this version only. If the child has been orphaned since, an apply would tie it again. */
export const guarded = (manifest: Input, live: KubeObject | undefined): Input =>
  overlay(manifest, {
    metadata: { uid: live?.metadata.uid, resourceVersion: live?.metadata.resourceVersion ?? NO_VERSION },
  });
