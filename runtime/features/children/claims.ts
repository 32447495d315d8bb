// Whose child an object is, read from its marks. Nothing here makes a request.

import { ownerLabel } from '../../common/names.js';
import { type JsonObject, own } from '../../diff/json.js';
import type { Owner } from '../../handlers/context.js';
import { type KubeObject, keyOf, type MetaInput, type ObjectRef } from '../../kube/object.js';
import { entriesFor, isCopy, restoreOf, uidAnnotation } from '../../state/copies.js';
import { type Ask, asksIn, withAsks } from './asks.js';
import { keepsEnsuredKeys } from './data.js';
import {
  asksOn,
  childRecord,
  hasCopiedLabel,
  isChildAnnotation,
  isRetained,
  isTiedTo,
  isWrittenOnNamesake,
  markIn,
  markKeysOn,
  marksOn,
  namespaceAnnotation,
  ownerUidOf,
  placeOf,
  remoteOwnerAnnotation,
  remoteOwnerOf,
  retainedAnnotation,
  retainedKeysOn,
  retainerOf,
} from './marks.js';

export type Ties = Pick<MetaInput, 'labels' | 'annotations' | 'ownerReferences'>;

/** The object that a handler runs for. `resource` is as in `widgets.example.com`. */
export interface Maker extends ObjectRef {
  readonly resource: string;
  readonly uid: string;
}

export const nameOf = (maker: Omit<Maker, 'uid'>): string => `${maker.resource}/${keyOf(maker)}`;

export function makerIn(of: string): Omit<Maker, 'uid'> {
  const [resource = '', ...key] = of.split('/');
  const [name = '', namespace] = key.reverse();
  return { resource, name, namespace };
}

export interface Binding {
  /** A foreground deletion of the owner waits for the child. */
  readonly blocks: boolean;
  /** The child does not go with the owner at all. */
  readonly retains: boolean;
  readonly hasSentinel: boolean;
}

/** Whether an owner reference would get the child deleted at once. */
export const isRemote = (child: ObjectRef, { metadata: { namespace } }: Owner): boolean =>
  namespace !== undefined && namespace !== child.namespace;

export const ownerText = (
  { apiVersion, kind, metadata: { name, namespace, uid } }: Owner,
  hasSentinel = false,
): string =>
  JSON.stringify({ apiVersion, kind, metadata: { name, namespace, uid }, hasSentinel: hasSentinel || undefined });

/** The given labels, annotations and owner references, with those that name the owner. */
export function tied(given: Ties, child: ObjectRef, owner: Owner, prefix: string, binding: Binding): Ties {
  const { blocks, retains, hasSentinel } = binding;
  const { apiVersion, kind } = owner;
  const { name, uid, namespace } = owner.metadata;
  const labels = { ...given.labels, [ownerLabel(prefix)]: uid };
  const annotations = { ...given.annotations };
  if (child.namespace !== undefined && child.namespace !== namespace)
    annotations[namespaceAnnotation(prefix)] = child.namespace;
  const others = given.ownerReferences?.filter((other) => other.uid !== uid);
  if (retains || isRemote(child, owner)) {
    const key = (retains ? retainedAnnotation : remoteOwnerAnnotation)(prefix);
    annotations[key] = ownerText(owner, hasSentinel && !retains);
    return { labels, annotations, ownerReferences: others };
  }
  const reference = { apiVersion, kind, name, uid, controller: true, ...(blocks && { blockOwnerDeletion: true }) };
  return { labels, annotations, ownerReferences: [reference, ...(others ?? [])] };
}

/** Whether its marks name this object by kind and name. A restore may have moved both to another namespace. */
function isMarkedFor(child: KubeObject, of: string, maker: Maker, prefix: string): boolean {
  const { namespace } = child.metadata;
  const wasRestored = restoreOf(child) !== undefined || entriesFor(child, childRecord(prefix)).length > 0;
  const mayHaveMoved = wasRestored && namespace === maker.namespace && isCopy(child, childRecord(prefix));
  return of === nameOf(maker) || (mayHaveMoved && nameOf({ ...makerIn(of), namespace }) === nameOf(maker));
}

/**
 * What an object is to a handler that asks for it by name.
 * `untied`: this very owner's, but nothing ties it any more. `former`: a copy, or orphaned by a namesake of the owner.
 */
export type Claim = 'tied' | 'untied' | 'former' | 'foreign';

