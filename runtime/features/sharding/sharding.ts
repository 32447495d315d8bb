import { messageOf } from '../../common/errors.js';
import { digest } from '../../common/names.js';
import { millisecondsOf } from '../../common/settings.js';
import { settlesWithin, sleep } from '../../common/time.js';
import type { KindPort } from '../../controller/kind-context.js';
import type { Host } from '../../handlers/host.js';
import type { Lease } from '../../k8s/index.js';
import { kindKey } from '../../kube/kind.js';
import type { Checkpoints } from '../../peering/checkpoints.js';
import { ABORTED_HANDLERS_LIMIT, type Gate, type Gated, STOPPING, Term, type Trigger } from '../../peering/gate.js';
import { leaseMetadata, renewal } from '../../peering/leases.js';
import { Presence } from '../../peering/presence.js';
import { Renewals } from '../../peering/renewals.js';
import { Roster } from '../../peering/roster.js';
import { BySlot, SLOTS, slotOf } from '../../peering/slots.js';
import { checkpointsOn, GROUP, type Table } from '../../peering/table.js';
import { FORMAT } from '../../state/state.js';
import {
  changesOf,
  type Heartbeats,
  type Holding,
  heartbeatsIn,
  isInTime,
  isMember,
  patchOf,
  tableOf,
  timeToNextWrite,
  type View,
} from './membership.js';
import { deliver, TRIGGERED, Triggers } from './triggers.js';

/** Rises when the table, `slotOf` or the rules in membership.ts change. */
const PROTOCOL = 1;
const MOST_TRIES_TO_LEAVE = 3;

/** One that was declined has no term. */
type Held = { -readonly [Key in keyof Holding]: Holding[Key] } & { readonly term?: Term };

/** Only like replicas share. In a rollout a slot would otherwise go to and fro between two sets of handlers. */
function groupOf({ settings, definition }: Host, scope: string): string {
  const kinds = definition.kinds.map(({ kind, store, changes, queued, background, isProtected }) => {
    const handlers = [...queued, ...background].map(({ type, id }) => `${type} ${id}`);
    // These decide what is left on an object.
    const options = changes.map(({ id, finalizer, filter }) => JSON.stringify([id, finalizer, filter.field]));
    if (isProtected) options.push('protect');
    return [kindKey(kind), store, ...handlers.sort(), ...options.sort()].join();
  });
  const likeness = [FORMAT, settings.prefix, settings.priority, millisecondsOf(settings, 'leaseDuration'), scope];
  return `${GROUP}${PROTOCOL}:${digest(JSON.stringify([...likeness, ...kinds.sort()]))}`;
}

/** Shares the Lease, and the objects, with the other replicas. It does what membership.ts decides. */
export class Sharding implements Gate {
  readonly roster: Roster;
  readonly #presence: Presence;
  readonly #triggers: Triggers;
  readonly #group: string;
  readonly #holdings = new Map<number, Held>();
  /** Those that are over, and of which a handler is still running. Their slots cannot move. */
  readonly #stuck = new Set<Term>();
  readonly #renewals: Renewals;
  readonly #gone = new AbortController();
  #table: Table | undefined;
  #heartbeats: Heartbeats = new Map();
  #heartbeat = 0;
  #isStopping = false;
  #news = new AbortController();

