// One call of `apply` or `ensure`: it does what plan.ts decides, step by step. Nothing is decided here.
import { PacedError, TemporaryError } from '../../handlers/failure.js';
import { type Api, resourceOf } from '../../kube/api.js';
import { hasCode, isMissing } from '../../kube/api-error.js';
import { resourceName } from '../../kube/kind.js';
import { managedFieldsPatch } from '../../kube/managed-fields.js';
import { type KubeObject, keyOf } from '../../kube/object.js';
import { viewOfObject } from '../../state/form.js';
import { logFor } from '../../telemetry/log.js';
import { type Child, type Input, idOf, titleOf } from './child.js';
import { type Deleter, deleteChild, MOST_TRIES } from './deletions.js';
import { answered } from './evidence.js';
import { immutableFields } from './immutable.js';
import { ownerUidOf } from './marks.js';
import { applyOverObstacles } from './obstacles.js';
import { type ChildFacts, type ChildStep, guarded, nextChildStep } from './plan.js';
import { digestOfStatus, hasUndatedStatus, waitingFor } from './wait.js';
import { digestOf, ensuredOf } from './wanted.js';

export interface Caller extends Required<Deleter> {
  /** It writes as the handler. */
  readonly api: Api;
  /** What the run's object asks for, worked out once for all its children. */
  reason?: string;
}

export type Make = () => Input | Promise<Input>;

type Step<Type> = Extract<ChildStep, { type: Type }>;
type Found = Omit<ChildFacts, 'isOrphaning' | 'lastOwner' | 'appliedDigest' | 'blocks' | 'isEnsured'>;

/** A child that takes more steps is being changed back by someone after each. */
const MOST_STEPS = 100;

/** `isEnsured` says that the same run has ensured the child. `make` gives the content for `ensure`. */
export async function perform(caller: Caller, child: Child, isEnsured: boolean, make?: Make): Promise<KubeObject> {
  const { owners, api, writes, run } = caller;
  const { kind, ref, author } = child;
  const idOfApply = ({ metadata }: KubeObject): string => `${metadata.uid} ${author.managers.fieldManager}`;
  let latest = await read(caller, child);
  let found: Found = {};
  let content: Input | undefined;

  /** Gives what it has found out. Only `create` and `apply`, and the steps before them, come with no `live` child. */
  async function take(
    step: Exclude<ChildStep, { type: 'done' | 'wait' | 'refuse' }>,
    live: KubeObject,
  ): Promise<Found> {
    switch (step.type) {
      case 'readOwner':
        return { owners: { ...found.owners, [step.owner.metadata.uid]: await owners.presenceOf(step.owner) } };
      case 'placeSentinel':
        return { hasSentinel: await owners.sentinels.place(child.owner, writes) };
      case 'tie':
        latest = await owners.tie(child, live, step, writes);
        return {};
      case 'mark':
      case 'handOverFields':
        latest = await api.patch(kind, ref, step.patch);
        return {};
      case 'create':
        return create(step);
      case 'apply':
        return apply(step, live);
      case 'dryRun':
        return { dryRun: await dryRun(caller, child, step.manifest) };
      case 'ask':
        return { evidence: await answered(owners, live, step.question, found.evidence ?? {}, run) };
      case 'recreate':
        // Nothing is stored: a run that finds it missing makes it.
        await deleteChild(caller, kind, live, step.deletion, child.recreate === 'orphan' ? 'orphan' : undefined);
        latest = await api.get(kind, ref);
        return { refusal: undefined, dryRun: undefined, evidence: undefined };
    }
  }

  async function create({ binding }: Step<'create'>): Promise<Found> {
    const count = pace(caller, child, 'ensured');
    content ??= await make?.();
    latest = await api.create(kind, ensuredOf(child, content ?? {}, binding));
    count(latest);
    // Its content may be random, as a password is, so a second making must leave a trace.
    logFor(owners.host.log, run.object, author.handler.id).info(`Made ${titleOf(latest)}, which did not exist`);
    return { isWritten: true };
  }

  async function apply({ wanted, entries }: Step<'apply'>, live: KubeObject | undefined): Promise<Found> {
    const count = pace(caller, child, wanted.digest, live);
    if (live && entries) latest = await api.patch(kind, ref, managedFieldsPatch(live, entries));
    try {
      const manifest = guarded(wanted.manifest, latest);
      latest = await applyOverObstacles(api, author.managers.fieldManager, child, manifest, latest);
    } catch (error) {
      if (!live || !hasCode(error, 422) || error.message.includes('metadata.uid')) throw error;
      const fields = immutableFields(error, live, child.input ?? {});
      if (fields.length === 0) throw error;
      // Fields may have been handed over and back. The refusal holds only if nobody else has edited the child.
      latest = await api.get(kind, ref);
      const { uid, generation } = latest?.metadata ?? {};
      return uid === live.metadata.uid && generation === live.metadata.generation ? { refusal: { error, fields } } : {};
    }
    count(latest);
    if (live && live.metadata.generation !== latest.metadata.generation && hasUndatedStatus(latest))
      owners.formerStatuses.set(latest.metadata.uid, digestOfStatus(latest));
    if (wanted.isAppliedTo(latest)) owners.applied.delete(idOfApply(latest));
    else owners.applied.set(idOfApply(latest), wanted.digest);
    return { isWritten: true };
  }

  for (let [steps, conflicts] = [0, 0]; steps < MOST_STEPS; steps++) {
    const live = latest;
    const known: ChildFacts = {
      ...found,
      isEnsured,
      isOrphaning: owners.isOrphaning,
      blocks: owners.blocks(child),
      lastOwner: live && owners.formerOwnerOf(live),
      appliedDigest: live && owners.applied.get(idOfApply(live)),
    };
    const step = nextChildStep(child, live, known);
    if (step.type === 'refuse') throw step.error;
    if (step.type === 'wait') {
      if (child.waiter) throw waitingFor(owners, child, step.child, 'being deleted');
      throw new TemporaryError(`${titleOf(step.child)} is being deleted, and cannot be made again until it is gone`);
    }
    if (step.type === 'done') {
      if (step.note) owners.host.log.info(`${titleOf(step.child)} is left as it is, since ${step.note}`);
      return step.child;
    }
    try {
      found = { ...found, ...(await take(step, live as KubeObject)) };
    } catch (error) {
      if (known.blocks && owners.noteRefusal(child, error)) continue;
      const isOutdated =
        hasCode(error, 409) ||
        (live && isMissing(error)) ||
        (hasCode(error, 422) && error.message.includes('metadata.uid'));
      if (!isOutdated || ++conflicts === MOST_TRIES) throw error;
      [latest, found] = [await api.get(kind, ref), { hasSentinel: found.hasSentinel }];
    }
  }
  throw new TemporaryError(`${kind.kind} ${keyOf(ref)} does not keep the metadata that it is given`);
}

