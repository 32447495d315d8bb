// Whose child an object is, read from its marks. Nothing here makes a request.
import { type JsonObject, own } from '../diff/json.js';
import type { Owner } from '../handlers/context.js';
import { type KubeObject, keyOf, type MetaInput, type ObjectRef } from '../kube/object.js';
import { entriesFor, isCopy, restoreOf, uidAnnotation } from '../state/copies.js';
import {
  childRecord,
  isRetained,
  isTiedTo,
  markKeysOn,
  marksOn,
  namespaceAnnotation,
  ownerLabel,
  placeOfMark,
  remoteOwnerAnnotation,
  remoteOwnerOf,
  retainedAnnotation,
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
  const [resource = '', ...key] = String(of).split('/');
  const [name = '', namespace] = key.reverse();
  return { resource, name, namespace };
}

export const ownerUidOf = ({ metadata }: KubeObject, prefix: string): string | undefined =>
  own(metadata.labels, ownerLabel(prefix));

/** `blocks`: a foreground deletion of the owner waits for the child. `retains`: the child does not go with it at all. */
export interface Binding {
  readonly blocks: boolean;
  readonly retains: boolean;
}

/** The given labels, annotations and owner references, with those that name the owner. */
export function tied(given: Ties, child: ObjectRef, owner: Owner, prefix: string, { blocks, retains }: Binding): Ties {
  const { apiVersion, kind } = owner;
  const { name, uid, namespace } = owner.metadata;
  const labels = { ...given.labels, [ownerLabel(prefix)]: uid };
  const annotations = { ...given.annotations };
  if (child.namespace !== undefined && child.namespace !== namespace)
    annotations[namespaceAnnotation(prefix)] = child.namespace;
  const others = given.ownerReferences?.filter((other) => other.uid !== uid);
  if (retains || (namespace !== undefined && namespace !== child.namespace)) {
    const key = (retains ? retainedAnnotation : remoteOwnerAnnotation)(prefix);
    annotations[key] = JSON.stringify({ apiVersion, kind, metadata: { name, namespace, uid } });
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
  const [labelled, isCopied] = [ownerUidOf(child, prefix), isCopy(child, childRecord(prefix))];
  const controller = child.metadata.ownerReferences?.find((reference) => reference.controller)?.uid ?? uid;
  if (controller !== uid && !(isCopied && controller === labelled)) return 'foreign';
  if (isTiedTo(child, uid, prefix)) return isCopied ? 'former' : 'tied';
  if (labelled === uid) return isCopied ? 'former' : 'untied';
  const isFree = isCopied || isOrphaned || !isTiedTo(child, labelled, prefix);
  return isFree && marksOn(child, prefix).some(({ of }) => isMarkedFor(child, of, maker, prefix))
    ? 'former'
    : 'foreign';
}

/** Whether it is retained, or not, as is asked. */
export const isBoundAs = (
  child: KubeObject,
  { metadata: { uid } }: Owner,
  prefix: string,
  retains: boolean,
): boolean =>
  retains
    ? retainerOf(child, prefix)?.metadata?.uid === uid && !isTiedTo(child, uid, prefix)
    : !isRetained(child, prefix);

/**
 * The object that is to take a child back without being asked, after which `prune` may delete it. So a copy must be the
 * restored original: one that a backup tool has given its managedFields, in the place where the operator made it.
 */
export function awaitedOwnerOf(child: KubeObject, prefix: string): Omit<Maker, 'uid'> | undefined {
  const [labelled, type] = [ownerUidOf(child, prefix), childRecord(prefix)];
  const mark = marksOn(child, prefix).find(({ uid }) => uid === labelled);
  if (!mark) return undefined;
  const maker = makerIn(mark.of);
  if (!isCopy(child, type)) return isTiedTo(child, labelled, prefix) ? undefined : maker;
  if (entriesFor(child, type).length === 0) return undefined;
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
  isAdopted = false,
): JsonObject {
  const { uid, resourceVersion, ownerReferences } = child.metadata;
  const annotations = { [uidAnnotation(prefix)]: uid };
  for (const mark of marksOn(child, prefix).filter(({ of }) => isMarkedFor(child, of, maker, prefix)))
    annotations[placeOfMark(child, prefix, maker.resource, mark.by).key] = JSON.stringify({
      ...mark,
      of: nameOf(maker),
      uid: maker.uid,
    });
  const others = ownerReferences?.filter((other) => other.uid !== ownerUidOf(child, prefix));
  const ties = tied({ annotations, ownerReferences: others }, child.metadata, owner, prefix, binding);
  const former = [remoteOwnerAnnotation, retainedAnnotation, namespaceAnnotation].map((keyFor) => keyFor(prefix));
  // By its marks, a namesake of an adopted object's former owner would take it back.
  const dropped = Object.fromEntries(
    [...former, ...(isAdopted ? markKeysOn(child, prefix) : [])].map((key) => [key, null]),
  );
  return { metadata: { ...ties, resourceVersion, annotations: { ...dropped, ...ties.annotations } } };
}
