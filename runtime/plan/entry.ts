// An object's life between its turns: what this process keeps of it, and what each piece of news makes of that.
import { backoff } from '../common/time.js';
import type { Store } from '../handlers/definition.js';
import { isLater, type KubeObject } from '../kube/object.js';
import type { Term } from '../peering/gate.js';
import { textIn } from '../state/external.js';
import type { Stored } from '../state/load.js';
import { objectPlaces, stateOn } from '../state/on-object.js';
import { serialOf } from '../state/state.js';
import type { Snapshot } from '../watch/snapshot.js';
import type { CacheChange } from '../watch/store.js';
import { type Deletion, handoverAtTakeover, type Takeover } from './handover.js';
import { forNewTerm, withOwnWrite } from './memory.js';
import { woken } from './reconcile.js';
import { blankMemory, type Handover, type KindPlan, type Memory, type Rest, type Turn } from './types.js';

/** How long the watch gets to confirm that an object is gone. */
const RECHECK_VANISHED = 5000;
const LONGEST_HOLD = 900_000;

interface Kept {
  readonly memory: Memory;
  /** Stored state, wherever the cache could not give it back after a wipe: its text, or the Secret that holds that. */
  readonly remembered: { readonly serial: number; readonly source: string | Snapshot } | undefined;
  /** The serial of the state that was last seen on the object. */
  readonly serialOnObject: number;
  /** The uid in the copied external state that it goes on from, until it has its own. */
  readonly adopted: string | undefined;
  /** It has passed some change handler's name, label and annotation filters. */
  readonly hasMatched: boolean;
  /** The term in which it was read live, after which the cache cannot be behind. */
  readonly verifiedIn: Term | undefined;
  /** Errors of the operator's own. */
  readonly errorsInARow: number;
  /** How often its handlers have blocked the event loop past the Lease, at this generation. */
  readonly blocks: { readonly count: number; readonly generation: number | undefined } | undefined;
}

interface Cached extends Kept {
  readonly presence: 'cached';
  /** A version of the operator's own making that calls for no turn. Null: no turn that has begun may name one. */
  readonly restsAt: string | undefined | null;
}

interface Vanished extends Kept {
  readonly presence: 'vanished';
  /** When to ask the server again. The end of the turn sets it. */
  readonly recheckAt: number | undefined;
}

interface Absent extends Kept {
  readonly presence: 'deleted' | 'missing' | 'orphan';
  /** Its last version, and when it went. */
  readonly last: Snapshot | undefined;
  readonly deletion: Deletion | undefined;
  /** For the present term, or the last. */
  readonly handover: Handover | undefined;
}

export type EntryState = Cached | Vanished | Absent;

export type News =
  /** `isMatch` counts only until the entry `hasMatched`. */
  | { type: 'changed'; change: CacheChange<KubeObject>; isMatch: boolean; kind: Pick<KindPlan, 'changes' | 'marks'> }
  /** It follows `changed`, for an object that leaves the cache during a term. */
  | { type: 'leftInTerm'; term: Term; isCaughtUp: boolean; takeover: Takeover | undefined }
  /** The server's history has its deletion, which no watch of this process has told of. */
  | { type: 'recalled'; last: Snapshot; deletion: Deletion }
  | { type: 'termBegan'; takeover?: Takeover | undefined }
  | { type: 'woken'; handlerId: string; cause: string | undefined }
  | { type: 'handlerWrote'; object: KubeObject; kind: Pick<KindPlan, 'changes'> }
  | { type: 'blocked'; generation: number | undefined; leaseDuration: number; now: number }
  | { type: 'verified'; term: Term }
  | { type: 'rechecked'; live: KubeObject | undefined }
  | { type: 'decided'; memory: Memory }
  | { type: 'loaded' | 'saved'; stored: Pick<Stored, 'text' | 'place'>; secret?: Snapshot | undefined }
  | { type: 'adopted'; original: string | undefined }
  | { type: 'rested'; atVersion: string | undefined }
  | { type: 'turnEnded'; now: number }
  /** `stateChanged`: its external state has gone, or turned out a copy. That makes no new version. */
  | { type: 'stateChanged' | 'turnBegan' | 'foundGone' | 'failed' | 'recovered' };