async function read({ owners, api }: Caller, { kind, ref, author }: Child): Promise<KubeObject | undefined> {
  const cache = owners.cacheOf(kind);
  const cached = cache?.read(ref);
  // Of what is no child yet, the cache lacks the managedFields, and whatever a transform has dropped.
  const isKnown = cached
    ? ownerUidOf(cached, author.prefix) !== undefined && !cache?.wasDeleted(cached.metadata)
    : owners.isAbsent(kind, ref);
  return isKnown ? cached : api.get(kind, ref);
}

/** The server finds that the name is taken only after validation and admission. */
async function dryRun({ owners, writes }: Caller, { kind, ref }: Child, manifest: Input): Promise<Found['dryRun']> {
  const options = { ...writes, query: { dryRun: 'All', fieldValidation: 'Strict' } };
  try {
    await resourceOf(owners.host.client, kind).create(ref.namespace, manifest, options);
  } catch (error) {
    if (hasCode(error, 400, 403, 422)) return error;
    if (!hasCode(error, 409) || error.reason !== 'AlreadyExists') throw error;
  }
  return 'accepted';
}

/** Throws if the write must wait. Otherwise, call what it returns with the server's answer. */
function pace(caller: Caller, child: Child, content: string, live?: KubeObject): (written: KubeObject) => void {
  const { pacer, host } = caller.owners;
  const [{ object }, { handler }] = [caller.run, child.author];
  if (handler.type !== 'reconcile') return () => {};
  caller.reason ??= digestOf([object.metadata.generation, viewOfObject(object, undefined)]);
  const id = `${handler.id} ${object.metadata.uid} ${idOf(child.kind, child.ref)}`;
  const write = { reason: caller.reason, content, over: live?.metadata.resourceVersion };
  const delay = pacer.delayOf(id, write, host.clock.now());
  if (!delay) return ({ metadata }) => pacer.count(id, write, metadata.resourceVersion, host.clock.now());
  host.metrics.childWriteDelayed(resourceName(handler.kind), handler.id);
  throw new PacedError(`${resourceName(child.kind)} ${keyOf(child.ref)} ${delay.why}`, { delay: `${delay.wait}ms` });
}
