import type { Entry } from '../../runtime/controller/entries.js';
import { objectFromState } from '../../runtime/controller/existence.js';
import type { TurnIo } from '../../runtime/controller/loop.js';
import { isEmpty, type JsonObject, overlay } from '../../runtime/diff/json.js';
import { isLater } from '../../runtime/kube/object.js';
import { handoverFor, isEchoHarmless, isGone, rememberedText } from '../../runtime/plan/entry.js';
import { afterStep } from '../../runtime/plan/next-action.js';
import { placeState, type Refusal } from '../../runtime/plan/placement.js';
import { finalizerPatch } from '../../runtime/plan/situation.js';
import { committed } from '../../runtime/plan/stored-state.js';
import {
  type Action,
  type Commit,
  type Decision,
  type Input,
  newTurn,
  type Outcome,
  type Rest,
  type Run,
  type Turn,
} from '../../runtime/plan/types.js';
import { Version } from '../../runtime/plan/version.js';
import { latestState } from '../../runtime/state/load.js';
import { isStatePruned, statePatch } from '../../runtime/state/on-object.js';
import { encodeState, StateError } from '../../runtime/state/state.js';
import type { Replica } from './replica.js';
import { isInScope, marks, type Stored, type ThingObject } from './stored.js';
import type { World } from './world.js';

export class Crash extends Error {}
export class WriteFailed extends Error {}

const MOST_ACTIONS = 200;

/** The loop's reads, writes and handlers, on an object in memory. The world may do anything before each action. */
export class TurnInMemory implements TurnIo {
  readonly world: World;
  readonly stored: Stored;
  object: ThingObject | undefined;
  version: Version | undefined;
  edits: Input['edits'] = [];
  /** The running handler's edits. */
  pending: { main?: JsonObject; status?: JsonObject | undefined } = {};
  actions = 0;
  isUndisturbed = true;
  hasWritten = false;
  mayBeStale: boolean;

  constructor(
    readonly replica: Replica,
    readonly entry: Entry,
  ) {
    [this.world, this.stored] = [replica.world, replica.stored];
    this.object = (entry.isCached ? replica.cached : entry.last)?.object();
    this.mayBeStale = replica.isStale && entry.state.verifiedIn !== replica.term && replica.kind.changes.length > 0;
  }

  writesInFlight() {
    return undefined;
  }

  versionOf(object: ThingObject) {
    if (this.version?.object !== object) this.version = new Version(object, this.replica.kind);
    return this.version;
  }

  decide<A>(turn: Turn, rules: (input: Input) => Decision<A>) {
    const { replica, entry } = this;
    if (replica.cached && this.object && isLater(replica.cached.resourceVersion, this.object.metadata.resourceVersion))
      [this.object, this.isUndisturbed, this.hasWritten] = [replica.cached.object<ThingObject>(), false, false];
    const decision = rules({
      kind: replica.kind,
      store: replica.store,
      now: this.stored.now,
      may: replica.may,
      mayBeStale: this.mayBeStale,
      presence: entry.state.presence,
      handover: handoverFor(entry.state),
      version: this.object && this.versionOf(this.object),
      edits: this.edits,
      isUndisturbed: this.isUndisturbed,
      isEchoHarmless: this.isUndisturbed && this.hasWritten && isEchoHarmless(entry.state, replica.store),
      hasStoppingTasks: replica.hasStoppingTasks,
      hasLeftovers: this.world.hasLeftovers,
      usage: this.world.usage,
      isHeldBack: this.world.isHeldBack,
      memory: entry.state.memory,
      turn,
    });
    this.edits = [];
    entry.note({ type: 'decided', memory: decision.memory });
    for (const notice of decision.notices) this.world.notice(notice);
    return decision;
  }

  admit(run: Run) {
    const isHeldBack = this.world.holdsBack(run);
    // As if its turn in the line came at once.
    this.replica.isQueued ||= isHeldBack;
    return isHeldBack ? undefined : run;
  }

