// With sharding: which replica has which slot, as the annotations of the operator's Lease say it.
import { digest } from '../common/names.js';
import type { Lease } from '../k8s/index.js';
import type { Checkpoint, Checkpoints, Validity } from './checkpoints.js';
import { SLOTS } from './slots.js';

/** Replicas that share the work hold the Lease under one name, which starts so. To any other, that is a leader. */
export const GROUP = 'shards:';
/** The table's revision, and the slots that nobody has. */
export const HEAD = 'opgen.dev/shards';
/** Each member has an annotation of its own, so that no renewal conflicts with another's. */
const MEMBER = `${HEAD}-member-`;

export const annotationOf = (identity: string): string => MEMBER + digest(identity);

export const tableAnnotations = (lock: Lease | undefined): string[] =>
  Object.keys(lock?.metadata.annotations ?? {}).filter((name) => name === HEAD || name.startsWith(MEMBER));

export interface Member {
  readonly identity: string;
  /** Rises with each of its own writes. */
  readonly heartbeat: number;
  readonly isLeaving: boolean;
}

export interface Assignment extends Checkpoints {
  readonly holder: string | undefined;
  /** The table's, when the slot last changed hands. */
  readonly revision: number;
}

export interface Table extends Validity {
  /** Rises with each write that is more than a renewal. */
  readonly revision: number;
  /** In the order of their identities. */
  readonly members: readonly Member[];
  /** One for each slot. */
  readonly slots: readonly Assignment[];
}

/** The slots of one holder. A checkpoint is written once for all that share it. */
interface Held {
  /** The revision of each. */
  readonly slots: Readonly<Record<string, number>>;
  readonly final: readonly number[];
  readonly checkpoints: readonly (Checkpoint & { readonly watch: string; readonly slots: readonly number[] })[];
}

export const byIdentity = (a: Member, b: Member): number => (a.identity < b.identity ? -1 : 1);

/** Undefined if there is none, or if it is damaged. */
export function tableOn(lock: Lease | undefined): Table | undefined {
  const annotations = lock?.metadata.annotations;
  if (!annotations?.[HEAD]) return undefined;
  try {
    const { uid, term, revision, ...free }: Omit<Table, 'members' | 'slots'> & Held = JSON.parse(annotations[HEAD]);
    const slots = new Map(assignmentsIn(free, undefined));
    const members = tableAnnotations(lock).flatMap((name) => {
      if (name === HEAD) return [];
      const { identity, heartbeat, isLeaving, ...held }: Member & Held = JSON.parse(annotations[name] ?? '');
      for (const [slot, assignment] of assignmentsIn(held, identity)) slots.set(slot, assignment);
      return { identity, heartbeat, isLeaving };
    });
    const all = Array.from({ length: SLOTS }, (_, slot) => slots.get(slot) ?? []).flat();
    return all.length === SLOTS ? { uid, term, revision, members: members.sort(byIdentity), slots: all } : undefined;
  } catch {
    return undefined;
  }
}

function assignmentsIn({ slots, final, checkpoints }: Held, holder: string | undefined): [number, Assignment][] {
  return Object.entries(slots).map(([name, revision]) => {
    const slot = Number(name);
    const its = checkpoints.filter(({ slots }) => slots.includes(slot));
    const watches = Object.fromEntries(its.map(({ watch, slots, ...checkpoint }) => [watch, checkpoint]));
    return [slot, { holder, revision, isFinal: final.includes(slot), watches }];
  });
}

/** The same table always gives the same texts. */
export function annotationsOf({ uid, term, revision, members, slots }: Table): Record<string, string> {
  return Object.fromEntries([
    [HEAD, JSON.stringify({ uid, term, revision, ...heldBy(slots, undefined) })],
    ...members.map(({ identity, heartbeat, isLeaving }) => [
      annotationOf(identity),
      JSON.stringify({ identity, heartbeat, isLeaving, ...heldBy(slots, identity) }),
    ]),
  ]);
}

function heldBy(all: Table['slots'], identity: string | undefined): Held {
  const held = [...all.entries()].filter(([, { holder }]) => holder === identity);
  const shared = new Map<string, Checkpoint & { watch: string; slots: number[] }>();
  for (const [slot, { watches }] of held) {
    for (const [watch, checkpoint] of Object.entries(watches)) {
      const text = JSON.stringify([watch, checkpoint]);
      shared.set(text, { watch, ...checkpoint, slots: [...(shared.get(text)?.slots ?? []), slot] });
    }
  }
  return {
    slots: Object.fromEntries(held.map(([slot, { revision }]) => [slot, revision])),
    final: held.filter(([, { isFinal }]) => isFinal).map(([slot]) => slot),
    checkpoints: [...shared].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, checkpoint]) => checkpoint),
  };
}

/** By identity, the slots of each replica that shares the Lease. Under another holder, a table is a leftover. */
export function sharesOn(lock: Lease | undefined): Map<string, number> | undefined {
  const table = lock?.spec.holderIdentity?.startsWith(GROUP) ? tableOn(lock) : undefined;
  const count = (identity: string): number => table?.slots.filter(({ holder }) => holder === identity).length ?? 0;
  return table && new Map(table.members.map(({ identity }) => [identity, count(identity)]));
}
