// An apply leaves alone what its manager does not hold, and the server may refuse the two together: a port of the same
// name, or the default `rollingUpdate` beside `Recreate`. Such fields are handed to the manager, whose apply removes them.
// So are those that the server has derived from what the apply changes.
import { equal, isObject, type JsonObject, overlay, own } from '../../diff/json.js';
import { valueAt } from '../../diff/path.js';
import type { Api } from '../../kube/api.js';
import { type ApiErrorCause, hasCode } from '../../kube/api-error.js';
import { type ManagedFieldsEntry, managedFieldsOf } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import type { Child, Input } from './child.js';
import { outdatedIn, withKeptFieldsReset } from './derived.js';
import { areAllThatIsWrong, emptiedIn, patchToEmpty } from './emptied.js';
import { withFieldsHandedTo } from './fields.js';
import { fieldOf, ITEM, itemsOf, liveFieldsOf, objectOr, type Place, placesAt, rootOf } from './places.js';

type Path = Place['path'];

// The server has no one way to say that fields exclude each other. Its other refusals are no cause to remove anything.
const EXCLUDES_OTHERS = /may not (specify more than|be specified when)/;
const IS_EXCLUDED = /only allowed for|can only be set when/;
const PAIR = /(\w+) and (\w+) cannot be both set/;

function obstaclesFor(root: Place, { reason, field, message }: ApiErrorCause): Place[] {
  // The index in a cause is one of the merged list, which nobody has seen, so every item is looked at.
  const segments = field.replace(/\[\d+\]/g, `.${ITEM}`).split('.');
  const isUnwanted = ({ wanted, live }: Place): boolean => wanted == null && live != null;
  const pair = PAIR.exec(message)?.slice(1);
  if (pair) {
    const pairs = placesAt(root, segments).map((parent) => pair.map((name) => fieldOf(parent, name)));
    return pairs.flatMap((both) => (both.some(({ wanted }) => wanted != null) ? both.filter(isUnwanted) : []));
  }
  // The server misspells this one.
  const name = segments.pop()?.replace('downwarAPI', 'downwardAPI') ?? '';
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
      return (isDisplaced ? liveFieldsOf(parent) : [named]).filter(isUnwanted);
    });
}

/** The fields of `live` that are not wanted and that the server's causes point to, as paths in `managedFields`. */
export function obstaclesIn(live: KubeObject, wanted: Input, causes: readonly ApiErrorCause[]): Path[] {
  const root = rootOf(live, wanted);
  return causes.flatMap((cause) => obstaclesFor(root, cause)).map(({ path }) => path);
}

/**
 * Makes the child what `input` would have made anew, beside what others hold. It fails with 409 unless the child is
 * still `live`, whose version `input` names. A refusal may leave the child at a later one.
 */
export async function applyOverObstacles(
  api: Api,
  manager: string,
  { kind, ref }: Child,
  input: Input,
  live: KubeObject | undefined,
): Promise<KubeObject> {
  if (!live) return api.apply(kind, input);
  const root = rootOf(live, input, manager);
  const wanted = root.ours ? withKeptFieldsReset(kind, root) : input;
  let latest = live;
  let unhanded: KubeObject | undefined;

  const write = async (send: (body: JsonObject) => Promise<KubeObject>, body: JsonObject): Promise<KubeObject> => {
    latest = await send(overlay(body, { metadata: { resourceVersion: latest.metadata.resourceVersion } }));
    return latest;
  };
  const apply = () => write((body) => api.apply(kind, body), wanted);
  const patch = (content: JsonObject) => write((body) => api.patch(kind, ref, body), content);
  const hand = async (from: KubeObject, paths: readonly Path[]): Promise<void> => {
    await patch({ metadata: { managedFields: withFieldsHandedTo(manager, from, paths) } });
    unhanded ??= from;
  };
  const empty = async (from: KubeObject, places: readonly Place[]): Promise<void> => {
    const patched = await patch(patchToEmpty(from, places));
    // The patch holds the defaults that it has brought back, which would then stay for good.
    const isPatch = (entry: ManagedFieldsEntry): boolean => entry.manager === manager && entry.operation === 'Update';
    const others = managedFieldsOf(patched)?.filter((entry) => !isPatch(entry)) ?? [];
    await patch({ metadata: { managedFields: [...others, ...(managedFieldsOf(from)?.filter(isPatch) ?? [])] } });
  };
  const overcome = async (error: unknown): Promise<KubeObject> => {
    if (!hasCode(error, 422)) throw error;
    const paths = obstaclesIn(latest, wanted, error.causes);
    const emptied = emptiedIn(rootOf(latest, wanted, manager));
    if (paths.length > 0) await hand(latest, paths);
    else if (areAllThatIsWrong(emptied, error.causes)) await empty(latest, emptied);
    else throw error;
    return apply();
  };

  const outdated = root.ours ? outdatedIn(kind, root).map(({ path }) => path) : [];
  if (outdated.length > 0) await hand(live, outdated);
  const applied = await apply()
    .catch(overcome)
    .catch(async (refusal) => {
      // The fields go back, or a later apply would remove them for nothing.
      if (unhanded) await patch({ metadata: { managedFields: managedFieldsOf(unhanded) } }).catch(() => {});
      throw refusal;
    });
  const isNull = ({ segments }: Place): boolean => valueAt(applied, segments) === undefined;
  return emptiedIn(root).some(isNull) ? apply() : applied;
}
