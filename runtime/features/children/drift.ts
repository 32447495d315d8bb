// Whoever changes or removes a field takes it from its manager. So a child has drifted if its manager has lost a field,
// and no values need be compared, which the server may spell in its own way.
import { isEmpty, isObject, type JsonObject, own } from '../../diff/json.js';
import type { FieldSet } from '../../kube/field-set.js';
import { isApplyBy, managedFieldsOf } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import type { Input } from './child.js';
import { stepOf, stepsToItems } from './fields.js';

/** Whether `manager` still holds every field of `wanted`, which it has applied. */
export function holdsAll(manager: string, live: KubeObject, wanted: Input): boolean {
  const entries = managedFieldsOf(live) ?? [];
  const ours = entries.find((entry) => isApplyBy(entry, manager));
  if (!ours || ours.apiVersion !== live.apiVersion) return false;
  // The server keeps no record of the name, nor of a status that it ignores.
  const { name, namespace, ...metadata } = wanted.metadata ?? {};
  const { status, ...content } = wanted;
  const all = entries.flatMap(({ fieldsV1, subresource }) => (fieldsV1 && !subresource ? fieldsV1 : []));
  const isStatusKept = below(all, stepOf('status')).length > 0;
  return holds({ ...content, metadata, status: isStatusKept ? status : undefined }, live, ours.fieldsV1, () => all);
}

const below = (sets: readonly FieldSet[], step: string): FieldSet[] => sets.flatMap((set) => set[step] ?? []);

/** The server may drop such a value. */
const isBlank = (value: unknown): boolean =>
  value == null || value === '' || (typeof value === 'object' && isEmpty(value));

/** `all` gives what each manager holds, which few fields need. */
function holds(wanted: unknown, live: unknown, ours: FieldSet | undefined, all: () => readonly FieldSet[]): boolean {
  if (wanted == null) return true;
  // An empty list that is merged by key leaves no record.
  if (!ours) return Array.isArray(wanted) && wanted.length === 0 && (isBlank(live) || !all().some(isEmpty));
  // That is what an apply leaves of a map that it empties.
  if (live === null && isObject(wanted)) return false;
  if (typeof wanted !== 'object' || isEmpty(wanted)) return true;
  const liveFields = isObject(live) ? live : undefined;
  if (isEmpty(ours)) {
    // It is held whole, unless this is what remains after the last of its parts was changed or removed.
    const isThere = ([name, value]: [string, unknown]): boolean => isBlank(value) || own(liveFields, name) != null;
    return all().every(isEmpty) && (Array.isArray(wanted) ? !isBlank(live) : Object.entries(wanted).every(isThere));
  }
  if (!Array.isArray(wanted)) {
    return Object.keys(wanted).every((name) =>
      holds((wanted as JsonObject)[name], own(liveFields, name), ours[stepOf(name)], () => below(all(), stepOf(name))),
    );
  }
  if (!Array.isArray(live)) return false;
  // Nobody holds the order of a list, which matters for init containers and for variables that name others.
  const order = stepsToItems(live, ours);
  const steps = stepsToItems(wanted, ours);
  return steps.every((step, position) => {
    const at = order.indexOf(step);
    if (step === undefined || at < 0 || (position > 0 && at < order.indexOf(steps[position - 1]))) return false;
    return holds(wanted[position], live[at], ours[step], () => below(all(), step));
  });
}