/** How every entry begins: known by nothing but its name and uid. */
export const orphan: EntryState = absent('orphan', undefined, undefined, {
  memory: blankMemory,
  remembered: undefined,
  serialOnObject: 0,
  adopted: undefined,
  hasMatched: false,
  verifiedIn: undefined,
  errorsInARow: 0,
  blocks: undefined,
});

/** What the news makes of the entry of the object with this uid. */
export function advance(entry: EntryState, news: News, uid: string): EntryState {
  switch (news.type) {
    case 'changed':
      return changed(entry, news);
    case 'leftInTerm': {
      if (isCached(entry)) return entry;
      // Versions of two kinds compare only within one etcd, so that of the Lease is the last resort.
      const { since } = news.term.origin;
      const isAfterLease = entry.presence === 'deleted' && since && isLater(entry.deletion?.by ?? since, since);
      const isOurs = news.isCaughtUp || entry.verifiedIn === news.term || isAfterLease;
      return { ...entry, handover: isOurs ? 'unhandled' : handoverAtTakeover(entry.deletion, news.takeover) };
    }
    case 'recalled': {
      if (isCached(entry)) return entry;
      const presence = entry.presence === 'deleted' ? 'deleted' : 'missing';
      return { ...entry, presence, last: news.last, deletion: news.deletion };
    }
    case 'termBegan':
      if (isCached(entry)) return due(entry, forNewTerm(entry.memory));
      return { ...entry, handover: handoverAtTakeover(entry.deletion, news.takeover) };
    case 'woken':
      return due(entry, woken(entry.memory, news.handlerId, news.cause));
    case 'handlerWrote':
      if (!news.kind.changes.some(({ type }) => type === 'update' || type === 'field')) return entry;
      return { ...entry, memory: withOwnWrite(entry.memory, news.object) };
    case 'blocked': {
      const blocks = { count: (entry.blocks?.count ?? 0) + 1, generation: news.generation };
      const min = 2 * news.leaseDuration;
      const heldUntil = news.now + backoff(blocks.count, { min, max: Math.max(min, LONGEST_HOLD) }, 0);
      return { ...entry, blocks, memory: { ...entry.memory, heldUntil } };
    }
    case 'stateChanged':
      return entry.presence === 'cached' ? { ...entry, restsAt: null } : entry;
    case 'turnBegan':
      return entry.presence === 'cached' && entry.restsAt === null ? { ...entry, restsAt: undefined } : entry;
    case 'verified':
      return { ...entry, verifiedIn: news.term };
    case 'foundGone':
      return entry.presence === 'cached' ? { presence: 'vanished', recheckAt: undefined, ...kept(entry) } : entry;
    case 'rechecked': {
      if (entry.presence !== 'vanished') return entry;
      if (news.live?.metadata.uid !== uid) return { ...entry, recheckAt: undefined };
      // A Pod outlives its last finalizer by its grace period.
      const { deletionTimestamp, finalizers } = news.live.metadata;
      if (deletionTimestamp && !finalizers?.length) return { ...entry, recheckAt: Infinity };
      return cached({ ...entry, memory: forNewTerm(entry.memory) });
    }
    case 'decided':
      return { ...entry, memory: news.memory };
    case 'loaded':
    case 'saved': {
      const { text, place } = news.stored;
      const isElsewhere = news.type === 'loaded' ? place === 'external' : serialOf(text, uid) > entry.serialOnObject;
      return isElsewhere ? remembering(entry, text, uid, news.secret) : entry;
    }
    case 'adopted':
      return { ...entry, adopted: news.original };
    case 'failed':
      return { ...entry, errorsInARow: entry.errorsInARow + 1 };
    case 'recovered':
      return entry.errorsInARow > 0 ? { ...entry, errorsInARow: 0 } : entry;
    case 'rested':
      return entry.presence === 'cached' && entry.restsAt !== null ? { ...entry, restsAt: news.atVersion } : entry;
    case 'turnEnded':
      if (entry.presence !== 'vanished') return entry;
      return { ...entry, recheckAt: entry.recheckAt ?? news.now + RECHECK_VANISHED };
  }
}

