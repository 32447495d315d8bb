// Which of a child's fields a manager holds, and how to hand some to another.
import { isEmpty, isObject, type JsonObject } from '../../diff/json.js';
import { type FieldSet, union } from '../../kube/field-set.js';
import { isApplyBy, type ManagedFieldsEntry, managedFieldsOf } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';

export const stepOf = (field: string): string => `f:${field}`;

const fieldSetOf = (path: readonly string[]): FieldSet =>
  path.reduceRight<FieldSet>((rest, step) => ({ [step]: rest }), {});

/** Without the field at `path`, and all below it. Undefined if that leaves nothing. */
function without(set: FieldSet, [step, ...rest]: readonly string[]): FieldSet | undefined {
  if (step === undefined) return undefined;
  const { [step]: below, ...others } = set;
  if (!below) return set;
  const kept = without(below, rest);
  return kept ? { ...others, [step]: kept } : isEmpty(others) ? undefined : others;
}

/** Whether some field is held whole in both. */
export const overlaps = (a: FieldSet, b: FieldSet): boolean =>
  Object.entries(a).some(([step, below]) => {
    const other = step === '.' ? undefined : b[step];
    return other && (isEmpty(below) ? isEmpty(other) : overlaps(below, other));
  });

/** For each item, the step to it that `list` has. An item may leave a part of its key to the server's defaults. */
export function stepsToItems(items: readonly unknown[], list: FieldSet): (string | undefined)[] {
  const keys = Object.keys(list).filter((step) => step !== '.');
  const free = new Map(keys.map((step): [string, unknown] => [step, JSON.parse(step.slice(2))]));
  const take = (item: unknown, mayOmit: boolean): string | undefined => {
    const fits = (key: JsonObject, given: JsonObject): boolean =>
      Object.keys(key).every((name) => given[name] === key[name] || (mayOmit && given[name] == null));
    for (const [step, key] of free) {
      if (isObject(key) && isObject(item) ? fits(key, item) : key === item) {
        free.delete(step);
        return step;
      }
    }
    return undefined;
  };
  return items.map((item) => take(item, false)).map((step, position) => step ?? take(items[position], true));
}

/** The object's entries, with the fields at `paths` held by `manager`'s apply and by nobody else. */
export function withFieldsHandedTo(
  manager: string,
  object: KubeObject,
  paths: readonly (readonly string[])[],
): readonly ManagedFieldsEntry[] {
  const entries = managedFieldsOf(object) ?? [];
  const ours = entries.find((entry) => isApplyBy(entry, manager));
  const others = entries.flatMap((entry) => {
    const fieldsV1 = paths.reduce((rest, path) => rest && without(rest, path), entry.fieldsV1);
    return entry !== ours && fieldsV1 ? { ...entry, fieldsV1 } : [];
  });
  const fieldsV1 = [...(ours?.fieldsV1 ? [ours.fieldsV1] : []), ...paths.map(fieldSetOf)].reduce(union);
  const blank = { manager, operation: 'Apply', apiVersion: object.apiVersion, fieldsType: 'FieldsV1' } as const;
  return [{ ...blank, ...ours, fieldsV1 }, ...others];
}
