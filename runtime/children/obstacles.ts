// An apply leaves alone what its manager does not hold, and the server may refuse the two together: a port of the same
// name, or the default `rollingUpdate` beside `Recreate`. Such fields are handed to the manager, whose apply removes them.
import { equal, isObject, type JsonObject, overlay, own } from '../diff/json.js';
import type { Api } from '../kube/api.js';
import { type ApiErrorCause, hasCode } from '../kube/api-error.js';
import { type FieldSet, stepOf, stepsToItems } from '../kube/field-set.js';
import { fieldsOf, managedFieldsOf, managedFieldsPatch, withFieldsHandedTo } from '../kube/managed-fields.js';
import type { KubeObject } from '../kube/object.js';
import type { Child, Input } from './child.js';

type Path = readonly string[];

/** One part of the child: as it is wanted, as it is, and as `managedFields` has it. */
interface Place {
  readonly path: Path;
  readonly wanted: unknown;
  readonly live: unknown;
  readonly fields: FieldSet | undefined;
}

const ITEM = '[]';
// The server has no one way to say that fields exclude each other. Its other refusals are no cause to remove anything.
const EXCLUDES_OTHERS = /may not (specify more than|be specified when)/;
const IS_EXCLUDED = /only allowed for|can only be set when/;
const PAIR = /(\w+) and (\w+) cannot be both set/;

const objectOr = (value: unknown): JsonObject => (isObject(value) ? value : {});

const fieldOf = ({ path, wanted, live, fields }: Place, name: string): Place => ({
  path: [...path, stepOf(name)],
  wanted: own(objectOr(wanted), name),
  live: own(objectOr(live), name),
  fields: fields?.[stepOf(name)],
});

/** The live items of a list that is merged by key, each with the wanted item of that key, if there is one. */
function itemsOf({ path, wanted, live, fields = {} }: Place): Place[] {
  if (!Array.isArray(wanted) || !Array.isArray(live)) return [];
  const wantedSteps = stepsToItems(wanted, fields);
  return stepsToItems(live, fields).flatMap((step, position) =>
    step
      ? { path: [...path, step], wanted: wanted[wantedSteps.indexOf(step)], live: live[position], fields: fields[step] }
      : [],
  );
}

/** The index in a cause is one of the merged list, which nobody has seen, so every item is looked at. */
const placesAt = (root: Place, segments: readonly string[]): Place[] =>
  segments.reduce(
    (places, segment) => places.flatMap((place) => (segment === ITEM ? itemsOf(place) : fieldOf(place, segment))),
    [root],
  );

function obstaclesFor(root: Place, { reason, field, message }: ApiErrorCause): Place[] {
  const segments = field.replace(/\[\d+\]/g, `.${ITEM}`).split('.');
  const isUnwanted = ({ wanted, live }: Place): boolean => wanted == null && live != null;
  const pair = PAIR.exec(message)?.slice(1);
  if (pair) {
    const pairs = placesAt(root, segments).map((parent) => pair.map((name) => fieldOf(parent, name)));
    return pairs.flatMap((both) => (both.some(({ wanted }) => wanted != null) ? both.filter(isUnwanted) : []));
  }
  const name = segments.pop() ?? '';
  if (segments.at(-1) === ITEM && (reason === 'FieldValueDuplicate' || reason === 'FieldValueRequired')) {
    // Another's item has the name of a wanted one, or both have none.
    const nameOf = (item: unknown): unknown => own(objectOr(item), name);
    return placesAt(root, segments.slice(0, -1)).flatMap((list) =>
      itemsOf(list).filter(
        ({ wanted, live }) => !wanted && (list.wanted as unknown[]).some((item) => equal(nameOf(item), nameOf(live))),
      ),
    );
  }
  if (reason !== 'FieldValueForbidden' && !EXCLUDES_OTHERS.test(message) && !IS_EXCLUDED.test(message)) return [];
  return placesAt(root, segments)
    .filter(({ wanted }) => isObject(wanted))
    .flatMap((parent) => {
      const named = fieldOf(parent, name);
      const isDisplaced = EXCLUDES_OTHERS.test(message) && named.wanted != null && named.live == null;
      const suspects = isDisplaced
        ? Object.keys(objectOr(parent.live)).map((other) => fieldOf(parent, other))
        : [named];
      return suspects.filter(isUnwanted);
    });
}

/** The fields of `live` that are not wanted and that the server's causes point to, as paths in `managedFields`. */
export function obstaclesIn(live: KubeObject, wanted: Input, causes: readonly ApiErrorCause[]): Path[] {
  const root = { path: [], wanted, live, fields: fieldsOf(managedFieldsOf(live) ?? []) };
  return causes.flatMap((cause) => obstaclesFor(root, cause)).map(({ path }) => path);
}

export async function applyOverObstacles(
  api: Api,
  manager: string,
  { kind, ref }: Child,
  wanted: Input,
): Promise<KubeObject> {
  try {
    return await api.apply(kind, wanted);
  } catch (error) {
    if (!hasCode(error, 422) || !wanted.metadata?.uid) throw error;
    const live = await api.get(kind, ref);
    const paths = live?.metadata.uid === wanted.metadata.uid ? obstaclesIn(live, wanted, error.causes) : [];
    if (!live || paths.length === 0) throw error;
    // The patch fails with 409 unless the child is still the version that the apply was for.
    const applied = { ...live, metadata: { ...live.metadata, resourceVersion: wanted.metadata.resourceVersion ?? '' } };
    const handed = await api.patch(kind, ref, managedFieldsPatch(applied, withFieldsHandedTo(manager, live, paths)));
    const { resourceVersion } = handed.metadata;
    return api.apply(kind, overlay(wanted, { metadata: { resourceVersion } })).catch(async (refusal) => {
      // They were not the only cause, so they go back, or a later apply would remove them for nothing.
      await api.patch(kind, ref, managedFieldsPatch(handed, managedFieldsOf(live) ?? [])).catch(() => {});
      throw refusal;
    });
  }
}
