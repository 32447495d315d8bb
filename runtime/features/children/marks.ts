// The labels and annotations by which a child is known. Nothing here makes a request.
import { BoundedMap } from '../../common/bounded-map.js';
import { digest, fieldManagerOf, fieldManagersOf, ownerLabel } from '../../common/names.js';
import { isObject, type JsonObject, own } from '../../diff/json.js';
import { valueAt } from '../../diff/path.js';
import type { Owner } from '../../handlers/context.js';
import { objectIn } from '../../kube/api-error.js';
import { isApplyBy, type ManagedFieldsEntry, managedFieldsOf } from '../../kube/managed-fields.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import { isCopy, type RecordType } from '../../state/copies.js';
import { type Ask, asksIn, type ChildMark, isMark, withAsks } from './asks.js';

/** Holds the owner where an owner reference cannot: across namespaces, that would get the child deleted. */
export const remoteOwnerAnnotation = (prefix: string): string => `${prefix}/opgen-owner`;

/** Holds the owner of a child that is to outlive it, and that nothing else ties to it. */
export const retainedAnnotation = (prefix: string): string => `${prefix}/opgen-retained`;

/** Each listener and each step of a call reads the same few texts. */
function remembering<T>(read: (text: string) => T): (text: string) => T {
  const known = new BoundedMap<string, T>(256);
  return (text) => known.get(text) ?? (known.set(text, read(text)).get(text) as T);
}

/** The listeners of a cache ask the same of one version, one after the other. */
function ofLastVersion<T>(read: (child: KubeObject, prefix: string) => T): (child: KubeObject, prefix: string) => T {
  let last: { child: KubeObject; prefix: string; answer: T } | undefined;
  return (child, prefix) => {
    if (last?.child !== child || last.prefix !== prefix) last = { child, prefix, answer: read(child, prefix) };
    return last.answer;
  };
}

const nameDigest = remembering((name) => digest(name, 8));
const markFrom = remembering((text) => parsed(text, isMark));

const markAnnotation = (prefix: string, name: string): string => `${prefix}/opgen-child-${nameDigest(name)}`;

/** Of any operator made with opgen. They give the operator's prefix. */
const MARK = /^(.+)\/opgen-child-/;
const RETAINED = /^(.+)\/opgen-retained$/;

/** Whether it says whose child an object is, so that it must not be handed on to another. */
export const isChildAnnotation = (key: string): boolean =>
  /\/opgen-(child-\w+|owner|retained|namespace|uid)$/.test(key);

/** As `widgets.example.com`. */
export const resourceIn = ({ of }: Pick<Ask, 'of'>): string => of.split('/', 1)[0] ?? '';

/** As `Secret/namespace/name`. */
export const placeOf = (kind: string, ref: ObjectRef): string => `${kind}/${keyOf(ref)}`;

export const isWrittenOn = ({ kind, metadata }: KubeObject, { at }: ChildMark): boolean =>
  at === undefined || at === placeOf(kind, metadata);

/** The same, but for the namespace, which a restore may change. */
export const isWrittenOnNamesake = ({ kind, metadata }: KubeObject, { at }: ChildMark): boolean =>
  at === undefined || (at.startsWith(`${kind}/`) && at.endsWith(`/${metadata.name}`));

/** The mark in that annotation. One of 0.1 or 0.2 does not say by which calls it came, but the field managers do. */
export function markIn(child: KubeObject, key: string): ChildMark | undefined {
  const mark = markFrom(own(child.metadata.annotations, key) ?? '');
  const entries = managedFieldsOf(child);
  if (!mark || mark.at !== undefined || mark.also || !entries?.length) return mark;
  const prefix = MARK.exec(key)?.[1] ?? '';
  const managers = Object.values(fieldManagersOf(prefix, resourceIn(mark), mark.by));
  if (!entries.some((entry) => managers.some((manager) => isApplyBy(entry, manager))))
    return { ...mark, applied: undefined, shape: undefined };
  const isEnsuredToo = entries.some((entry) => isCreationBy(entry, managers, prefix));
  return isEnsuredToo ? { ...mark, also: [{ of: mark.of, uid: mark.uid, ensure: true }] } : mark;
}

/** Where a handler's mark goes, and the one that is there. Handlers of two kinds may have one id, and share a child. */
export function placeOfMark(
  child: KubeObject | undefined,
  prefix: string,
  resource: string,
  handlerId: string,
): { key: string; mark: ChildMark | undefined } {
  const at = (name: string): ReturnType<typeof placeOfMark> => {
    const key = markAnnotation(prefix, name);
    return { key, mark: child && markIn(child, key) };
  };
  const [first, second] = [at(handlerId), at(`${resource}:${handlerId}`)];
  return second.mark || (first.mark && resourceIn(first.mark) !== resource) ? second : first;
}

/** Whether the entry is that of an `ensure` by one of these field managers. */
export const isCreationBy = (entry: ManagedFieldsEntry, managers: readonly string[], prefix: string): boolean =>
  entry.operation === 'Update' &&
  managers.includes(entry.manager ?? '') &&
  valueAt(entry.fieldsV1, ['f:metadata', 'f:labels', `f:${ownerLabel(prefix)}`]) !== undefined;

export function parsed<T>(text: string | undefined, isValid: (value: unknown) => value is T): T | undefined {
  const value: unknown = text && objectIn(text);
  return isValid(value) ? value : undefined;
}

export function isOwner(value: unknown): value is Owner {
  if (!isObject(value) || !isObject(value.metadata)) return false;
  const { name, uid, namespace = '' } = value.metadata;
  return [value.apiVersion, value.kind, name, uid, namespace].every((part) => typeof part === 'string');
}

