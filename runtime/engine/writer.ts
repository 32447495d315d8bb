import { isApplied, isEmpty, isObject, type JsonObject, overlay } from '../diff/json.js';
import { valueAt } from '../diff/path.js';
import { ApiError, hasCode, isRefusal } from '../kube/api-error.js';
import { isLater, type KubeObject } from '../kube/object.js';
import type { RequestOptions } from '../kube/resource.js';
import type { Cache } from '../watch/cache.js';
import { type Condition, withConditions } from './conditions.js';

/** What a handler has asked to be written on its object. */
export interface Edits {
  readonly patch: JsonObject;
  readonly conditions: readonly Condition[];
}

export const noEdits: Edits = { patch: {}, conditions: [] };

export const mergeEdits = (first: Edits, second: Edits): Edits => ({
  patch: overlay(first.patch, second.patch),
  conditions: [
    ...new Map([...first.conditions, ...second.conditions].map((condition) => [condition.type, condition])).values(),
  ],
});

/** What is left to write after `editMain`. */
export const statusEdits = (edits: Edits): Edits =>
  edits.patch.status === undefined && edits.conditions.length === 0
    ? noEdits
    : { ...edits, patch: { status: edits.patch.status } };

/** The object is no more, or its name is another's now. */
export class Gone extends Error {
  override readonly name: string = 'Gone';
}

export interface WriterHost {
  readonly cache: Cache;
  readonly fieldManager: string;
  /** Fields of a condition that this kind's schema lacks, as learnt from the server. */
  readonly undeclared: Set<string>;
}

const MOST_CONFLICTS = 10;

/**
 * Merge patches for one object. Each is guarded by the resourceVersion, because the status subresource ignores a uid
 * and a write must never land on another object of the same name.
 */
export class Writer {
  constructor(
    private readonly host: WriterHost,
    private latest: KubeObject,
    private readonly options: Pick<RequestOptions, 'guard' | 'signal'>,
  ) {}

  /** Told of each write of a handler's edits. */
  onEdit: ((before: KubeObject, after: KubeObject) => void) | undefined;

  /** The server's answer to the last patch, if that was sent. */
  written: KubeObject | undefined;

  /** Every version since the first has been its own. */
  isUndisturbed = true;

  /** The newest version that is known. */
  get object(): KubeObject {
    const { name, namespace, uid, resourceVersion } = this.latest.metadata;
    const cached = this.host.cache.snapshot(namespace ? `${namespace}/${name}` : name);
    if (cached?.uid === uid && isLater(cached.resourceVersion, resourceVersion)) {
      this.latest = JSON.parse(cached.json);
      this.isUndisturbed = false;
    }
    return this.latest;
  }

  /** Writes the edits that are not for the status subresource. */
  async editMain(edits: Edits): Promise<void> {
    if (edits === noEdits) return;
    const { status, ...main } = edits.patch;
    const { statusSubresource } = await this.host.cache.resource.resolve();
    if (statusSubresource) await this.#edit(() => main);
    else await this.#edit((object) => ({ ...main, ...this.#statusOf(edits, object, false) }));
  }

  /** Writes the edits that are for the status subresource, and `also` in the same request. */
  async editStatus(edits: Edits, also: JsonObject = {}): Promise<void> {
    const { statusSubresource } = await this.host.cache.resource.resolve();
    if (statusSubresource) await this.#edit((object) => overlay(this.#statusOf(edits, object, true), also), 'status');
    else if (!isEmpty(also)) throw new ApiError('The kind has no status subresource', 422);
  }

  /** Writes all the edits. */
  async edit(edits: Edits): Promise<void> {
    await this.editMain(edits);
    await this.editStatus(edits);
  }

  /** Writes what `patchOf` makes of the latest version, unless that would change nothing. It gives the version before. */
  async patch(patchOf: (object: KubeObject) => JsonObject, subresource?: 'status'): Promise<KubeObject | undefined> {
    const { cache, fieldManager } = this.host;
    // Strict, so that a field the schema lacks is an error and not a silent loss.
    const options = { ...this.options, subresource, query: { fieldManager, fieldValidation: 'Strict' } };
    for (let conflicts = 0; ; conflicts++) {
      const before = this.object;
      const { uid, resourceVersion } = before.metadata;
      const patch = patchOf(before);
      this.written = undefined;
      if (isApplied(patch, before)) return undefined;
      try {
        this.written = await cache.resource.patch(
          before.metadata,
          overlay(patch, { metadata: { resourceVersion } }),
          options,
        );
        this.#learn(this.written);
        return before;
      } catch (error) {
        if (!hasCode(error, 404, 409) || conflicts === MOST_CONFLICTS) throw error;
        if (error.code === 409 && this.object !== before) continue;
        const live = await cache.resource.get(before.metadata, { signal: this.options.signal });
        if (live?.metadata.uid !== uid) throw new Gone();
        if (error.code === 404 && subresource)
          throw new ApiError('The CRD in the cluster has no status subresource', 422);
        this.isUndisturbed = false;
        this.#learn(live);
      }
    }
  }

  #learn(object: KubeObject): void {
    this.latest = object;
    this.host.cache.absorb(object);
  }

  async #edit(patchOf: (object: KubeObject) => JsonObject, subresource?: 'status'): Promise<void> {
    try {
      const before = await this.patch(patchOf, subresource);
      if (before && this.written) this.onEdit?.(before, this.written);
      // It may be there from a try whose answer was lost, and is the handler's own version all the same.
      else if (!subresource && !isEmpty(patchOf(this.latest))) this.onEdit?.(this.latest, this.latest);
    } catch (error) {
      const { undeclared } = this.host;
      const known = undeclared.size;
      const unknownFields =
        /unknown field "status\.conditions\[\d+\]\.(observedGeneration|lastTransitionTime|reason|message)"/g;
      for (const [, field = ''] of isRefusal(error) ? error.message.matchAll(unknownFields) : []) undeclared.add(field);
      if (undeclared.size === known) throw error;
      await this.#edit(patchOf, subresource);
    }
  }

  #statusOf({ patch: { status }, conditions }: Edits, object: KubeObject, hasSubresource: boolean): JsonObject {
    // A handler that clears the status must not take the operators' state with it.
    const cleared = (): JsonObject =>
      Object.fromEntries(Object.keys(valueAt(object, ['status']) ?? {}).map((key) => [key, null]));
    const { opgen, ...own } = isObject(status) ? status : status === null ? cleared() : {};
    if (conditions.length > 0) {
      // Without the subresource every write of status raises the generation, so none could ever be observed.
      const undeclared = hasSubresource
        ? this.host.undeclared
        : new Set([...this.host.undeclared, 'observedGeneration']);
      const list = own.conditions === undefined ? valueAt(object, ['status', 'conditions']) : own.conditions;
      own.conditions = withConditions(list, conditions, undeclared, new Date());
    }
    return isEmpty(own) ? {} : { status: own };
  }
}
