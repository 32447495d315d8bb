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
import { ownerUidOf } from './claims.js';
import { type Deleter, deleteChild, MOST_TRIES } from './deletions.js';
import { answered } from './evidence.js';
import { immutableFields } from './immutable.js';
import { applyOverObstacles } from './obstacles.js';
import { type ChildFacts, type ChildStep, guarded, nextChildStep } from './plan.js';
import { digestOfStatus, hasUndatedStatus, waitingFor } from './wait.js';
import { digestOf, ensuredOf } from './wanted.js';

export interface Caller extends Required<Deleter> {
  /** It writes as the handler. */
  readonly api: Api;
}

type Found = Omit<ChildFacts, 'isOrphaning' | 'lastOwner' | 'appliedDigest' | 'blocks' | 'isEnsured'>;

/** A child that takes more steps is being changed back by someone after each. */
const MOST_STEPS = 100;

const reasons = new WeakMap<KubeObject, string>();

/** What the object asks for, worked out once for all the children of a run. */
function reasonOf(object: KubeObject): string {
  const reason = reasons.get(object) ?? digestOf([object.metadata.generation, viewOfObject(object, undefined)]);
  reasons.set(object, reason);
  return reason;
}

export class ChildPerformer {
  #live: KubeObject | undefined;
  #found: Found = {};
  #content: Input | undefined;

  /** `make` gives the content for `ensure`. */
  constructor(
    private readonly caller: Caller,
    private readonly child: Child,
    private readonly isEnsured: boolean,
    private readonly make?: () => Input | Promise<Input>,
  ) {}

