import { rejectUnknown, UserError } from '../../common/errors.js';
import type { RunPlugin, RunPort } from '../../context/host.js';
import type { ApplyOptions, ChildOptions, Children } from '../../handlers/context.js';
import { TemporaryError } from '../../handlers/failure.js';
import type { ReconcileHandler } from '../../handlers/handler.js';
import { fieldManagersFor } from '../../handlers/names.js';
import { resourceOf } from '../../kube/api.js';
import { kindKey, resourceName, type SomeKind } from '../../kube/kind.js';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/object.js';
import { applyInStages, kindAmong, type Planned } from './apply-all.js';
import { ChildCalls } from './calls.js';
import { type AnyKind, type Author, type Child, type Input, idOf, titleOf } from './child.js';
import { isRemote } from './claims.js';
import { prune, settle } from './deletions.js';
import { formerIdsOf } from './former-handler.js';
import { manifestsIn } from './manifests.js';
import { isOwner } from './marks.js';
import type { OwnerIndex } from './owners.js';
import { type Caller, type Make, perform } from './perform.js';
import { wait } from './wait.js';

const FLAGS = ['keep', 'adopt', 'retain', 'disposable'] as const;

export const prunes = (handler: { readonly type: string }): boolean =>
  handler.type === 'reconcile' && (handler as ReconcileHandler).prune;

