// What may go of the work of a handler that the operator no longer has. Nothing here makes a request.
import { fieldManagersOf } from '../common/names.js';
import type { JsonObject } from '../diff/json.js';
import type { ReconcileHandler } from '../handlers/handler.js';
import { type FieldSet, overlaps } from '../kube/field-set.js';
import {
  fieldsOf,
  isApplyBy,
  type ManagedFieldsEntry,
  managedFieldsOf,
  withEntriesHandedTo,
} from '../kube/managed-fields.js';
import type { KubeObject } from '../kube/object.js';
import { entriesFor } from '../state/copies.js';
import { type ChildMark, childRecord, isCreationBy, marksOn, placeOfMark } from './marks.js';

/** `resource` and `uid` are those of the object that it ran for. */
export interface FormerHandler {
  readonly prefix: string;
  readonly resource: string;
  readonly id: string;
  readonly uid: string;
}

const managersOf = ({ prefix, resource }: FormerHandler, id: string): string[] =>
  Object.values(fieldManagersOf(prefix, resource, id));

const marksFor = ({ prefix, uid }: FormerHandler, child: KubeObject): ChildMark[] =>
  marksOn(child, prefix).filter((mark) => mark.uid === uid);

const isAppliedBy = (entry: ManagedFieldsEntry, managers: readonly string[]): boolean =>
  managers.some((manager) => isApplyBy(entry, manager));

/** A handler that gives a field the value that the former one gave it is taken for that one under a new name. */
function isSuccessor(former: FormerHandler, id: string, child: KubeObject): boolean {
  // If it was there before the upgrade, a removal would make the upgrade restart Pods.
  if (!marksFor(former, child).some(({ by, shape }) => by === id && !shape)) return false;
  const contentBy = (id: string): FieldSet => {
    const entries = (managedFieldsOf(child) ?? []).filter((entry) => isAppliedBy(entry, managersOf(former, id)));
    const { 'f:metadata': _, ...content } = fieldsOf(entries);
    return content;
  };
  return overlaps(contentBy(former.id), contentBy(id));
}

/**
 * Undefined if its work may still be wanted. Otherwise its fields go, and its children of the kinds that `pruners` own.
 * `running` are the reconcile handlers whose filters pass the object, and `areAll` says that there are no others.
 */
export function verdictOn(
  former: FormerHandler,
  children: readonly KubeObject[],
  running: readonly ReconcileHandler[],
  areAll: boolean,
): { pruners: ReconcileHandler[] } | undefined {
  const marks = children.flatMap((child) => marksFor(former, child)).filter(({ by, type }) => by === former.id && type);
  // Any other sort of handler does not run again under a new name, to say what it wants.
  if (marks.some(({ type }) => type !== 'reconcile')) return undefined;
  const successors = running.filter(
    ({ id }) =>
      !marks.some(({ beside }) => beside?.includes(id)) && children.some((child) => isSuccessor(former, id, child)),
  );
  const isKnown = marks.length > 0 && areAll;
  if (!isKnown && successors.length === 0) return undefined;
  // With no successor it may be a handler of a later release, which a rollback has taken away for now.
  return { pruners: successors.filter(({ prune }) => prune) };
}

/** The child's entries, such that an empty apply removes the handler's fields. Undefined unless another applies it. */
export function entriesToRelease(
  former: FormerHandler,
  child: KubeObject,
  formerIds: readonly string[],
): readonly ManagedFieldsEntry[] | undefined {
  const { prefix, resource, id } = former;
  const heirs = marksFor(former, child).flatMap(({ by }) => (formerIds.includes(by) ? [] : managersOf(former, by)));
  if (!entriesFor(child, childRecord(prefix)).some(({ manager = '' }) => heirs.includes(manager))) return undefined;
  const managers = managersOf(former, id);
  return withEntriesHandedTo(
    fieldManagersOf(prefix, resource, id).fieldManager,
    child,
    (entry) => isAppliedBy(entry, managers) || isCreationBy(entry, managers, prefix),
  );
}

/** The merge patch that gives a child, with all its fields, to the handler that ensures it now. */
export function remarkPatch({ prefix, resource, id }: FormerHandler, child: KubeObject, heir: ChildMark): JsonObject {
  const [old, next] = [placeOfMark(child, prefix, resource, id), placeOfMark(child, prefix, resource, heir.by)];
  const mark = next.mark ?? { ...heir, keep: heir.keep ?? old.mark?.keep };
  return { metadata: { uid: child.metadata.uid, annotations: { [old.key]: null, [next.key]: JSON.stringify(mark) } } };
}
