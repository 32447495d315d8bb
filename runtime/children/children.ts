import { UserError } from '../common/errors.js';
import { fieldManagersOf } from '../common/names.js';
import { type JsonObject, overlay } from '../diff/json.js';
import type { ApplyOptions, ChildOptions, Children } from '../handlers/context.js';
import { PacedError } from '../handlers/failure.js';
import type { ObjectHandler, ReconcileHandler } from '../handlers/handler.js';
import type { Host } from '../handlers/host.js';
import { type Api, resourceOf } from '../kube/api.js';
import { ApiError, hasCode } from '../kube/api-error.js';
import { kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import { isApplyBy, type ManagedFieldsEntry, managedFieldsPatch, withEntriesHandedTo } from '../kube/managed-fields.js';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import { viewOfObject } from '../state/form.js';
import { logFor } from '../telemetry/log.js';
import { ChildCalls } from './calls.js';
import { type AnyKind, type Child, type Input, idOf } from './child.js';
import { ownerUidOf } from './claims.js';
import { holdsAll } from './drift.js';
import { immutableFields, objections } from './immutable.js';
import { isCreationBy, isRetained, marksOn, placeOfMark } from './marks.js';
import { applyOverObstacles } from './obstacles.js';
import { entriesToAdopt } from './options/adopt.js';
import { deleteToRecreate } from './options/recreate.js';
import { wait } from './options/wait.js';
import type { OwnerIndex } from './owners.js';
import { prune } from './prune.js';
import { digestOfStatus, hasUndatedStatus, waitingFor } from './status.js';
import { type Author, digestOf, markOf, wantedOf } from './wanted.js';

type Make = () => Input | Promise<Input>;

/** No object has this version, so an apply that names it can create one and cannot overwrite one. */
const NO_VERSION = '1';
const MOST_TRIES = 8;

/** `children` for one run of a handler. */
export class ChildClient implements Children {
  readonly calls = new ChildCalls();
  readonly #applied = new Set<string>();
  readonly #ensured = new Set<string>();

  constructor(
    private readonly host: Host,
    private readonly owners: OwnerIndex,
    private readonly handler: ObjectHandler,
    private readonly object: KubeObject,
    private readonly api: Api,
    private readonly lateness: () => Error | undefined,
    private readonly ownPatches: readonly JsonObject[],
  ) {}

  readonly apply = ((kind: AnyKind, input: Input, options: ApplyOptions = {}) =>
    this.#call(kind, input.metadata ?? {}, options, (child) => this.#applyToLatest(child, input))) as Children['apply'];

  readonly ensure = ((kind: AnyKind, name: string | ObjectRef, make: Make, options: ChildOptions = {}) =>
    this.#call(kind, typeof name === 'string' ? { name } : name, options, (child) =>
      this.#ensure(child, make),
    )) as Children['ensure'];

  #call(
    kind: AnyKind,
    ref: Partial<ObjectRef>,
    options: ApplyOptions,
    write: (child: Child) => Promise<KubeObject>,
  ): Promise<KubeObject> {
    const call = async (): Promise<KubeObject> => {
      const child = await this.#place(kind, ref, options);
      return options.wait ? wait(this.host.client, this.owners, child, options.wait, () => write(child)) : write(child);
    };
    return this.calls.follow(call(), this.handler.type === 'reconcile' && Boolean(options.wait || options.recreate));
  }

  async #applyToLatest(given: Child, input: Input): Promise<KubeObject> {
    let [child, live] = [given, await this.#read(given)];
    for (let tries = 1; ; tries++) {
      try {
        return await this.#apply(child, input, live);
      } catch (error) {
        const isOutdated = hasCode(error, 409) || (hasCode(error, 422) && error.message.includes('metadata.uid'));
        if (tries === MOST_TRIES) throw error;
        if (!isOutdated) child = await this.#makeRoom(child, input, live, error);
        live = await this.api.get(child.kind, child.ref);
      }
    }
  }

  /** Throws unless the child is to be made anew. Otherwise it deletes it, and gives what to make in its place. */
  async #makeRoom(given: Child, input: Input, live: KubeObject | undefined, refusal: unknown): Promise<Child> {
    const { host, api, owners, ownPatches } = this;
    const fields = live ? immutableFields(refusal, live, input) : [];
    if (!live || fields.length === 0) throw refusal;
    if (!given.recreate) {
      const { code, reason, causes } = refusal as ApiError;
      const advice = `${fields.join(', ')} of ${live.kind} ${keyOf(given.ref)} cannot be changed. To have it deleted and made anew, apply it with recreate: true, or with recreate: 'orphan' to keep its Pods`;
      throw new ApiError(`${advice}. The API server says: ${objections(causes)}`, code, reason, undefined, causes);
    }
    const child = { ...given, retain: given.retain ?? isRetained(live, host.settings.prefix) };
    const { manifest } = wantedOf(this.#author, child, input, undefined);
    await deleteToRecreate({ client: host.client, api, owners, ownPatches }, this.#author, {
      child,
      live,
      manifest,
      fields,
    });
    return child;
  }

  async #ensure(child: Child, make: Make): Promise<KubeObject> {
    const { kind } = child;
    this.#ensured.add(idOf(kind, child.ref));
    const create = async (): Promise<KubeObject> => {
      const count = this.#pace(child, 'ensured', undefined);
      const input = await make();
      let made: KubeObject;
      try {
        made = await this.owners.ownership.write(child, () =>
          this.api.create(kind, wantedOf(this.#author, child, input, undefined).manifest),
        );
      } catch (error) {
        const first = hasCode(error, 409) && (await this.api.get(kind, child.ref));
        if (first) return first;
        throw error;
      }
      count(made);
      // Its content may be random, as a password is, so a second making must leave a trace.
      logFor(this.host.log, this.object, this.handler.id).info(
        `Made ${made.kind} ${keyOf(child.ref)}, which did not exist`,
      );
      return made;
    };
    const found = (await this.#read(child)) ?? (await create());
    const live = await this.#claim(child, found);
    return live ? this.#noteEnsured(child, await this.owners.ownership.block(child, live)) : found;
  }

  pruner(): () => Promise<unknown> {
    const { owners, api, handler, object, ownPatches } = this;
    const made = () => owners.madeBy(handler.id, object.metadata.uid);
    const known = new Set(made().map(({ ref }) => ref.uid));
    return () => {
      // What calls for such a child may have come into sight with it, unseen by this run. Its coming starts another.
      for (const { kind, ref } of made()) if (!known.has(ref.uid)) this.#applied.add(idOf(kind, ref));
      return prune(owners, api, handler as ReconcileHandler, object, this.#applied, ownPatches, this.#author);
    };
  }

  async #place(
    kind: AnyKind,
    { name, namespace: given }: Partial<ObjectRef>,
    { owner = this.object, keep, wait, adopt, retain, recreate }: ApplyOptions,
  ): Promise<Child> {
    // The run's prune has not seen it, and the next one would delete it.
    const late = this.lateness();
    if (late) throw late;
    const resolved = await resourceOf(this.host.client, kind).resolve();
    if (!name) throw new UserError(`A child ${resolved.kind} needs a name, by which to find it again`);
    if (!owner.metadata?.uid)
      throw new UserError(
        `The owner of ${resolved.kind} ${name} needs its apiVersion, kind, and metadata with name and uid`,
      );
    if (![undefined, true, false, 'orphan'].includes(recreate))
      throw new UserError(
        `recreate for ${resolved.kind} ${name} must be true or 'orphan', not ${JSON.stringify(recreate)}`,
      );
    for (const [option, value] of Object.entries({ adopt, retain }))
      if (value !== undefined && typeof value !== 'boolean')
        throw new UserError(
          `${option} for ${resolved.kind} ${name} must be true or false, not ${JSON.stringify(value)}`,
        );
    const namespace = resolved.namespaced
      ? (given ?? owner.metadata.namespace ?? this.object.metadata.namespace)
      : undefined;
    const isRemote = owner.metadata.namespace !== undefined && owner.metadata.namespace !== namespace;
    const ref = { name, namespace };
    if (isRemote && !retain && !this.owners.cacheOf(kind)?.serves(namespace)) {
      throw new UserError(
        `${resolved.kind} ${keyOf(ref)} is outside its owner's namespace, so the operator must watch it to clean it up. Name its kind in owns or in resources, and serve its namespace`,
      );
    }
    this.#applied.add(idOf(kind, ref));
    const { handler } = this;
    const isOwned = (other: SomeKind): boolean => resourceName(other) === resourceName(kind);
    const isWatched = handler.type === 'reconcile' && (handler as ReconcileHandler).owns.some(isOwned);
    // An earlier release knows `keep`, and so prunes no retained child after a rollback.
    return {
      kind,
      ref,
      owner,
      keep: keep || retain,
      adopt,
      retain,
      recreate,
      waiter: isWatched && (wait || recreate) ? this.object.metadata.uid : undefined,
    };
  }

  #claim(child: Child, live: KubeObject): Promise<KubeObject | undefined> {
    if (live.metadata.deletionTimestamp && child.waiter) throw waitingFor(this.owners, child, live, 'being deleted');
    const { name, namespace, uid } = this.object.metadata;
    const maker = { resource: resourceName(this.handler.kind), name, namespace, uid };
    return this.owners.ownership.claim(child, maker, live, this.owners.formerOwnerOf(live));
  }

  get #siblings(): ObjectHandler[] {
    const { kind, id } = this.handler;
    const watched = this.host.definition.kinds.find((other) => kindKey(other.kind) === kindKey(kind));
    return watched ? [...watched.queued, ...watched.background, ...watched.events].filter((it) => it.id !== id) : [];
  }

  get #author(): Author {
    return {
      prefix: this.host.settings.prefix,
      handler: this.handler,
      object: this.object,
      ownership: this.owners.ownership,
      siblings: this.#siblings,
    };
  }

  async #apply(child: Child, input: Input, found: KubeObject | undefined): Promise<KubeObject> {
    const { host, owners, handler, api } = this;
    const { prefix } = host.settings;
    const { fieldManager, formerFieldManager } = fieldManagersOf(prefix, resourceName(handler.kind), handler.id);
    const live = found && (await this.#claim(child, await this.#inherit(child, found, fieldManager)));
    if (found && !live) return found;
    let wanted = wantedOf(this.#author, child, input, live);
    const keepsEnsured =
      handler.type !== 'reconcile' || !wanted.replacesEnsured || this.#ensured.has(idOf(child.kind, child.ref));
    const isFormer = (entry: ManagedFieldsEntry): boolean =>
      isApplyBy(entry, formerFieldManager) ||
      (!keepsEnsured && isCreationBy(entry, [fieldManager, formerFieldManager], prefix));
    const handed = live && withEntriesHandedTo(fieldManager, live, isFormer);
    const idOfApply = ({ metadata }: KubeObject): string => `${metadata.uid} ${fieldManager}`;
    if (live && !handed) {
      const isSame = wanted.isAppliedTo(live) || owners.applied.get(idOfApply(live)) === wanted.digest;
      if (isSame && holdsAll(fieldManager, live, wanted.manifest)) return live;
    }

    const count = this.#pace(child, wanted.digest, live);
    const latest = live && handed ? await api.patch(child.kind, child.ref, managedFieldsPatch(live, handed)) : live;
    // The claim holds for this version only. If the child has been orphaned since, the apply would tie it again.
    const guard = { uid: live?.metadata.uid, resourceVersion: latest?.metadata.resourceVersion ?? NO_VERSION };
    const applied = await owners.ownership.write(child, () => {
      wanted = wantedOf(this.#author, child, input, live);
      return applyOverObstacles(api, fieldManager, child, overlay(wanted.manifest, { metadata: guard }));
    });
    count(applied);
    if (live && live.metadata.generation !== applied.metadata.generation && hasUndatedStatus(applied))
      owners.formerStatuses.set(applied.metadata.uid, digestOfStatus(applied));
    if (wanted.isAppliedTo(applied)) owners.applied.delete(idOfApply(applied));
    else owners.applied.set(idOfApply(applied), wanted.digest);
    return applied;
  }

  /** Before the claim, which may take the owner reference by which an earlier operator is known. */
  async #inherit(child: Child, found: KubeObject, fieldManager: string): Promise<KubeObject> {
    const { prefix } = this.host.settings;
    if (!child.adopt || this.#ensured.has(idOf(child.kind, child.ref))) return found;
    const { mark } = placeOfMark(found, prefix, resourceName(this.handler.kind), this.handler.id);
    const entries = mark?.adopt ? undefined : entriesToAdopt(found, child.owner, fieldManager, prefix);
    return entries ? this.api.patch(child.kind, child.ref, managedFieldsPatch(found, entries)) : found;
  }

  /** The child may be older than its handler's name, or than the wish to keep it. */
  async #noteEnsured(child: Child, live: KubeObject): Promise<KubeObject> {
    const { prefix } = this.host.settings;
    const { key, mark } = placeOfMark(live, prefix, resourceName(this.handler.kind), this.handler.id);
    const marks = marksOn(live, prefix);
    const isInherited = marks.some(({ uid, by }) => uid === this.object.metadata.uid && by !== this.handler.id);
    if (isInherited) this.owners.ensured.set(live.metadata.uid, markOf(this.#author, child));
    const isNeeded = mark ? child.keep && !mark.keep : child.adopt || child.retain || (child.keep && isInherited);
    // Without a mark of this handler's, the prune of another would delete it.
    const isShared =
      !mark &&
      marks.some(({ uid, by }) => uid !== this.object.metadata.uid || this.#siblings.some(({ id }) => id === by));
    if (!isNeeded && !isShared) return live;
    const annotations = { [key]: JSON.stringify(mark ? { ...mark, keep: true } : markOf(this.#author, child)) };
    return (
      this.api
        .patch(child.kind, child.ref, { metadata: { uid: live.metadata.uid, annotations } })
        // Roles that were written for an earlier release may allow no patch.
        .catch((error) => (hasCode(error, 403) && !isNeeded ? live : Promise.reject(error)))
    );
  }

  /** Throws if the write must wait. Otherwise, call what it returns with the server's answer. */
  #pace({ kind, ref }: Child, content: string, live: KubeObject | undefined): (written: KubeObject) => void {
    const { host, owners, handler, object } = this;
    if (handler.type !== 'reconcile') return () => {};
    const id = `${handler.id} ${object.metadata.uid} ${idOf(kind, ref)}`;
    const write = {
      reason: digestOf([object.metadata.generation, viewOfObject(object, undefined)]),
      content,
      over: live?.metadata.resourceVersion,
    };
    const delay = owners.pacer.delayOf(id, write, Date.now());
    if (!delay) return ({ metadata }) => owners.pacer.count(id, write, metadata.resourceVersion, Date.now());
    host.metrics.childWriteDelayed(resourceName(handler.kind), handler.id);
    throw new PacedError(`${resourceName(kind)} ${keyOf(ref)} ${delay.why}`, { delay: `${delay.wait}ms` });
  }

  async #read({ kind, ref }: Child): Promise<KubeObject | undefined> {
    const cache = this.owners.cacheOf(kind);
    const cached = cache?.read(ref);
    // Of what is no child yet, the cache lacks the managedFields, and whatever a transform has dropped.
    const isKnown = cached
      ? ownerUidOf(cached, this.host.settings.prefix) !== undefined && !cache?.wasDeleted(cached)
      : this.owners.isAbsent(kind, ref);
    return isKnown ? cached : this.api.get(kind, ref);
  }
}