export function claimOn(child: KubeObject, owner: Owner, maker: Maker, prefix: string, isOrphaned: boolean): Claim {
  const { uid } = owner.metadata;
  const [labelled, isCopied] = [ownerUidOf(child, prefix), hasCopiedLabel(child, prefix)];
  const controller = child.metadata.ownerReferences?.find((reference) => reference.controller)?.uid ?? uid;
  if (controller !== uid && !(isCopied && controller === labelled)) return 'foreign';
  // A label may have been handed on to it, which does not hand it over. By name, since a restore changes uids.
  const isAnothers = (other: string): boolean => {
    const named = other === prefix ? undefined : (remoteOwnerOf(child, other) ?? retainerOf(child, other));
    return named !== undefined && (named.kind !== owner.kind || named.metadata.name !== owner.metadata.name);
  };
  if (asksOn(child).some((ask) => isAnothers(ask.prefix))) return 'foreign';
  if (isTiedTo(child, uid, prefix)) return isCopied ? 'former' : 'tied';
  if (labelled === uid) return isCopied ? 'former' : 'untied';
  const isFree = isCopied || isOrphaned || !isTiedTo(child, labelled, prefix);
  const asks = marksOn(child, prefix).flatMap(asksIn);
  return isFree && asks.some(({ of }) => isMarkedFor(child, of, maker, prefix)) ? 'former' : 'foreign';
}

/** Whether it is retained, or not, as is asked. */
export const isBoundAs = (child: KubeObject, uid: string, prefix: string, retains: boolean): boolean =>
  retains ? retainerOf(child, prefix)?.metadata.uid === uid && !isTiedTo(child, uid, prefix) : !isRetained(child);

/**
 * The object that is to take a child back without being asked, after which `prune` may delete it. So a copy must be the
 * restored original: one that a backup tool has given its managedFields, in the place where the operator made it.
 */
export function awaitedOwnerOf(child: KubeObject, prefix: string): Omit<Maker, 'uid'> | undefined {
  const [labelled, type] = [ownerUidOf(child, prefix), childRecord(prefix)];
  const marks = marksOn(child, prefix).filter((mark) => isWrittenOnNamesake(child, mark));
  const ask = marks.flatMap(asksIn).find(({ uid }) => uid === labelled);
  if (!ask) return undefined;
  const maker = makerIn(ask.of);
  if (!hasCopiedLabel(child, prefix)) return isTiedTo(child, labelled, prefix) ? undefined : maker;
  if (!isCopy(child, type) || entriesFor(child, type).length === 0) return undefined;
  const { namespace, annotations } = child.metadata;
  const madeIn = own(annotations, namespaceAnnotation(prefix));
  if (namespace === undefined || madeIn === namespace) return maker;
  const wasBesideOwner = madeIn === undefined && maker.namespace !== undefined && !remoteOwnerOf(child, prefix);
  return wasBesideOwner ? { ...maker, namespace } : undefined;
}

/** The merge patch that makes a child this owner's. It changes nothing but the operator's marks. */
export function takeBackPatch(
  child: KubeObject,
  owner: Owner,
  maker: Maker,
  prefix: string,
  binding: Binding,
  isAdopted: boolean,
): JsonObject {
  const { uid, resourceVersion, ownerReferences } = child.metadata;
  const annotations = { [uidAnnotation(prefix)]: uid };
  const isMakers = ({ of }: Ask): boolean => isMarkedFor(child, of, maker, prefix);
  const [at, makers] = [placeOf(child.kind, child.metadata), { of: nameOf(maker), uid: maker.uid }];
  for (const key of markKeysOn(child, prefix)) {
    const mark = markIn(child, key);
    if (!mark || !(asksIn(mark).some(isMakers) || isWrittenOnNamesake(child, mark))) continue;
    const asks = asksIn(mark).map((ask) => (isMakers(ask) ? { ...ask, ...makers } : ask));
    // By its marks, a namesake of an adopted object's former owner would take it back. Only a password stays one.
    if (!isAdopted) annotations[key] = JSON.stringify(withAsks({ ...mark, at }, asks));
    else if (keepsEnsuredKeys(child) && asks.some(({ ensure }) => ensure))
      annotations[key] = JSON.stringify({ by: mark.by, type: mark.type, at, ...makers, dropped: true });
  }
  const others = ownerReferences?.filter((other) => other.uid !== ownerUidOf(child, prefix));
  const ties = tied({ annotations, ownerReferences: others }, child.metadata, owner, prefix, binding);
  const former = [remoteOwnerAnnotation, retainedAnnotation, namespaceAnnotation].map((keyFor) => keyFor(prefix));
  // Operators that share a child retain it together.
  const retainers = binding.retains ? [] : retainedKeysOn(child);
  const marks = isAdopted
    ? Object.keys(child.metadata.annotations ?? {}).filter(isChildAnnotation)
    : markKeysOn(child, prefix);
  const dropped = Object.fromEntries([...former, ...retainers, ...marks].map((key) => [key, null]));
  return { metadata: { ...ties, resourceVersion, annotations: { ...dropped, ...ties.annotations } } };
}
