import { randomBytes } from 'node:crypto';
import { BoundedMap } from '../common/bounded-map.js';
import { messageOf } from '../common/errors.js';
import type { Marks } from '../common/names.js';
import { noEdits, type PendingEdits } from '../context/edits.js';
import type { HandlerHost } from '../context/host.js';
import { own } from '../diff/json.js';
import type { Store, WatchedKind } from '../handlers/definition.js';
import { hasCode, isRefusal } from '../kube/api-error.js';
import { resourceName } from '../kube/kind.js';
import type { KubeObject } from '../kube/object.js';
import type { RequestOptions } from '../kube/resource.js';
import { rememberedText } from '../plan/entry.js';
import { type Placement, type PlacementFacts, placeState, type Refusal } from '../plan/placement.js';
import type { Loaded } from '../plan/types.js';
import type { ExternalCache } from '../state/external-cache.js';
import { Forms } from '../state/form.js';
import { latestState, type Stored } from '../state/load.js';
import {
  isStatePruned,
  LARGEST_ON_OBJECT,
  type ObjectPlace,
  objectPlaces,
  stateOn,
  statePatch,
} from '../state/on-object.js';
import { encodeState, type State, serialOf, uidOf } from '../state/state.js';
import { hasResults, withoutResults } from '../state/withheld.js';
import type { Entry } from './entries.js';
import type { KindPlugin } from './kind-plugin.js';
import { Gone, type Writer } from './writer.js';

export interface Save {
  readonly entry: Entry;
  readonly writer: Writer;
  readonly state: State;
  /** A handler's edits, whose status is yet to be written. */
  readonly edits: PendingEdits | undefined;
  readonly isGone: boolean;
  readonly options: RequestOptions;
}

interface Refused {
  readonly refusal: Refusal;
  readonly why: string;
}

/** Loads and saves the state of one kind's objects, in whichever store has it or will take it. */
export class StateStore {
  /**
   * The uids that it has cleaned up after, and whether a watch had shown the object. A write that a frozen replica had
   * begun may bring their state back.
   */
  readonly ended = new BoundedMap<string, 'seen' | 'unseen'>(10_000);
  #store: Store;
  #hasLoggedFallback = false;

  constructor(
    private readonly host: HandlerHost,
    private readonly config: WatchedKind,
    private readonly marks: Marks,
    private readonly external: ExternalCache | undefined,
    private readonly plugins: readonly KindPlugin[],
  ) {
    this.#store = config.store;
  }

  get store(): Store {
    return this.#store;
  }

  async readExternal(entry: Entry, live: boolean, object?: KubeObject): Promise<string | undefined> {
    const { uid, key } = entry;
    if (!this.external) return undefined;
    const { store } = this.external;
    const own = live || store.has(uid) ? await store.read(uid, { live }) : undefined;
    const { presence, serialOnObject, remembered, adopted } = entry.state;
    const isBlank = own === undefined && presence === 'cached' && serialOnObject === 0 && !remembered;
    if (isBlank || !adopted) {
      const subject = { uid, key, resource: resourceName(this.config.kind) };
      const original = this.external.originalOf(subject, isBlank, isBlank ? this.#namedOn(object) : undefined);
      entry.note({ type: 'adopted', original });
    }
    // Read live, since the cache may still hold the state of a namesake that has been cleaned up after.
    return own ?? (entry.state.adopted && store.read(entry.state.adopted, { live: true }));
  }

  /** The uid that the state on the object was written for. */
  #namedOn(object: KubeObject | undefined): string | undefined {
    const place = objectPlaces.find((one) => one === this.config.store);
    return object && place && uidOf(stateOn(object, place, this.marks));
  }

  /** The watch may be slow to tell of a write that got no answer. A later term asks the server anyway. */
  mayHaveSecret({ uid, unansweredIn }: Entry): boolean {
    return unansweredIn?.aborted === false || (this.external?.store.has(uid) ?? false);
  }