  async perform(): Promise<KubeObject> {
    const { caller, child, isEnsured } = this;
    const { owners, api } = caller;
    this.#live = await this.#read();
    for (let [steps, conflicts] = [0, 0]; steps < MOST_STEPS; steps++) {
      const live = this.#live;
      const known: ChildFacts = {
        ...this.#found,
        isEnsured,
        isOrphaning: owners.isOrphaning,
        blocks: owners.blocks(child),
        lastOwner: live && owners.formerOwnerOf(live),
        appliedDigest: live && owners.applied.get(this.#idOfApply(live)),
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
        this.#found = { ...this.#found, ...(await this.#take(step, live as KubeObject)) };
      } catch (error) {
        if (known.blocks && owners.noteRefusal(child, error)) continue;
        const isOutdated =
          hasCode(error, 409) ||
          (live && isMissing(error)) ||
          (hasCode(error, 422) && error.message.includes('metadata.uid'));
        if (!isOutdated || ++conflicts === MOST_TRIES) throw error;
        [this.#live, this.#found] = [await api.get(child.kind, child.ref), { hasSentinel: this.#found.hasSentinel }];
      }
    }
    throw new TemporaryError(`${child.kind.kind} ${keyOf(child.ref)} does not keep the metadata that it is given`);
  }

  /** Gives what it has found out. Only `create` and `apply`, and the steps before them, come with no `live` child. */
  async #take(step: Exclude<ChildStep, { type: 'done' | 'wait' | 'refuse' }>, live: KubeObject): Promise<Found> {
    const { caller, child } = this;
    const { owners, api, writes, run } = caller;
    switch (step.type) {
      case 'readOwner':
        return { owners: { ...this.#found.owners, [step.owner.metadata.uid]: await owners.presenceOf(step.owner) } };
      case 'placeSentinel':
        return { hasSentinel: await owners.sentinels.place(child.owner, writes) };
      case 'tie':
        this.#live = await owners.tie(child, live, step, writes);
        return {};
      case 'mark':
      case 'handOverFields':
        this.#live = await api.patch(child.kind, child.ref, step.patch);
        return {};
      case 'create':
        return this.#create(step);
      case 'apply':
        return this.#apply(step, live);
      case 'dryRun':
        return { dryRun: await this.#dryRun(step.manifest) };
      case 'ask':
        return { evidence: await answered(owners, live, step.question, this.#found.evidence ?? {}, run) };
      case 'recreate':
        // Nothing is stored: a run that finds it missing makes it.
        await deleteChild(caller, child.kind, live, step.deletion, child.recreate === 'orphan' ? 'orphan' : undefined);
        this.#live = await api.get(child.kind, child.ref);
        return { refusal: undefined, dryRun: undefined, evidence: undefined };
    }
  }

  async #create({ binding }: Extract<ChildStep, { type: 'create' }>): Promise<Found> {
    const { caller, child } = this;
    const count = this.#pace('ensured', undefined);
    this.#content ??= await this.make?.();
    const made = await caller.api.create(child.kind, ensuredOf(child, this.#content ?? {}, binding));
    count(made);
    // Its content may be random, as a password is, so a second making must leave a trace.
    const log = logFor(caller.owners.host.log, caller.run.object, child.author.handler.id);
    log.info(`Made ${titleOf(made)}, which did not exist`);
    this.#live = made;
    return { isWritten: true };
  }

  async #apply(
    { wanted, entries }: Extract<ChildStep, { type: 'apply' }>,
    live: KubeObject | undefined,
  ): Promise<Found> {
    const { child } = this;
    const { api, owners } = this.caller;
    const count = this.#pace(wanted.digest, live);
    if (live && entries) this.#live = await api.patch(child.kind, child.ref, managedFieldsPatch(live, entries));
    let applied: KubeObject;
    try {
      const manifest = guarded(wanted.manifest, this.#live);
      applied = await applyOverObstacles(api, child.author.managers.fieldManager, child, manifest, this.#live);
    } catch (error) {
      if (!live || !hasCode(error, 422) || error.message.includes('metadata.uid')) throw error;
      const fields = immutableFields(error, live, child.input ?? {});
      if (fields.length === 0) throw error;
      // Fields may have been handed over and back. The refusal holds only if nobody else has edited the child.
      this.#live = await api.get(child.kind, child.ref);
      const { uid, generation } = this.#live?.metadata ?? {};
      return uid === live.metadata.uid && generation === live.metadata.generation ? { refusal: { error, fields } } : {};
    }
    count(applied);
    if (live && live.metadata.generation !== applied.metadata.generation && hasUndatedStatus(applied))
      owners.formerStatuses.set(applied.metadata.uid, digestOfStatus(applied));
    if (wanted.isAppliedTo(applied)) owners.applied.delete(this.#idOfApply(applied));
    else owners.applied.set(this.#idOfApply(applied), wanted.digest);
    this.#live = applied;
    return { isWritten: true };
  }

  /** The server finds that the name is taken only after validation and admission. */
  async #dryRun(manifest: Input): Promise<Found['dryRun']> {
    const { kind, ref } = this.child;
    const options = { ...this.caller.writes, query: { dryRun: 'All', fieldValidation: 'Strict' } };
    try {
      await resourceOf(this.caller.owners.host.client, kind).create(ref.namespace, manifest, options);
    } catch (error) {
      if (hasCode(error, 400, 403, 422)) return error;
      if (!hasCode(error, 409) || error.reason !== 'AlreadyExists') throw error;
    }
    return 'accepted';
  }

  #idOfApply({ metadata }: KubeObject): string {
    return `${metadata.uid} ${this.child.author.managers.fieldManager}`;
  }

  /** Throws if the write must wait. Otherwise, call what it returns with the server's answer. */
  #pace(content: string, live: KubeObject | undefined): (written: KubeObject) => void {
    const { kind, ref, author } = this.child;
    const [{ owners, run }, { handler }] = [this.caller, author];
    if (handler.type !== 'reconcile') return () => {};
    const id = `${handler.id} ${run.object.metadata.uid} ${idOf(kind, ref)}`;
    const write = {
      reason: reasonOf(run.object),
      content,
      over: live?.metadata.resourceVersion,
    };
    const delay = owners.pacer.delayOf(id, write, owners.host.clock.now());
    if (!delay)
      return ({ metadata }) => owners.pacer.count(id, write, metadata.resourceVersion, owners.host.clock.now());
    owners.host.metrics.childWriteDelayed(resourceName(handler.kind), handler.id);
    throw new PacedError(`${resourceName(kind)} ${keyOf(ref)} ${delay.why}`, { delay: `${delay.wait}ms` });
  }

  async #read(): Promise<KubeObject | undefined> {
    const [{ owners, api }, { kind, ref, author }] = [this.caller, this.child];
    const cache = owners.cacheOf(kind);
    const cached = cache?.read(ref);
    // Of what is no child yet, the cache lacks the managedFields, and whatever a transform has dropped.
    const isKnown = cached
      ? ownerUidOf(cached, author.prefix) !== undefined && !cache?.wasDeleted(cached.metadata)
      : owners.isAbsent(kind, ref);
    return isKnown ? cached : api.get(kind, ref);
  }
}