  rest(action: Rest) {
    this.entry.note({ type: 'rested', atVersion: action.atVersion });
    return action;
  }

  async backOff(error: unknown) {
    if (!(error instanceof WriteFailed)) throw error;
  }

  /** Lets the world have its say. */
  pause(label: string) {
    if (++this.actions > MOST_ACTIONS) throw new Error('The turn does not end');
    const { fails } = this.world.before(label) ?? {};
    if (this.replica.isDead) throw new Crash();
    if (fails && !/^(run|read|load|wait)/.test(label)) throw new WriteFailed();
  }

  async perform(action: Exclude<Action, Rest>, turn: Turn): Promise<Turn> {
    const { replica, stored, world } = this;
    if (action.type === 'run') return this.run(action.run, turn);
    this.pause(action.type);
    const { running, ended } = turn;
    switch (action.type) {
      case 'readLive':
        world.log('read');
        return turn.found ? this.verify() : this.locate(turn);
      case 'loadState':
        if (action.isLive) world.log('read state');
        return { ...turn, loaded: this.load() };
      case 'patchObject':
        this.patchObject(turn);
        return { ...turn, ended: ended && { ...ended, next: 'commit' } };
      case 'commit': {
        const written = this.commit(action, turn);
        if (running && ended) world.ended(running.run, ended.outcome);
        return { ...written, ended: ended && { ...ended, next: 'nothing' } };
      }
      case 'saveState':
        return this.commit(action, turn);
      case 'addFinalizer':
      case 'removeFinalizer': {
        const wanted = action.type === 'addFinalizer' ? marks.finalizer : undefined;
        const patch = wanted && world.stripsFinalizers ? {} : finalizerPatch(stored.last, action.ours, wanted);
        this.patch(wanted ? 'add finalizer' : 'remove finalizer', patch);
        return turn;
      }
      case 'showDeletion':
        world.log(`show: ${action.message}`);
        return turn;
      case 'waitForTasks':
        world.log('wait for tasks');
        replica.hasStoppingTasks = false;
        return turn;
      case 'removeLeftovers':
        world.log('remove leftovers');
        world.hasLeftovers = false;
        return turn;
      case 'removeState':
        if (!stored.external) return turn;
        replica.renew();
        world.write('remove state');
        stored.external = undefined;
        return turn;
    }
  }

  locate(turn: Turn): Turn {
    const { live } = this.stored;
    if (!live) return { ...turn, found: 'gone' };
    if (isInScope(live)) this.replica.absorb(live, true);
    else this.object = live;
    return { ...turn, found: isInScope(live) ? 'returning' : 'outOfScope' };
  }

  verify() {
    const { replica, stored, entry } = this;
    if (stored.live && replica.term) {
      entry.note({ type: 'verified', term: replica.term });
      this.mayBeStale = false;
      replica.absorb(stored.live);
    } else entry.note({ type: 'foundGone' });
    this.object = (entry.isCached ? replica.cached : entry.last)?.object();
    return newTurn;
  }

  load(): Turn['loaded'] {
    const { external } = this.stored;
    const { entry, replica } = this;
    try {
      if (external)
        this.object ??= objectFromState(this.stored.last, entry, external, replica.kind.forms) as ThingObject;
      const stored = this.object && latestState(this.object, marks, { external, memory: rememberedText(entry.state) });
      if (stored) entry.note({ type: 'loaded', stored });
      const isPruned = !stored && this.object !== undefined && isStatePruned(this.object, marks);
      return { stored, hasExternal: external !== undefined, isPruned };
    } catch (error) {
      if (error instanceof StateError) return error;
      throw error;
    }
  }