export const ownerUidOf = ({ metadata }: KubeObject, prefix: string): string | undefined =>
  own(metadata.labels, ownerLabel(prefix));

/** A Deployment copies its annotations to its ReplicaSets, so they count only beside the label. */
const isChild = (object: KubeObject, prefix: string): boolean => ownerUidOf(object, prefix) !== undefined;

export const marksOn = ofLastVersion((child, prefix): readonly ChildMark[] =>
  isChild(child, prefix) ? markKeysOn(child, prefix).flatMap((key) => markIn(child, key) ?? []) : [],
);

/** An ask, with the mark that it is in and the annotation that holds that. */
export interface PlacedAsk extends Ask {
  readonly key: string;
  readonly prefix: string;
  readonly mark: ChildMark;
}

/** The annotations of that pattern, from every operator whose child it is. */
const annotationsLike = (child: KubeObject, pattern: RegExp): { key: string; prefix: string }[] =>
  Object.keys(child.metadata.annotations ?? {}).flatMap((key) => {
    const prefix = pattern.exec(key)?.[1];
    return prefix !== undefined && isChild(child, prefix) ? { key, prefix } : [];
  });

/** The asks of every operator, but for those that were copied from another object. */
export function asksOn(child: KubeObject): PlacedAsk[] {
  return annotationsLike(child, MARK).flatMap(({ key, prefix }) => {
    const mark = markIn(child, key);
    return mark && isWrittenOnNamesake(child, mark) ? asksIn(mark).map((ask) => ({ ...ask, key, prefix, mark })) : [];
  });
}

/** The annotation of a mark that cannot be read. It may have said anything. */
export const damagedMarkOn = (child: KubeObject): string | undefined =>
  annotationsLike(child, MARK).find(({ key }) => !markIn(child, key))?.key;

/** `hasSentinel`: a Lease beside the owner will show how that was deleted. */
export type RemoteOwner = Owner & { readonly hasSentinel?: true | undefined };

export function remoteOwnerOf(child: KubeObject, prefix: string): RemoteOwner | undefined {
  const owner = parsed(own(child.metadata.annotations, remoteOwnerAnnotation(prefix)), isOwner);
  return owner?.metadata.uid === ownerUidOf(child, prefix) ? owner : undefined;
}

/** The owner that last retained it. */
export const retainerOf = (child: KubeObject, prefix: string): Owner | undefined =>
  isChild(child, prefix) ? parsed(own(child.metadata.annotations, retainedAnnotation(prefix)), isOwner) : undefined;

/** Of every operator that shares the child. One may have retained it, and failed before it left a mark. */
export const retainedKeysOn = (child: KubeObject): string[] => annotationsLike(child, RETAINED).map(({ key }) => key);

export const isRetained = (child: KubeObject): boolean => retainedKeysOn(child).length > 0;

export const markKeysOn = ({ metadata }: KubeObject, prefix: string): string[] =>
  Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(`${prefix}/opgen-child-`));

/** Only where it is not the owner's. A backup may be restored into another namespace, and no owner takes that back. */
export const namespaceAnnotation = (prefix: string): string => `${prefix}/opgen-namespace`;

export const childRecord = (prefix: string): RecordType => ({
  prefix,
  label: ownerLabel(prefix),
  isOurManager: (manager) => manager === prefix || manager.startsWith(fieldManagerOf(prefix, '')),
});

/** Whether its label came from anywhere but `children`: a restore, a replicator, or a handler's own backup. */
export const hasCopiedLabel = ofLastVersion((object, prefix): boolean => {
  const marks = marksOn(object, prefix);
  return isCopy(object, childRecord(prefix)) || (marks.length > 0 && !marks.some((mark) => isWrittenOn(object, mark)));
});

/** A Service copies its labels to its Endpoints, so the label alone makes nothing a copy of a child. */
export const isCopiedChild = (object: KubeObject, prefix: string): boolean =>
  hasCopiedLabel(object, prefix) && marksOn(object, prefix).length > 0;

/** Why it stays, if nobody asks for it any more. */
export function whyKept(child: KubeObject, prefix: string): string | undefined {
  const asks = asksOn(child);
  return asks.every(({ dropped }) => dropped) ? asks.find((ask) => ask.prefix === prefix && ask.kept)?.kept : undefined;
}

/** A merge patch, which fails with 409 if the child has changed since. */
export const annotating = ({ metadata: { resourceVersion } }: KubeObject, annotations: JsonObject): JsonObject => ({
  metadata: { resourceVersion, annotations },
});

/** The annotations by which these asks are dropped. */
export function dropping(asks: readonly PlacedAsk[], kept?: string): Record<string, string> {
  const dropIn = (key: string, mark: ChildMark): ChildMark => {
    const isMeant = ({ uid }: Ask): boolean => asks.some((ask) => ask.key === key && ask.uid === uid);
    return withAsks(
      mark,
      asksIn(mark).map((ask) => (isMeant(ask) ? { ...ask, dropped: true, kept } : ask)),
    );
  };
  return Object.fromEntries(asks.map(({ key, mark }) => [key, JSON.stringify(dropIn(key, mark))]));
}

/** Whether an owner reference, or the annotation that stands in for one, names this uid. */
export const isTiedTo = (child: KubeObject, uid: string | undefined, prefix: string): boolean =>
  uid !== undefined &&
  (remoteOwnerOf(child, prefix)?.metadata.uid === uid ||
    (child.metadata.ownerReferences ?? []).some((reference) => reference.uid === uid));

export const titleOfChild = (child: KubeObject, prefix: string): string =>
  `${child.kind} ${keyOf(child.metadata)} (a child of ${marksOn(child, prefix)[0]?.of})`;