function changed(before: EntryState, { change, isMatch, kind }: News & { type: 'changed' }): EntryState {
  const { snapshot, object, previous, gone, span } = change;
  let entry = before;
  if (gone) entry = absent(gone, snapshot, span && { uid: snapshot.uid, ...span }, entry);
  // No event but its deletion ends `vanished`: the versions that come until then are from the past.
  else if (!isCached(entry)) entry = cached(entry);
  // Someone who mends or deletes the object need not wait.
  if (entry.blocks && entry.blocks.generation !== object.metadata.generation)
    entry = { ...entry, blocks: undefined, memory: { ...entry.memory, heldUntil: 0 } };
  if (isMatch && !entry.hasMatched) {
    const memory = previous ? { ...entry.memory, unmatched: previous.json } : entry.memory;
    entry = { ...entry, hasMatched: true, memory };
  }
  if (kind.changes.length === 0) return entry;

  // Every replica rescues the state that a change has wiped from the object, or set back.
  const { uid } = snapshot;
  const textsOn = (version: KubeObject): (string | undefined)[] =>
    objectPlaces.map((place) => stateOn(version, place, kind.marks));
  const serial = Math.max(...textsOn(object).map((text) => serialOf(text, uid)));
  if (previous && serial < entry.serialOnObject)
    for (const text of textsOn(previous.content())) entry = remembering(entry, text ?? '', uid);
  const remembered = serial < (entry.remembered?.serial ?? 0) ? entry.remembered : undefined;
  return { ...entry, serialOnObject: serial, remembered };
}

function remembering(entry: EntryState, text: string, uid: string, secret?: Snapshot): EntryState {
  const serial = serialOf(text, uid);
  return serial > (entry.remembered?.serial ?? 0)
    ? { ...entry, remembered: { serial, source: secret ?? text } }
    : entry;
}

/** The text of the state that it remembers, if that is later than the `known` serial. */
export function rememberedText({ remembered }: EntryState, known = 0): string | undefined {
  if (!remembered || remembered.serial <= known) return undefined;
  return typeof remembered.source === 'string' ? remembered.source : textIn([remembered.source.content()]);
}

const due = (entry: EntryState, memory: Memory): EntryState =>
  entry.presence === 'cached' && entry.restsAt ? { ...entry, memory, restsAt: undefined } : { ...entry, memory };

/** Field by field: a literal with a spread in it takes more memory, and nearly every object has this state. */
function cached(entry: Kept): Cached {
  const { memory, remembered, serialOnObject, adopted, hasMatched, verifiedIn, errorsInARow, blocks } = entry;
  return {
    presence: 'cached',
    restsAt: null,
    memory,
    remembered,
    serialOnObject,
    adopted,
    hasMatched,
    verifiedIn,
    errorsInARow,
    blocks,
  };
}

function kept(entry: Kept): Kept {
  const { presence, restsAt, ...rest } = cached(entry);
  return rest;
}

function absent(presence: Absent['presence'], last: Absent['last'], deletion: Absent['deletion'], entry: Kept): Absent {
  return { presence, last, deletion, handover: undefined, ...kept(entry) };
}

export const isCached = (entry: EntryState): entry is Cached | Vanished =>
  entry.presence === 'cached' || entry.presence === 'vanished';

/** Whether a turn has no object to write to. */
export const isGone = ({ presence }: EntryState, { found }: Turn): boolean =>
  found === 'gone' || presence === 'deleted' || presence === 'vanished';

export const needsTurn = (entry: EntryState, cachedVersion: string | undefined): boolean =>
  entry.presence !== 'cached' || !entry.restsAt || entry.restsAt !== cachedVersion;

export const recheckAt = (entry: EntryState): number =>
  (entry.presence === 'vanished' ? entry.recheckAt : undefined) ?? Infinity;

export const nextTurnAt = (entry: EntryState, rest: Rest): number =>
  Math.min(rest.retryAt, rest.requeueAt, recheckAt(entry));

export const isFinished = (entry: EntryState, { dropsEntry = false }: Rest): boolean => dropsEntry && !isCached(entry);

export const handoverFor = (entry: EntryState): Handover =>
  isCached(entry) ? 'unhandled' : (entry.handover ?? 'unknown');

/** The deletion, if the Lease is to name it as not yet dealt with. */
export const pendingDeletion = (entry: EntryState): Deletion | undefined =>
  !isCached(entry) && (entry.handover ?? 'unhandled') === 'unhandled' ? entry.deletion : undefined;

/** For the echo of a turn's last write. State that belongs on the object and is not there gets another look. */
export const isEchoHarmless = ({ remembered }: EntryState, store: Store): boolean =>
  !remembered || store === 'memory' || store === 'external';