  constructor(
    private readonly host: Host,
    private readonly work: Gated,
    private readonly onStuck: () => void,
    kinds: readonly KindPort[],
  ) {
    this.roster = new Roster(host, () => this.#onChange());
    this.#presence = new Presence(host, this.roster, work);
    this.#triggers = new Triggers((triggers) => deliver(kinds, triggers));
    this.roster.cache.onChange(({ object, gone }) => this.#triggers.receive(object, gone !== undefined));
    // A relist shows nothing of a replica that has sent some and left.
    this.roster.cache.onList(({ position }) => {
      if (position && (this.#triggers.isUsed || this.#isTriggerNoted)) deliver(kinds, undefined);
    });
    this.#group = groupOf(host, this.#presence.scope);
    this.#renewals = new Renewals(this.roster.duration, () => this.#act());
  }

  get slots(): number {
    return [...this.#holdings.values()].filter(({ term }) => term?.isHeld).length;
  }

  get isLeader(): boolean {
    return this.#holdings.get(0)?.term?.isHeld ?? false;
  }

  get isDecided(): boolean {
    return isMember(this.#view) || (this.roster.cache.isSynced && this.#whyStandingBy !== undefined);
  }

  async observe(): Promise<void> {
    void this.roster.cache.run();
    await this.roster.cache.tried;
  }

  forward(trigger: Trigger): void {
    if (this.#gone.signal.aborted) this.#warnOfTriggers(1);
    else this.#triggers.add(trigger);
  }

  async run(stopping: AbortSignal): Promise<void> {
    const { reports, log, signal: closed } = this.host;
    const { subject } = this.roster;
    const presence = this.#presence.keep(this.#gone.signal, this.#triggers);
    closed.addEventListener('abort', () => this.#act());
    stopping.addEventListener('abort', () => {
      this.#isStopping = true;
      this.#act();
    });
    // The slots that it gets on joining would wait for this.
    await settlesWithin(this.work.recalled, this.roster.duration, stopping);
    for (let triesToLeave = 0; !closed.aborted && (!stopping.aborted || isMember(this.#view)); ) {
      this.#act();
      this.#news = new AbortController();
      try {
        await this.#write();
        await this.#noteTrigger();
        reports.recover(subject);
        const untilExpiry = this.roster.nextExpiry - performance.now();
        await sleep(Math.min(timeToNextWrite(this.#view), untilExpiry) + 1, this.#news.signal);
      } catch (error) {
        if (closed.aborted) break;
        reports.raise(subject, messageOf(error));
        if (stopping.aborted && this.slots === 0 && ++triesToLeave === MOST_TRIES_TO_LEAVE) {
          log.warn(`Cannot leave the Lease ${subject.key}, so this replica's slots wait for it to expire`);
          break;
        }
        await sleep(this.roster.retryPause);
      }
    }
    this.#renewals.stop();
    // Handlers that a lost Lease aborted may still be at work.
    await this.work.settled();
    this.#warnOfTriggers(closed.aborted ? 0 : await this.#triggers.flush(2 * this.roster.retryPause));
    if (!closed.aborted)
      await this.#noteTrigger().catch((error) =>
        log.warn(`Cannot write the Lease ${subject.key}: ${messageOf(error)}`),
      );
    this.#gone.abort();
    await presence;
  }

  get #isTriggerNoted(): boolean {
    return this.roster.lock?.metadata.annotations?.[TRIGGERED] !== undefined;
  }

  async #noteTrigger(): Promise<void> {
    const { lock, cache, options } = this.roster;
    if (!this.#triggers.isUsed || this.#isTriggerNoted || !lock?.spec.holderIdentity?.startsWith(GROUP)) return;
    const patch = { metadata: { annotations: { [TRIGGERED]: '' } } };
    cache.absorb(await cache.resource.patch(lock.metadata, patch, options), true);
  }

  get #obstacle(): string | undefined {
    return this.#isStopping ? STOPPING : this.#presence.obstacle;
  }

  get #whyStandingBy(): string | undefined {
    const leader = this.#table ? undefined : this.roster.leader;
    if (this.#obstacle || !leader) return this.#obstacle;
    if (leader === this.#group) return 'the Lease has been deleted, restored or edited, and has to expire';
    return leader.startsWith(GROUP) ? 'replicas with other handlers or settings are active' : `${leader} is active`;
  }

  get #view(): View {
    return {
      identity: this.roster.identity,
      duration: this.roster.duration,
      now: performance.now(),
      sinceRenewal: this.host.signal.aborted ? Infinity : this.#renewals.since(),
      isLeaving: this.#obstacle !== undefined,
      table: this.#table,
      heartbeats: this.#heartbeats,
      ended: this.roster.ended,
      holdings: this.#holdings,
    };
  }

  #onChange(): void {
    const { lock, leader } = this.roster;
    this.#table = tableOf(this.#group, lock);
    this.#heartbeats = heartbeatsIn(this.#table, this.#heartbeats, performance.now());
    this.work.follow(checkpointsOn(lock), !this.#table && leader !== undefined);
    this.#act();
  }

  /** Begins and ends terms. That waits for no request. */
  #act(): void {
    const view = this.#view;
    const { lose, abort, drain, decline, begin } = changesOf(view, (slots) => this.#idleFirst(slots));
    const why = isInTime(view) ? 'The Lease no longer gives this replica its slots' : 'This replica has lost its Lease';
    for (const slot of [...lose, ...abort])
      this.#holdings.get(slot)?.term?.end(this.host.signal.reason ?? new Error(why));
    for (const slot of lose) this.#holdings.delete(slot);

    const cause = this.#obstacle ?? 'another replica is to have its share';
    if (drain.length > 0) this.host.log.info(`Handing over ${drain.length} of ${SLOTS} slots: ${cause}`);
    for (const slot of drain)
      void this.#drain(slot, this.#holdings.get(slot), new Error(`Handling stops because ${cause}`));
    for (const [slot, { revision }] of this.#table?.slots.entries() ?? [])
      if (decline.includes(slot)) this.#holdings.set(slot, { revision, stage: 'drained' });
    const terms = this.#table && begin.length > 0 ? this.#termsFor(begin, this.#table) : [];
    this.#tell();
    const [first, ...others] = terms;
    if (first) this.work.begin([first, ...others]);
    this.#news.abort();
    if (this.#stuck.size > 0 && this.#obstacle && this.slots === 0) this.onStuck();
  }

  #termsFor(slots: readonly number[], table: Table): Term[] {
    const since = this.roster.lock?.metadata.resourceVersion;
    const origin = { isTakeover: true, since, inherited: new BySlot(table.slots.entries()) };
    return slots.map((slot) => {
      const term: Term = new Term(this.#renewals.isInTime, origin, () => this.#renewals.next(term, this.#news), slot);
      const held: Held = { revision: table.slots[slot]?.revision ?? 0, stage: 'active', term };
      this.#holdings.set(slot, held);
      // A term also ends by itself, when it finds its time up.
      term.over.addEventListener('abort', () => {
        if (held.stage !== 'active' || this.host.signal.aborted) return;
        this.#presence.say(`Stopped handling: ${messageOf(term.over.reason)}`, 'warn');
        // Only once its tasks have been told to stop can it wait for them.
        queueMicrotask(() => this.#drain(slot, held, term.over.reason));
      });
      return term;
    });
  }

  async #drain(slot: number, held: Held | undefined, reason: Error): Promise<void> {
    const term = held?.term;
    if (!term || held.stage !== 'active') return;
    held.stage = 'draining';
    const grace = millisecondsOf(this.host.settings, 'shutdownGrace');
    const drained = term.drain(() => this.work.settled(term), grace, reason);
    if (!(await settlesWithin(drained, grace + ABORTED_HANDLERS_LIMIT, this.host.signal))) {
      if (this.host.signal.aborted) return;
      held.stage = 'stuck';
      this.#stuck.add(term);
      if (!this.#obstacle)
        this.host.log.warn(`Slot ${slot} stays with this replica while a handler in it ignores its signal`);
      this.#act();
      await drained;
      this.#stuck.delete(term);
    }
    held.stage = 'drained';
    this.#news.abort();
  }

  #idleFirst(slots: number[]): number[] {
    const busy = new Set(this.work.busyKeys.map(slotOf));
    const immovable = new Set([...this.#stuck].map(({ slot }) => slot));
    // From the end, so that slot 0, whose holder leads, is the last to move.
    const movable = slots.filter((slot) => !immovable.has(slot)).reverse();
    return movable.sort((a, b) => Number(busy.has(a)) - Number(busy.has(b)));
  }

  async #write(): Promise<void> {
    const { name, homeNamespace: namespace } = this.host.settings;
    const { lock, leader, cache, options } = this.roster;
    const [view, renewed] = [this.#view, this.#renewals.begin()];
    const isFree = cache.isSynced && leader === undefined;
    if (!lock) {
      const create = (): Promise<Lease> => cache.resource.create(namespace, { metadata: leaseMetadata(name) }, options);
      if (isFree && !view.isLeaving) await this.roster.writeLock(create);
      return;
    }
    const patch = patchOf(view, {
      lock,
      isFree,
      isWanted: this.#renewals.isAwaited,
      heartbeat: ++this.#heartbeat,
      renewal: renewal(this.#group, this.roster.duration),
      checkpoints: () => this.#checkpoints(),
    });
    if (!patch) return;
    const send = (): Promise<Lease> => cache.resource.patch({ name, namespace }, patch, { ...options, type: 'json' });
    if (await this.roster.writeLock(send)) renewed();
    this.#news.abort();
  }

  #checkpoints(): Map<number, Checkpoints> {
    const begun = [...this.#holdings].flatMap(([slot, { term, stage }]) => (term ? { slot, term, stage } : []));
    const all = this.work.checkpoints(begun.map(({ term }) => term));
    return new Map(
      begun.map(({ slot, stage }, position) => [slot, { isFinal: stage === 'drained', watches: all[position] ?? {} }]),
    );
  }

  #tell(): void {
    const stages = [...this.#holdings.values()].map(({ stage }) => stage);
    const why = this.#whyStandingBy;
    const { slots } = this;
    if (this.#isStopping || stages.some((stage) => stage !== 'active')) return;
    if (why) this.#presence.say(`Standing by: ${why}`);
    else if (slots > 0 && slots === stages.length)
      this.#presence.say(`Active as ${this.roster.identity}, with ${slots} of ${SLOTS} slots`);
  }

  #warnOfTriggers(count: number): void {
    if (count > 0)
      this.host.log.warn(
        `This replica has stopped, and cannot pass on ${count === 1 ? 'a trigger' : `${count} triggers`}`,
      );
  }
}
