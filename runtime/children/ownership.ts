import { BoundedMap } from '../common/bounded-map.js';
import { UserError } from '../common/errors.js';
import type { JsonObject } from '../diff/json.js';
import type { Owner } from '../handlers/context.js';
import { TemporaryError } from '../handlers/failure.js';
import type { Host } from '../handlers/host.js';
import { type Api, createApi, resourceOf } from '../kube/api.js';
import { ApiError, hasCode } from '../kube/api-error.js';
import { kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../kube/object.js';
import type { Propagation } from '../kube/propagation.js';
import { discover, type RequestOptions } from '../kube/resource.js';
import type { Term } from '../peering/gate.js';
import { BySlot } from '../peering/slots.js';
import { isCopy, uidAnnotation } from '../state/copies.js';
import type { EventRecorder } from '../telemetry/events.js';
import { logFor } from '../telemetry/log.js';
import type { Cache } from '../watch/cache.js';
import type { AnyKind, Child } from './child.js';
import {
  type Binding,
  claimOn,
  isBoundAs,
  type Maker,
  makerIn,
  ownerUidOf,
  type Ties,
  takeBackPatch,
  tied,
} from './claims.js';
import { type ChildMark, childRecord, isRetained, ownerLabel, remoteOwnerAnnotation } from './marks.js';
import { assertFree } from './options/adopt.js';

type Tie = Pick<Child, 'kind' | 'ref' | 'owner'> & Partial<Pick<Child, 'adopt' | 'retain'>>;

const MOST_ORPHANED = 10_000;
/** The server's admission learns of a new CRD within half of this. */
const UNKNOWN_KIND_WAIT = 60_000;

/** The requests that tie a child to its owner, untie it or delete it. */
export class Ownership {
  /** The uids of owners that were deleted with their children left to stay. */
  readonly orphaning = new BoundedMap<string, true>(MOST_ORPHANED);
  /** A child goes with its owner's slot. */
  readonly terms = new BySlot<Term>();
  /** By the kinds of owner and child, until when the server refuses `blockOwnerDeletion`. */
  readonly #refusedUntil = new Map<string, number>();

  constructor(
    private readonly host: Host,
    private readonly caches: ReadonlyMap<string, Cache>,
    private readonly events: EventRecorder,
  ) {}

  /** The handler's own labels, annotations and owner references, with those that name the owner. */
  tiesOf(child: Tie, given: Ties): Ties {
    return tied(given, child.ref, child.owner, this.host.settings.prefix, this.#bindingOf(child));
  }

  /** Makes a write that carries `tiesOf`. It is made again if the server takes only other ties. */
  async write(child: Tie, send: () => Promise<KubeObject>): Promise<KubeObject> {
    const { prefix } = this.host.settings;
    const blocks = this.#blocks(child);
    const written = await send().catch((error) => {
      if (!blocks || !hasCode(error, 403) || !/blockOwnerDeletion|ownerRef/.test(error.message)) throw error;
      this.#noteRefusal(pairOf(child), child, error);
      return send();
    });
    if (!isCopy(written, childRecord(prefix))) return written;
    // Slow admission dates a new object so long after its managedFields that it looks like a copy.
    const { uid } = written.metadata;
    return this.#patch(child, { metadata: { uid, annotations: { [uidAnnotation(prefix)]: uid } } }).catch((error) =>
      hasCode(error, 403) ? written : Promise.reject(error),
    );
  }

  /** Adds `blockOwnerDeletion` to a child that was made without it, and that no apply will write again. */
  async block(child: Tie, live: KubeObject): Promise<KubeObject> {
    const { ownerReferences: references = [], resourceVersion } = live.metadata;
    const ours = references.find(({ uid, controller }) => controller && uid === child.owner.metadata.uid);
    // Roles that allow no patch may still allow it on a new child.
    const key = `patch ${pairOf(child)}`;
    if (!ours || ours.blockOwnerDeletion !== undefined || !this.#blocks(child) || this.#isRefused(key)) return live;
    const ownerReferences = references.map((it) => ({ ...it, ...(it === ours && { blockOwnerDeletion: true }) }));
    return this.#patch(child, { metadata: { resourceVersion, ownerReferences } }).catch((error) => {
      if (hasCode(error, 403)) this.#noteRefusal(key, child, error);
      else if (!hasCode(error, 404, 409)) throw error;
      return live;
    });
  }

  /**
   * The object, once it is this owner's child. Undefined if the owner is on its way out and has let go of it. `lastOwner`
   * is the uid that its label had before someone wiped it.
   */
  async claim(given: Tie, maker: Maker, live: KubeObject, lastOwner?: string): Promise<KubeObject | undefined> {
    const { prefix } = this.host.settings;
    const child = { ...given, retain: given.retain ?? isRetained(live, prefix) };
    const { owner, ref } = child;
    const title = `${live.kind} ${keyOf(ref)}`;
    if (live.metadata.deletionTimestamp)
      throw new TemporaryError(`${title} is being deleted, and cannot be made again until it is gone`);
    const labelled = ownerUidOf(live, prefix);
    const claim = claimOn(live, owner, maker, prefix, this.orphaning.has(labelled ?? ''));
    const isBound = isBoundAs(live, owner, prefix, child.retain) && (!child.adopt || labelled === owner.metadata.uid);
    const isOwn = claim === 'tied' || claim === 'untied';
    // The cache may still show a tie that the garbage collector has removed, and an apply would put it back.
    const mayBeLetGo = child.retain ? !isOwn : claim !== 'tied' || this.orphaning.has(owner.metadata.uid);
    if (isBound && !mayBeLetGo) return live;
    const controller = live.metadata.ownerReferences?.find((reference) => reference.controller);
    const isForeign = claim === 'foreign' && (controller || lastOwner !== owner.metadata.uid);
    if (isForeign && child.adopt && !controller) await assertFree(live, (other) => this.read(other));
    else if (isForeign) {
      const whose = controller
        ? `belongs to ${controller.kind} ${controller.name} (uid ${controller.uid})`
        : 'exists and is not a child of this owner';
      const handOver = controller
        ? ''
        : `, set adopt: true, or hand it over with the label ${ownerLabel(prefix)}=${owner.metadata.uid}`;
      throw new UserError(`${title} ${whose}, so it is left alone. Choose another name${handOver}`);
    }
    if (mayBeLetGo && !(await this.#staysLive(owner))) {
      this.host.log.info(`${title} is left as it is, since its ${owner.kind} is being deleted and has let go of it`);
      return undefined;
    }
    if (claim !== 'former' && isBound && !isForeign) return live;
    const news = claim === 'former' ? 'Took back' : isForeign || (child.adopt && !labelled) ? 'Adopted' : undefined;
    return this.#tie(child, maker, live, news).catch(async (error) => {
      // Roles that were written for an earlier release may not allow it, and this owner needs no new tie.
      if (hasCode(error, 403) && labelled === owner.metadata.uid && isBound) return live;
      const latest = hasCode(error, 409) && (await resourceOf(this.host.client, child.kind).get(ref));
      if (!latest) throw error;
      return this.claim(given, maker, latest, lastOwner);
    });
  }

  async #tie(
    child: Tie,
    maker: Maker,
    live: KubeObject,
    news: 'Took back' | 'Adopted' | undefined,
  ): Promise<KubeObject> {
    const { prefix } = this.host.settings;
    const former = ownerUidOf(live, prefix);
    // This child may be the only sign that its siblings elsewhere were to stay too.
    const wasOrphaned = news === 'Took back' && !isCopy(live, childRecord(prefix)) && !isRetained(live, prefix);
    if (former && wasOrphaned) this.orphaning.set(former, true);
    const taken = await this.write(child, () =>
      this.#patch(child, takeBackPatch(live, child.owner, maker, prefix, this.#bindingOf(child), news === 'Adopted')),
    );
    if (news) this.#tell(child.owner, 'ChildAdopted', `${news} ${live.kind} ${keyOf(child.ref)}`);
    return taken;
  }

  /** Does for a child elsewhere what the garbage collector does by removing an owner reference. */
  async release(child: Tie, live: KubeObject): Promise<void> {
    const annotations = { [remoteOwnerAnnotation(this.host.settings.prefix)]: null };
    await this.#patch(child, { metadata: { resourceVersion: live.metadata.resourceVersion, annotations } });
    const { kind, metadata } = child.owner;
    const why = `its owner ${kind} ${keyOf(metadata)} was deleted with its children orphaned`;
    logFor(this.host.log, live).info(`${live.kind} ${keyOf(child.ref)} stays, because ${why}`);
  }

  /** For a handler. The Event is about `about`. */
  delete(
    api: Api,
    kind: SomeKind,
    ref: ObjectRef & { readonly uid: string },
    about: Owner,
    why: string,
    propagation?: Propagation,
  ): Promise<void> {
    return this.#delete(() => api.delete(kind as AnyKind, ref, { propagation }), kind, ref, about, why);
  }

  /** Only as the cache has it: someone may have untied it since, so that it stays. */
  deleteWithOwner({ kind, ref, owner }: Tie, live: KubeObject): Promise<void> {
    const { uid, resourceVersion } = live.metadata;
    const send = () => resourceOf(this.host.client, kind).delete(ref, { uid, resourceVersion }, this.#writesFor(owner));
    // The owner's namespace may have gone with it, and the operator may post no Event about a cluster-scoped object.
    const about = ref.namespace === undefined ? owner : live;
    return this.#delete(send, kind, ref, about, `its owner ${owner.kind} ${keyOf(owner.metadata)} is gone`);
  }

  /** Every child that the runtime deletes goes through here. */
  async #delete(
    send: () => Promise<boolean>,
    kind: SomeKind,
    ref: ObjectRef,
    about: Owner,
    why: string,
  ): Promise<void> {
    const resolved = await resourceOf(this.host.client, kind).resolve();
    const what = `${resolved.kind} ${keyOf(ref)}, because ${why}`;
    try {
      if (await send()) this.#tell(about, 'ChildDeleted', `Deleted ${what}`);
    } catch (error) {
      if (hasCode(error, 409)) return;
      // If the server has acted, no later attempt will find the child.
      if (!(error instanceof ApiError && error.code < 500))
        this.#tell(about, 'ChildDeleted', `May have deleted ${what}. The server has not confirmed it`);
      throw error;
    }
  }

  /** For the writes that no handler makes. */
  #writesFor({ metadata }: Owner): RequestOptions {
    const term = this.terms.of(keyOf(metadata));
    return { guard: term?.assertHeld, signal: term?.over };
  }

  /** Those that have that very object. */
  cachesWith({ metadata }: Owner): Cache[] {
    return [...this.caches.values()].filter((cache) => cache.snapshot(keyOf(metadata))?.uid === metadata.uid);
  }

  /** That very object as the server has it now, or undefined if it is gone. */
  async read({ apiVersion, kind: name, metadata }: Owner): Promise<KubeObject | undefined> {
    // Any version will do: the one that a child names may no longer be served.
    const [, group = ''] = apiVersion.split('/').reverse();
    const isIt = (kind: SomeKind): boolean => kind.group === group && kind.kind === name;
    const kind =
      [...this.caches.values()].map(({ kind }) => kind).find(isIt) ??
      (await discover(this.host.client, apiVersion)).find(isIt);
    if (!kind)
      throw new Error(`the server has no ${name} in ${apiVersion}, so it cannot say whether the owner is gone`);
    const live = await resourceOf(this.host.client, kind).get(metadata, {
      signal: this.terms.of(keyOf(metadata))?.over,
    });
    return live?.metadata.uid === metadata.uid ? live : undefined;
  }

  /** Whether the object that a mark was made for is known to be gone. */
  async isGone({ of, uid }: ChildMark): Promise<boolean> {
    const maker = makerIn(of);
    const cache = [...this.caches.values()].find(({ kind }) => resourceName(kind) === maker.resource);
    if (!cache || cache.snapshot(keyOf(maker))?.uid === uid) return false;
    return cache.resource.get(maker).then(
      (live) => live?.metadata.uid !== uid,
      (error) => (hasCode(error, 403) ? false : Promise.reject(error)),
    );
  }

  /** The cache may lag, and a new tie to an owner that is orphaning its children would get the child deleted. */
  async #staysLive(owner: Owner): Promise<boolean> {
    try {
      const live = await this.read(owner);
      return live !== undefined && !live.metadata.deletionTimestamp;
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      return !this.orphaning.has(owner.metadata.uid);
    }
  }

  #bindingOf(child: Tie): Binding {
    return { blocks: this.#blocks(child), retains: Boolean(child.retain) };
  }

  #blocks(child: Tie): boolean {
    return !this.#isRefused(pairOf(child));
  }

  #isRefused(key: string): boolean {
    return (this.#refusedUntil.get(key) ?? 0) >= Date.now();
  }

  #noteRefusal(key: string, { owner, kind }: Tie, { message }: Error): void {
    if (!this.#isRefused(key))
      this.host.log.warn(
        `A foreground deletion of a ${owner.kind} will not wait for its ${kind.plural}. Apply the roles from deploy/, and restart: ${message}`,
      );
    this.#refusedUntil.set(key, Date.now() + (message.includes('RESTMapping') ? UNKNOWN_KIND_WAIT : Infinity));
  }

  async #patch({ kind, ref, owner }: Tie, patch: JsonObject): Promise<KubeObject> {
    const api = createApi(this.host.client, {
      fieldManager: this.host.settings.prefix,
      writes: this.#writesFor(owner),
    });
    const patched = await api.patch(kind, ref, patch);
    this.caches.get(kindKey(kind))?.absorb(patched);
    return patched;
  }

  #tell(about: Owner, reason: string, message: string): void {
    logFor(this.host.log, about as KubeObject).info(message);
    this.events.record(about as KubeObject, { reason, message });
  }
}

const pairOf = ({ kind, owner }: Tie): string => `${owner.apiVersion} ${owner.kind} ${kindKey(kind)}`;