  async load(entry: Entry, object: KubeObject | undefined, external: string | undefined): Promise<Loaded> {
    const { copies } = this.host.definition.adopt;
    const memory = rememberedText(entry.state, serialOf(external, entry.uid));
    const latest = object && latestState(object, this.marks, { external, memory }, copies);
    const hasMoved = object && latest && latest.state.apiVersion !== object.apiVersion;
    const stored = hasMoved ? { ...latest, state: await this.#converted(latest.state, object) } : latest;
    if (stored) this.#remember(entry, 'loaded', stored);
    const isPruned = !stored && object !== undefined && isStatePruned(object, this.marks);
    const hasExternal = external !== undefined;
    if (!stored || !(hasExternal || entry.unansweredIn)) return { stored, hasExternal, isPruned };
    const isCopy = this.external?.isCopy(entry.uid) ?? false;
    const facts = stored.place === 'external' ? { isCopy } : { hasOldSecret: !isCopy && this.mayHaveSecret(entry) };
    return { stored: { ...stored, ...facts }, hasExternal, isPruned };
  }

  /** A refusal that it throws is about the edits: state that an object will not take goes to the external store. */
  async save(save: Save): Promise<Stored> {
    const { entry, writer, state, edits, isGone } = save;
    // A false NotFound has had it cleaned up after, and it is owed another cleanup.
    if (!isGone) this.ended.delete(entry.uid);
    const text = encodeState(state);
    const known = { store: this.#store, isGone, hasResults: hasResults(state) };
    const refusals: Refusal[] = [];
    const next = (refused?: Refused): Placement => {
      if (refused) refusals.push(refused.refusal);
      const facts: PlacementFacts = {
        ...known,
        isTerminating: !isGone && writer.object.metadata.deletionTimestamp !== undefined,
        hasStatusEdits: edits !== undefined && edits.status !== noEdits,
      };
      const placement = placeState(facts, refusals);
      // Never an ApiError, which would pass for a refusal of the edits.
      if (!placement) throw new Error(refused?.why);
      if (refused) this.#noteRefusal(refused, placement, save);
      return placement;
    };
    let placement = next();
    for (let refused = await this.#write(placement, text, save); refused; ) {
      placement = next(refused);
      refused = await this.#write(placement, text, save);
    }
    const refusedRest = placement.rest && (await this.#saveWithoutResults(placement.rest, save));
    const { place, cleared } = refusedRest ? next(refusedRest) : placement;
    this.#remember(entry, 'saved', { text, place });
    const isCleared = place === 'memory' || (await this.#clear(cleared, save));
    return { state, text, place, hasOldSecret: !isCleared && this.mayHaveSecret(entry) };
  }

  async remove(entry: Entry, options: RequestOptions): Promise<void> {
    if (this.mayHaveSecret(entry)) await this.external?.store.remove(entry.uid, options);
    entry.unansweredIn = undefined;
  }

  async forms(): Promise<Forms> {
    const fields = this.config.changes.map(({ filter }) => filter.field);
    if (resourceName(this.config.kind) !== 'secrets' || fields.length === 0) return new Forms(fields);
    return new Forms(fields, this.#store === 'memory' ? randomBytes(32) : await this.external?.store.digestKey());
  }

  #remember(entry: Entry, type: 'loaded' | 'saved', stored: Pick<Stored, 'text' | 'place'>): void {
    const isNew = stored.place === 'external' && serialOf(stored.text, entry.uid) !== entry.state.remembered?.serial;
    entry.note({ type, stored, secret: isNew ? this.external?.holderOf(entry.uid, stored.text) : undefined });
  }

  async #converted(state: State, object: KubeObject): Promise<State> {
    const { convertState } = this.plugins.find((plugin) => plugin.convertState) ?? {};
    return convertState ? convertState(state, object, await this.forms()) : state;
  }

  async #write({ place, edits: when }: Placement, text: string, save: Save): Promise<Refused | undefined> {
    const { writer, edits } = save;
    if (when === 'before') await writer.editStatus(edits).catch(unlessGone);
    if (place === 'memory') return undefined;
    if (place === 'external') return this.#saveExternal(text, save);
    const refused = await this.#saveOnObject(place, text, writer, when === 'with' ? edits : undefined);
    if (when === 'after' && !refused) await writer.editStatus(edits).catch(unlessGone);
    return refused;
  }

  async #saveOnObject(
    place: ObjectPlace,
    text: string,
    writer: Writer,
    edits?: PendingEdits,
  ): Promise<Refused | undefined> {
    if (Buffer.byteLength(text) > LARGEST_ON_OBJECT) return { refusal: 'tooLarge', why: 'it is too large' };
    const patch = statePatch(place, this.marks, text);
    try {
      if (place === 'status') await writer.editStatus(edits, patch);
      else await writer.patch(() => patch);
    } catch (error) {
      if (error instanceof Gone) return { refusal: 'gone', why: 'the object is gone' };
      if (!isRefusal(error)) throw error;
      const refusal = /status\.opgen|no status subresource/.test(error.message) ? 'noField' : 'invalid';
      return { refusal, why: `the server refuses it: ${error.message}` };
    }
    const isKept = stateOn(writer.written ?? writer.object, place, this.marks) === text;
    return isKept ? undefined : { refusal: 'dropped', why: 'the server drops it' };
  }

  /** Only after the Secret is written, so that a crash in between does not look like its loss. */
  async #saveWithoutResults(place: ObjectPlace, { entry, writer, state }: Save): Promise<Refused | undefined> {
    const retryToken = own(writer.object.metadata.annotations, this.marks.retryAnnotation);
    const rest = withoutResults(state, `the ${this.external?.store.titleOf(entry.uid)}`, retryToken);
    const present = stateOn(writer.object, place, this.marks);
    if (present === encodeState({ ...rest, serial: serialOf(present, entry.uid) })) return undefined;
    return this.#saveOnObject(place, encodeState(rest), writer);
  }

