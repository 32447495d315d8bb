import { BoundedMap } from '../../common/bounded-map.js';
import type { HandlerHost } from '../../context/host.js';
import type { JsonObject } from '../../diff/json.js';
import type { Owner } from '../../handlers/context.js';
import { confirmedGet } from '../../kube/absence.js';
import { createApi, resourceOf } from '../../kube/api.js';
import { hasCode } from '../../kube/api-error.js';
import { kindKey, resourceName, type SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf } from '../../kube/object.js';
import { discover, type RequestOptions } from '../../kube/resource.js';
import type { Cache } from '../../watch/cache.js';
import type { AnyKind, Child } from './child.js';
import type { ChildFacts, ChildStep } from './plan.js';
import { Sentinels } from './sentinels.js';
import type { Cascade } from './verdict.js';

/** What keeps a write from being made once this replica may make none. */
export type Writes = Pick<RequestOptions, 'guard' | 'signal'>;

type Pair = Pick<Child, 'owner'> & { readonly kind: SomeKind };

const MOST_CASCADES = 10_000;
/** The server's admission learns of a new CRD within half of this. */
const UNKNOWN_KIND_WAIT = 60_000;

/** What is known of owners, and the requests that tie children to them. */
export class Ownership {
  /** By an owner's uid, how it was seen to be deleted. */
  readonly cascades = new BoundedMap<string, Cascade>(MOST_CASCADES);
  readonly sentinels: Sentinels;
  /** By the kinds of owner and child, until when the server refuses `blockOwnerDeletion`. */
  readonly #refusedUntil = new Map<string, number>();

  constructor(
    readonly host: HandlerHost,
    protected readonly caches: ReadonlyMap<string, Cache>,
  ) {
    this.sentinels = new Sentinels(host, async (owner) => (await this.presenceOf(owner)) === 'live');
  }

  readonly isOrphaning = (uid: string): boolean => this.cascades.get(uid) === 'orphan';

  /** Whether the server is thought to take `blockOwnerDeletion`. */
  blocks(pair: Pair): boolean {
    return (this.#refusedUntil.get(nameOf(pair)) ?? 0) < Date.now();
  }

  /** Whether the error is a refusal of `blockOwnerDeletion`, which is then no longer sent. */
  noteRefusal(pair: Pair, error: unknown): boolean {
    if (!hasCode(error, 403) || !/blockOwnerDeletion|ownerRef/.test(error.message)) return false;
    if (this.blocks(pair))
      this.host.log.warn(
        `A foreground deletion of a ${pair.owner.kind} will not wait for its ${pair.kind.plural}. Apply the roles from deploy/, and restart: ${error.message}`,
      );
    const wait = error.message.includes('RESTMapping') ? UNKNOWN_KIND_WAIT : Infinity;
    this.#refusedUntil.set(nameOf(pair), Date.now() + wait);
    return true;
  }

  async tie(
    { kind, owner }: Pair,
    live: KubeObject,
    { patch, news, orphanedBy }: Extract<ChildStep, { type: 'tie' }>,
    writes: Writes,
  ): Promise<KubeObject> {
    // This child may be the first sign that its siblings elsewhere were to stay too.
    if (orphanedBy) this.cascades.set(orphanedBy, 'orphan');
    const tied = await this.patch(kind, live, patch, writes);
    if (news) this.host.reports.tell({ level: 'info', reason: 'ChildAdopted', message: news }, owner as KubeObject);
    return tied;
  }

  /** As the operator, and not as a handler, whose next apply would undo it. */
  async patch(kind: SomeKind, live: KubeObject, patch: JsonObject, writes: Writes): Promise<KubeObject> {
    const api = createApi(this.host.client, { fieldManager: this.host.settings.prefix, writes });
    const patched = await api.patch(kind as AnyKind, live.metadata, patch);
    this.caches.get(kindKey(kind))?.absorb(patched);
    return patched;
  }

  /** Those that have that very object. */
  cachesWith({ metadata }: Owner): Cache[] {
    return [...this.caches.values()].filter((cache) => cache.snapshot(keyOf(metadata))?.uid === metadata.uid);
  }

  /** The object with this uid, in that namespace or in none, if its kind is watched. */
  cachedAs({ name, namespace, uid }: Owner['metadata']): KubeObject | undefined {
    const snapshots = [...this.caches.values()].flatMap((cache) =>
      [keyOf({ name, namespace }), name].map((key) => cache.snapshot(key)),
    );
    return snapshots.find((snapshot) => snapshot?.uid === uid)?.content();
  }

  /** The main cache of a kind, as in `widgets.example.com`. */
  cacheNamed(resource: string | undefined): Cache | undefined {
    return [...this.caches.values()].find(({ kind }) => resourceName(kind) === resource);
  }

  /** That very object as the server has it now, or undefined if it is gone. `resource` is its kind's name, if known. */
  async readOwner({ apiVersion, kind: name, metadata }: Owner, resource?: string): Promise<KubeObject | undefined> {
    // Any version will do: the one that a child names may no longer be served.
    const [, group = ''] = apiVersion.split('/').reverse();
    const isIt = (kind: SomeKind): boolean => kind.group === group && kind.kind === name;
    const kind =
      [...this.caches.values()].map(({ kind }) => kind).find(isIt) ??
      this.cacheNamed(resource)?.kind ??
      (await discover(this.host.client, apiVersion)).find(isIt);
    if (!kind)
      throw new Error(`the server has no ${name} in ${apiVersion}, so it cannot say whether the owner is gone`);
    const live = await confirmedGet(resourceOf(this.host.client, kind), metadata, { signal: this.host.signal });
    return live?.metadata.uid === metadata.uid ? live : undefined;
  }

  async presenceOf(owner: Owner): Promise<NonNullable<ChildFacts['owners']>[string]> {
    const live = await this.readOwner(owner).catch((error) => {
      // No right is asked for an owner of a kind that the operator does not watch.
      if (!hasCode(error, 403) || this.cachesWith(owner).length > 0) throw error;
      return owner as KubeObject;
    });
    return live ? (live.metadata.deletionTimestamp ? 'terminating' : 'live') : 'gone';
  }
}

const nameOf = ({ kind, owner }: Pair): string => `${owner.apiVersion} ${owner.kind} ${kindKey(kind)}`;
