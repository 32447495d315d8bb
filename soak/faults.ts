// What is done to the replicas and to their connections.
import { setTimeout as sleep } from 'node:timers/promises';
import { SLOTS } from '../runtime/peering/slots.js';
import type { Interruption } from '../runtime/testing/fault-exchange.js';
import type { Fault, FaultProxy, ProxiedRequest, RequestMatch } from '../runtime/testing/index.js';
import { until } from '../test/support/until.js';
import type { Write } from './journal.js';
import type { Random } from './random.js';
import type { Replica } from './replica.js';

/** Strikes a proxy for a time, and gives the number of requests that it caught. */
type NetworkFault = (proxy: FaultProxy, duration: number) => Promise<number>;

type Blow = 'kill' | 'freeze' | 'partition';
export type Blows = Record<Blow, number>;

/** In milliseconds: the least and most that a network fault lasts, and the time between two. */
export interface Pace {
  readonly duration: readonly [number, number];
  readonly rest: number;
}

/** A replica that is struck sooner has had no time to get past its backlog. */
const LEAST_TERM = 2000;

const notLeases = ({ resource }: ProxiedRequest) => resource !== 'leases';
const anything: RequestMatch = { when: notLeases };
const writes: RequestMatch = { verb: ['create', 'patch', 'delete'], when: notLeases };
const watches: RequestMatch = { verb: 'watch', when: notLeases };

/** A rule, and for some of them the way in which the open watches are ended so that new ones meet it. */
const rule =
  (
    match: RequestMatch,
    fault: Fault,
    { times, interrupt }: { times?: number; interrupt?: Interruption } = {},
  ): NetworkFault =>
  async (proxy, duration) => {
    const injected = proxy.inject(match, fault, { times });
    if (interrupt) proxy.interruptWatches(interrupt, watches);
    await sleep(duration);
    injected.remove();
    return injected.hits;
  };

const interruption =
  (how: Interruption, match?: RequestMatch): NetworkFault =>
  async (proxy, duration) => {
    const hits = proxy.interruptWatches(how, match);
    await sleep(duration);
    return hits;
  };

export const networkFaults: Record<string, NetworkFault> = {
  'slow requests': rule(anything, { delay: '300ms' }),
  'lagging watches': rule(watches, { lag: '1s' }),
  'held events': rule(watches, { hold: 'events' }),
  'held answers': rule(writes, { hold: 'response' }),
  'unanswered requests': rule(writes, { stall: true }, { times: 3 }),
  'lost requests': rule(writes, { reset: 'request' }, { times: 10 }),
  'lost answers': rule(writes, { reset: 'response' }, { times: 10 }),
  'lost answers of Leases': rule({ verb: 'patch', resource: 'leases' }, { reset: 'response' }, { times: 2 }),
  'HTTP 409': rule({ verb: 'patch', when: notLeases }, { status: 409 }, { times: 5 }),
  'HTTP 429': rule(anything, { status: 429, headers: { 'retry-after': '1' } }, { times: 10 }),
  'HTTP 500': rule(anything, { status: 500 }),
  'HTTP 502 in HTML': rule(anything, { status: 502, body: '<h1>Bad Gateway</h1>' }, { interrupt: 'close' }),
  'HTTP 410 for watches': rule(watches, { status: 410 }, { times: 3, interrupt: 'close' }),
  'watches that end at once': rule(watches, { end: 'close' }, { interrupt: 'close' }),
  'expired watches': interruption('expire'),
  'reset watches': interruption('reset'),
  'silent watches': interruption('stall', watches),
};

/** Any others are there only with sharding, and come and go. */
export const STEADY_REPLICAS = 3;

const slotsOf = (replicas: readonly Replica[]): number =>
  replicas.reduce((sum, { slots, isFrozen }) => sum + (isFrozen ? 0 : slots), 0);

/** The active replica. With sharding it is one of the steady ones, once every slot has a replica. */
function leaderOf(replicas: readonly Replica[], random?: Random): Promise<Replica> {
  const active = () => replicas.slice(0, STEADY_REPLICAS).filter((replica) => slotsOf([replica]) > 0);
  const choose = (some: Replica[]) => (some.length > 1 && random ? random.pick(some) : some.at(-1));
  return until(() => slotsOf(replicas) === SLOTS && choose(active()), 'each slot to have one replica');
}

/** As a rollout does. It gives the replica that is starting again, once another is active. */
export async function restartLeader(replicas: readonly Replica[]): Promise<Replica> {
  const leader = await leaderOf(replicas);
  await leader.stop();
  leader.start();
  await leaderOf(replicas);
  return leader;
}

function startAndWait(replica: Replica): Promise<unknown> {
  replica.start();
  return until(() => replica.healthPort, 'a further replica to start');
}