  async #saveExternal(text: string, { entry, options }: Save): Promise<Refused | undefined> {
    const { uid, key } = entry;
    try {
      await this.external?.store.write({ uid, key, resource: resourceName(this.config.kind) }, text, options);
      return undefined;
    } catch (error) {
      if (!hasCode(error, 403)) entry.unansweredIn = options.signal;
      const why = `cannot store its state in ${this.host.settings.homeNamespace}: ${messageOf(error)}`;
      return { refusal: hasCode(error, 403) ? 'forbidden' : 'failed', why };
    }
  }

  #noteRefusal({ refusal, why }: Refused, { place }: Placement, { writer }: Save): void {
    if (refusal === 'noField') this.#store = 'external';
    if (place === 'memory') {
      const message = `Its cleanup goes on from memory, and would start again after a restart. The operator ${why}`;
      this.host.reports.tell({ level: 'warn', reason: 'StateNotStored', message }, writer.object);
    }
    if (place !== 'external' || refusal === 'gone' || this.#hasLoggedFallback) return;
    const { kind, store } = this.config;
    this.host.log.warn(
      `State of ${resourceName(kind)} goes to Secrets in ${this.host.settings.homeNamespace} where it cannot be kept in ${store}: ${why}`,
    );
    this.#hasLoggedFallback = true;
  }

  /** False if that has failed, which must not fail the save. What stays behind has a lower serial. */
  async #clear(places: Placement['cleared'], { entry, writer, options }: Save): Promise<boolean> {
    try {
      const original = entry.state.adopted;
      if (original) {
        await this.external?.store.remove(original, options);
        const secret = this.external?.store.titleOf(original);
        const message = `Deleted ${secret}, because this object has taken over the state that it held`;
        this.host.reports.tell({ level: 'info', reason: 'StateAdopted', message }, writer.object);
      }
      entry.note({ type: 'adopted', original: undefined });
      for (const place of places) {
        if (place === 'external') await this.remove(entry, options);
        else if (uidOf(stateOn(writer.object, place, this.marks)) === entry.uid)
          await writer.patch(() => statePatch(place, this.marks, null), place === 'status' ? place : undefined);
      }
      return true;
    } catch (error) {
      if (!(error instanceof Gone))
        this.host.log.debug(`Cannot clear the old state of ${entry.key}: ${messageOf(error)}`);
      return false;
    }
  }
}

function unlessGone(error: unknown): void {
  if (!(error instanceof Gone)) throw error;
}