/** `children` for one run of a handler. */
export function childrenFor(owners: OwnerIndex, run: RunPort): RunPlugin {
  const { handler, object, api, writes, ownPatches } = run;
  const { definition, settings, clock, client } = owners.host;
  const { prefix } = settings;
  const watched = definition.kinds.find((other) => kindKey(other.kind) === kindKey(handler.kind));
  const handlers = watched ? [...watched.queued, ...watched.background, ...watched.events] : [];
  const siblings = handlers.filter(({ id }) => id !== handler.id);
  const author: Author = { prefix, handler, object, siblings, managers: fieldManagersFor(definition, prefix, handler) };
  const caller: Caller = {
    owners,
    api,
    writes,
    about: object,
    run: { object, ownPatches, startedAt: performance.now() },
  };
  const isReconcile = handler.type === 'reconcile';
  const owns = isReconcile ? (handler as ReconcileHandler).owns : [];
  const isOwned = (kind: SomeKind): boolean => owns.some((other) => resourceName(other) === resourceName(kind));

  const calls = new ChildCalls(clock);
  const asked = new Set<string>();
  const ensured = new Set<string>();
  /** An `applyAll` has not got through, so it is unknown what the handler wants. */
  let isIncomplete = false;

  const children: Children = {
    apply: ((kind: AnyKind, input: Input, options: ApplyOptions = {}) =>
      ask(kind, input.metadata ?? {}, options, input)) as Children['apply'],

    ensure: ((kind: AnyKind, name: string | ObjectRef, make: Make, options: ChildOptions = {}) =>
      ask(kind, typeof name === 'string' ? { name } : name, options, undefined, make)) as Children['ensure'],

    applyAll(given, options = {}) {
      const call = async (): Promise<KubeObject[]> => {
        if (!isReconcile) throw new UserError('applyAll needs on.reconcile, with the kinds of the manifests in owns');
        const planned: Planned[] = [];
        for (const manifest of await manifestsIn(given)) {
          const kind = await kindAmong(client, owns, manifest);
          const its = ((typeof options === 'function' ? options(manifest) : options) ?? {}) as ApplyOptions;
          const child = await checked(kind, manifest.metadata, its, manifest);
          planned.push({ manifest, child, apply: () => children.apply(kind, manifest, its) });
        }
        return applyInStages(planned);
      };
      return calls.follow(call(), false).catch((error) => {
        isIncomplete = true;
        throw error;
      }) as ReturnType<Children['applyAll']>;
    },

    list: (async (kind: AnyKind, options: object = {}) => {
      rejectUnknown(options, [], 'children.list');
      const name = resourceName(resourceOf(client, kind).kind);
      const cache = owners.cacheOf(kind);
      if (!cache) throw new UserError(`children.list needs a watch of ${name}. Name the kind in owns or in resources`);
      if (!cache.isSynced)
        throw new TemporaryError(`The watch of ${name} is not complete yet, so no children are listed`);
      return owners.madeFor(object.metadata.uid, kind);
    }) as Children['list'],

    delete: ((kind: AnyKind, ref: string | ObjectRef, options: object = {}) =>
      calls.follow(remove(kind, typeof ref === 'string' ? { name: ref } : ref, options), false)) as Children['delete'],
  };

  async function remove(kind: AnyKind, given: ObjectRef & { uid?: string }, options: object): Promise<boolean> {
    const late = run.lateness();
    if (late) throw late;
    rejectUnknown(options, [], 'children.delete');
    const resource = resourceOf<KubeObject>(client, kind);
    const { kind: name, namespaced } = await resource.resolve();
    if (!given?.name) throw new UserError(`children.delete needs the name of the ${name}`);
    const ref = {
      name: given.name,
      namespace: namespaced ? (given.namespace ?? object.metadata.namespace) : undefined,
    };
    // If the cache is behind, the child's coming runs the handler again.
    if (isOwned(kind) && owners.isAbsent(kind, ref)) return false;
    const live = await resource.get(ref);
    // A handler may name the child by its own object's metadata.
    if (!live || ![undefined, live.metadata.uid, object.metadata.uid].includes(given.uid)) return false;
    const occasion = { type: 'delete', by: handler.id, uid: object.metadata.uid, isReconcile } as const;
    const { verdict } = await settle(caller, kind, live, occasion);
    if (verdict.type === 'refuse') throw new UserError(`${titleOf(live)} is not deleted, because ${verdict.because}`);
    if (verdict.type === 'putOff')
      throw new TemporaryError(
        `${titleOf(live)} is not deleted yet, since the ${object.kind} has changed during this run`,
      );
    return verdict.type === 'delete';
  }

  function pruner(): () => Promise<boolean> {
    const made = () => owners.madeBy(handler.id, object.metadata.uid);
    const known = new Set(made().map(({ ref }) => ref.uid));
    return async () => {
      if (isIncomplete) return true;
      // What calls for such a child may have come into sight with it, unseen by this run. Its coming starts another.
      for (const { kind, ref } of made()) if (!known.has(ref.uid)) asked.add(idOf(kind, ref));
      return prune(caller, { id: handler.id, owns, spared: asked, formerIds: (child) => formerIdsOf(author, child) });
    };
  }

  function ask(
    kind: AnyKind,
    ref: Partial<ObjectRef>,
    options: ApplyOptions,
    input?: Input,
    make?: Make,
  ): Promise<KubeObject> {
    const call = async (): Promise<KubeObject> => {
      const child = await checked(kind, ref, options, input);
      const id = idOf(kind, child.ref);
      asked.add(id);
      if (!input) ensured.add(id);
      const write = () => perform(caller, child, ensured.has(id), make);
      return options.wait ? wait(owners, child, options.wait, write) : write();
    };
    return calls.follow(call(), isReconcile && Boolean(options.wait || options.recreate));
  }

  async function checked(
    kind: AnyKind,
    { name, namespace: given }: Partial<ObjectRef>,
    options: ApplyOptions,
    input: Input | undefined,
  ): Promise<Child> {
    // The run's prune has not seen it, and the next one would delete it.
    const late = run.lateness();
    if (late) throw late;
    const { owner = object, wait, recreate, retain } = options;
    const resolved = await resourceOf(client, kind).resolve();
    const title = `${resolved.kind} ${name}`;
    if (!name) throw new UserError(`A child ${resolved.kind} needs a name, by which to find it again`);
    rejectUnknown(options, [...FLAGS, 'owner', 'wait', ...(input ? ['recreate'] : [])], `the options for ${title}`);
    if (!isOwner(owner) || !owner.metadata.uid)
      throw new UserError(`The owner of ${title} needs its apiVersion, kind, and metadata with name and uid`);
    if (![undefined, true, false, 'orphan'].includes(recreate))
      throw new UserError(`recreate for ${title} must be true or 'orphan', not ${JSON.stringify(recreate)}`);
    for (const flag of FLAGS)
      if (options[flag] !== undefined && typeof options[flag] !== 'boolean')
        throw new UserError(`${flag} for ${title} must be true or false, not ${JSON.stringify(options[flag])}`);
    const namespace = resolved.namespaced
      ? (given ?? owner.metadata.namespace ?? object.metadata.namespace)
      : undefined;
    const ref = { name, namespace };
    if (isRemote(ref, owner) && !retain && !owners.cacheOf(kind)?.serves(namespace)) {
      throw new UserError(
        `${resolved.kind} ${keyOf(ref)} is outside its owner's namespace, so the operator must watch it to clean it up. Name its kind in owns or in resources, and serve its namespace`,
      );
    }
    const holdsData = kind.plural === 'persistentvolumeclaims' || (kind.plural === 'secrets' && !input);
    const hasChildAsOwner = owner !== object && owners.formerOwnerOf(owner) !== undefined;
    if (holdsData && hasChildAsOwner && !retain && !options.disposable && !owners.cacheOf(kind)) {
      throw new UserError(
        `The owner of ${title} is a child itself, so the operator must watch ${kind.plural} to keep it from being pruned with that. Name its kind in owns or in resources`,
      );
    }
    const waiter = isOwned(kind) && (wait || recreate) ? object.metadata.uid : undefined;
    return { ...options, author, kind: { ...kind, kind: resolved.kind }, ref, owner, input, waiter };
  }

  return Object.assign(calls, { value: run.secrets.followChildren(children) }, prunes(handler) && { finish: pruner() });
}