export class Faults {
  /** How many requests each network fault has caught. */
  readonly hits: Record<string, number> = Object.fromEntries(Object.keys(networkFaults).map((name) => [name, 0]));
  /** Each of these struck the active replica. */
  readonly blows: Blows = { kill: 0, freeze: 0, partition: 0 };
  /** With sharding, how often replicas were added and removed. */
  readonly scalings: Record<string, number> = {};

  constructor(
    private readonly replicas: readonly Replica[],
    private readonly write: Write,
  ) {}

  /** Goes round the named faults until `isOver` and each has fired, or `signal` is aborted. */
  async disturb(
    names: string[],
    random: Random,
    { duration, rest }: Pace,
    isOver: () => boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const round: [string, NetworkFault][] = [];
    while (!signal.aborted) {
      const unfired = names.filter((name) => this.hits[name] === 0);
      if (isOver() && unfired.length === 0) return;
      const wanted = Object.entries(networkFaults).filter(([name]) =>
        (unfired.length > 0 ? unfired : names).includes(name),
      );
      if (round.length === 0) round.push(...random.shuffled(wanted));
      const [name, fault] = round.pop() as [string, NetworkFault];
      // A standby that lags matters too: it may be the next to take over.
      const [isForAll, time] = [random.below(3) === 0, random.between(...duration)];
      const victims = isForAll ? this.replicas : [await leaderOf(this.replicas, random)];
      this.write('fault', { name, time, processes: victims.map((victim) => victim.name) });
      for (const hits of await Promise.all(victims.map(({ proxy }) => fault(proxy, time))))
        this.hits[name] = (this.hits[name] ?? 0) + hits;
      await sleep(rest);
    }
  }

  /** Spreads the wanted blows over `duration`. The first replica is never killed, so that a leak in it can show. */
  async strike(wanted: Blows, random: Random, duration: number, signal: AbortSignal): Promise<void> {
    const deadline = Date.now() + duration;
    const owed = (blow: Blow) => Math.max(wanted[blow] - this.blows[blow], 0);
    const total = () => owed('kill') + owed('freeze') + owed('partition');
    let last = Date.now();
    while (total() > 0 && !signal.aborted) {
      await leaderOf(this.replicas);
      const spent = Date.now() - last;
      await sleep(Math.max((deadline - Date.now()) / (total() + 1) - spent, LEAST_TERM));
      const leader = await leaderOf(this.replicas, random);
      const others = (['freeze', 'partition'] as const).flatMap((blow) => Array<Blow>(owed(blow)).fill(blow));
      const mayKill = leader !== this.replicas[0] && owed('kill') > 0;
      const blow = mayKill && owed('kill') * 2 >= others.length ? 'kill' : (random.pick(others) ?? 'freeze');
      last = Date.now();
      await this.#deal(blow, leader, random);
      this.blows[blow]++;
    }
  }

  /** Starts and stops the replicas beyond the steady ones until `signal` is aborted, and leaves them running. */
  async scale(random: Random, signal: AbortSignal): Promise<void> {
    const extras = this.replicas.slice(STEADY_REPLICAS);
    if (extras.length > 0) Object.assign(this.scalings, { 'replicas added': 0, 'replicas removed': 0 });
    for (let extra = random.pick(extras); extra && !signal.aborted; extra = random.pick(extras)) {
      const what = extra.isRunning ? 'replicas removed' : 'replicas added';
      await (extra.isRunning ? extra.stop() : startAndWait(extra));
      this.scalings[what] = (this.scalings[what] ?? 0) + 1;
      await sleep(random.between(500, 4000));
    }
    await Promise.all(extras.filter(({ isRunning }) => !isRunning).map(startAndWait));
  }

  async #deal(blow: Blow, leader: Replica, random: Random): Promise<void> {
    // Writes are caught on their way, so that the blow falls between a handler's return and the storing of its result.
    const hold = random.pick(['request', 'response', undefined] as const);
    const rules = hold ? [leader.proxy.inject(writes, { hold })] : [];
    if (hold) await sleep(300);
    if (blow === 'kill') await leader.kill();
    else if (blow === 'freeze') leader.freeze();
    else {
      this.write('fault', { name: 'partition', processes: [leader.name] });
      rules.push(leader.proxy.inject({}, { hold: 'request' }), leader.proxy.inject({}, { hold: 'events' }));
    }
    if (blow !== 'kill') {
      await until(() => slotsOf(this.replicas.filter((other) => other !== leader)) === SLOTS, 'a takeover');
      await sleep(random.below(1000));
    }
    // What a frozen replica had sent reaches the server only now, long after its Lease has gone.
    for (const injected of rules) injected.remove();
    if (blow === 'kill') leader.start();
    if (blow === 'freeze') leader.thaw();
  }
}
