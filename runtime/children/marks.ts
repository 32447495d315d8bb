import { digest, fieldManagerOf } from '../common/names.js';
import { own } from '../diff/json.js';
import type { Owner } from '../handlers/context.js';
import { fieldsAt, stepOf } from '../kube/field-set.js';
import type { ManagedFieldsEntry } from '../kube/managed-fields.js';
import { type KubeObject, keyOf } from '../kube/object.js';
import { isCopy, type RecordType } from '../state/copies.js';

/** Left on a child by each handler that applies it. */
export interface ChildMark {
  /** The handler's id. */
  readonly by: string;
  /** The object that it ran for, as `widgets.example.com/namespace/name`, and its uid. */
  readonly of: string;
  readonly uid: string;
  /** A digest of what it applied, but for a Secret's values. */
  readonly applied?: string | undefined;
  /** A digest of which fields it set, left by an earlier release. It stays until the handler sets other fields. */
  readonly shape?: string;
  /** The handler's type, which that release did not record. */
  readonly type?: string;
  /** The kind's other reconcile handlers when it first marked the child. None of them is this one under a new name. */
  readonly beside?: readonly string[] | undefined;
  readonly keep?: true | undefined;
  /** The handler has had its one chance to remove an earlier operator's fields. */
  readonly adopt?: true | undefined;
}

export const ownerLabel = (prefix: string): string => `${prefix}/owner`;

/** Holds the owner where an owner reference cannot: across namespaces, that would get the child deleted. */
export const remoteOwnerAnnotation = (prefix: string): string => `${prefix}/opgen-owner`;

/** Holds the owner of a child that is to outlive it, and that nothing else ties to it. */
export const retainedAnnotation = (prefix: string): string => `${prefix}/opgen-retained`;

const markAnnotation = (prefix: string, name: string): string => `${prefix}/opgen-child-${digest(name, 8)}`;

/** As `widgets.example.com`. */
const resourceIn = ({ of }: ChildMark): string | undefined => of?.split('/', 1)[0];

/** Where a handler's mark goes, and the one that is there. Handlers of two kinds may have one id, and share a child. */
export function placeOfMark(
  child: KubeObject | undefined,
  prefix: string,
  resource: string,
  handlerId: string,
): { key: string; mark: ChildMark | undefined } {
  const at = (name: string): ReturnType<typeof placeOfMark> => {
    const key = markAnnotation(prefix, name);
    return { key, mark: parsed<ChildMark>(own(child?.metadata.annotations, key)) };
  };
  const [first, second] = [at(handlerId), at(`${resource}:${handlerId}`)];
  return second.mark || (first.mark && resourceIn(first.mark) !== resource) ? second : first;
}

/** Whether the entry is that of an `ensure` by one of these field managers. */
export const isCreationBy = (entry: ManagedFieldsEntry, managers: readonly string[], prefix: string): boolean =>
  entry.operation === 'Update' &&
  managers.includes(entry.manager ?? '') &&
  fieldsAt(entry.fieldsV1, ['metadata', 'labels', ownerLabel(prefix)].map(stepOf)) !== undefined;

export function parsed<T>(text: string | undefined): T | undefined {
  try {
    return (text && JSON.parse(text)) || undefined;
  } catch {
    return undefined;
  }
}

/** A Deployment copies its annotations to its ReplicaSets, so they count only beside the label. */
const isChild = ({ metadata }: KubeObject, prefix: string): boolean =>
  own(metadata.labels, ownerLabel(prefix)) !== undefined;

export function marksOn(child: KubeObject, prefix: string): ChildMark[] {
  if (!isChild(child, prefix)) return [];
  return markKeysOn(child, prefix).flatMap((key) => parsed<ChildMark>(child.metadata.annotations?.[key]) ?? []);
}

export function remoteOwnerOf(child: KubeObject, prefix: string): Owner | undefined {
  const owner = isChild(child, prefix)
    ? parsed<Owner>(own(child.metadata.annotations, remoteOwnerAnnotation(prefix)))
    : undefined;
  return owner?.metadata?.uid === child.metadata.labels?.[ownerLabel(prefix)] ? owner : undefined;
}

/** The owner that last retained it. */
export const retainerOf = (child: KubeObject, prefix: string): Owner | undefined =>
  isChild(child, prefix) ? parsed<Owner>(own(child.metadata.annotations, retainedAnnotation(prefix))) : undefined;

export const isRetained = (child: KubeObject, prefix: string): boolean => retainerOf(child, prefix) !== undefined;

export const markKeysOn = ({ metadata }: KubeObject, prefix: string): string[] =>
  Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(`${prefix}/opgen-child-`));

/** Only where it is not the owner's. A backup may be restored into another namespace, and no owner takes that back. */
export const namespaceAnnotation = (prefix: string): string => `${prefix}/opgen-namespace`;

export const childRecord = (prefix: string): RecordType => ({
  prefix,
  label: ownerLabel(prefix),
  isOurManager: (manager) => manager === prefix || manager.startsWith(fieldManagerOf(prefix, '')),
});

/** A Service copies its labels to its Endpoints, so the label alone makes nothing a copy of a child. */
export const isCopiedChild = (object: KubeObject, prefix: string): boolean =>
  isCopy(object, childRecord(prefix)) && marksOn(object, prefix).length > 0;

/** Whether an owner reference, or the annotation that stands in for one, names this uid. */
export const isTiedTo = (child: KubeObject, uid: string | undefined, prefix: string): boolean =>
  uid !== undefined &&
  (remoteOwnerOf(child, prefix)?.metadata.uid === uid ||
    (child.metadata.ownerReferences ?? []).some((reference) => reference.uid === uid));

export const titleOfChild = (child: KubeObject, prefix: string): string =>
  `${child.kind} ${keyOf(child.metadata)} (a child of ${marksOn(child, prefix)[0]?.of})`;
