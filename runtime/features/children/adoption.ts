// What `adopt` must know of an object that is no child yet.
import { valueAt } from '../../diff/path.js';
import type { Owner } from '../../handlers/context.js';
import { type ManagedFieldsEntry, managedFieldsOf, withEntriesHandedTo } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import { asksOn, childRecord, isOwner, parsed } from './marks.js';

/** The owners for which an annotation stands in for a controller, from this operator or another made with opgen. */
export const annotatedOwnersOf = (live: KubeObject): { owner: Owner; retains: boolean }[] =>
  Object.entries(live.metadata.annotations ?? {}).flatMap(([key, text]) => {
    const owner = /\/opgen-(owner|retained)$/.test(key) ? parsed(text, isOwner) : undefined;
    return owner ? { owner, retains: key.endsWith('retained') } : [];
  });

/** They may come to hold an owner reference without being the operator that made the child. */
const BYSTANDERS = /^(kubectl|kube-controller-manager$|velero)/;

/**
 * The child's entries, such that `manager`'s next apply removes the fields of an earlier operator: of the field manager
 * that set the reference to this owner. Undefined if there is none.
 */
export function entriesToAdopt(
  live: KubeObject,
  { metadata: { uid } }: Owner,
  manager: string,
  prefix: string,
): readonly ManagedFieldsEntry[] | undefined {
  const { ownerReferences = [], deletionTimestamp } = live.metadata;
  if (deletionTimestamp || ownerReferences.some((other) => other.controller && other.uid !== uid)) return undefined;
  const reference = ['f:metadata', 'f:ownerReferences', `k:${JSON.stringify({ uid })}`];
  // An operator that has left a mark shares the child.
  const sharers = [prefix, ...asksOn(live).map((ask) => ask.prefix)].map(childRecord);
  const earlier = (managedFieldsOf(live) ?? [])
    .flatMap(({ manager = '', fieldsV1 }) => (valueAt(fieldsV1, reference) ? manager : []))
    .filter((name) => !sharers.some((sharer) => sharer.isOurManager(name)) && !BYSTANDERS.test(name));
  return withEntriesHandedTo(manager, live, (entry) => !entry.subresource && earlier.includes(entry.manager ?? ''));
}