  /** A guarded write, which after a conflict is made again on the live version. False if the object is gone. */
  patch(what: string, patch: JsonObject, isEdit = false) {
    const { stored, entry } = this;
    const before = stored.live;
    if (before) {
      this.isUndisturbed &&= before.metadata.resourceVersion === this.object?.metadata.resourceVersion;
      this.object = stored.patch(patch);
      this.hasWritten = this.object !== before;
      if (this.hasWritten) this.world.write(what, before);
      if (!stored.isGone) this.replica.absorb(this.object);
      if (isEdit) this.noteOwnWrite(this.object);
      if (isEdit) this.edits = [...this.edits, { before: this.versionOf(before), after: this.versionOf(this.object) }];
    }
    if (stored.isGone) entry.note({ type: 'foundGone' });
    return before !== undefined;
  }

  noteOwnWrite(object: ThingObject) {
    this.entry.note({ type: 'handlerWrote', object, kind: this.replica.kind });
  }

  async run(run: Run, given: Turn): Promise<Turn> {
    let turn = given;
    this.world.started(run, this.replica);
    const script = this.world.scriptFor(run);
    let steps = run.steps ?? {};
    this.pending = {};
    if (script.step && !steps[script.step]) {
      this.world.stepRan(run, script.step);
      steps = { ...steps, [script.step]: [] };
      const { action, turn: planned } = this.decide(turn, (input) => afterStep(input, steps));
      turn = action ? this.commit(action, planned) : planned;
      if (action?.toStore) this.world.stepStored(run);
    }
    const { status, ...main } = script.patch ?? {};
    const wrote = [...(script.wrote ?? [])];
    const sentPatches = script.send && this.stored.live ? [script.send] : [];
    for (const patch of sentPatches) {
      const sent = this.stored.patch(patch);
      this.world.write('send');
      this.replica.absorb(sent);
      this.noteOwnWrite(sent);
      wrote.push(`u@${sent.metadata.resourceVersion}`);
    }
    this.pause(`run ${run.handler.id}`);
    this.pending = { main, status: status as JsonObject | undefined };
    const { failIn, waiting, requeueIn, isAborted } = script;
    const retryAt = failIn === Infinity ? undefined : this.stored.now + (failIn ?? 1000);
    const outcome: Outcome = isAborted
      ? { type: 'unfinished', steps }
      : failIn !== undefined || run.filterError
        ? { type: 'failure', steps, error: 'failed', retryAt }
        : waiting === undefined
          ? { type: 'success', requeueIn }
          : { type: 'waiting', steps, reason: waiting, requeueIn };
    return { ...turn, ended: { outcome, next: script.patch ? 'patchObject' : 'commit', wrote, sentPatches } };
  }

  patchObject(turn: Turn) {
    const { main = {} } = this.pending;
    if (isEmpty(main) || isGone(this.entry.state, turn)) return;
    if (this.patch('patch', main, true) && this.hasWritten) this.world.ownVersion(this.stored.last);
  }

  /** Writes the handler's status edits, if there are any, and `state` in the same request. */
  patchStatus(state?: JsonObject) {
    const { status } = this.pending;
    this.pending.status = undefined;
    const what = [status && 'status', state && 'state'].filter(Boolean).join('+');
    return !what || this.patch(what, overlay(status ? { status } : {}, state ?? {}), Boolean(status));
  }

  commit(commit: Commit, turn: Turn, refused: Refusal[] = []): Turn {
    const { toStore: state } = commit;
    const facts = { store: this.replica.store, isGone: isGone(this.entry.state, turn) };
    const placement = placeState({ ...facts, isTerminating: false, hasResults: false, hasStatusEdits: false }, refused);
    if (!state || !placement) {
      if (!facts.isGone) this.patchStatus();
      return committed(turn, commit, undefined);
    }
    const { place, edits, cleared } = placement;
    const text = encodeState(state);
    if (edits === 'before') this.patchStatus();
    if (place === 'status' && !this.patchStatus(statePatch(place, marks, text)))
      return this.commit(commit, turn, ['gone']);
    if (place === 'external') {
      this.world.write('external state');
      this.stored.external = text;
    }
    if (cleared.includes('external')) this.stored.external = undefined;
    this.entry.note({ type: 'saved', stored: { text, place } });
    this.world.stateStored(this.replica, this.object as ThingObject);
    return committed(turn, commit, { state, text, place });
  }
}
