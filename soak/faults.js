// What is done to the replicas and to their connections.
import { setTimeout as sleep } from 'node:timers/promises';

/** A replica that is struck sooner has had no time to get past its backlog. */
const LEAST_TERM = 2000;

const notLeases = ({ resource }) => resource !== 'leases';
const anything = { when: notLeases };
const writes = { verb: ['create', 'patch', 'delete'], when: notLeases };
const watches = { verb: 'watch', when: notLeases };

/** A rule, and for some of them the way in which the open watches are ended so that new ones meet it. */
const rule =
  (match, fault, { times, interrupt } = {}) =>
  async (proxy, duration) => {
    const injected = proxy.inject(match, fault, { times });
    if (interrupt) proxy.interruptWatches(interrupt, watches);
    await sleep(duration);
    injected.remove();
    return injected.hits;
  };

const interruption = (how, match) => async (proxy, duration) => {
  const hits = proxy.interruptWatches(how, match);
  await sleep(duration);
  return hits;
};

/** Each strikes a proxy for a time, and gives the number of requests that it caught. */
export const networkFaults = {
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

export async function until(condition, what, limit = 90_000) {
  for (const deadline = Date.now() + limit; Date.now() < deadline; await sleep(25)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Waited ${limit / 1000} s in vain for ${what}`);
}

const isLeading = ({ isActive, isFrozen }) => isActive && !isFrozen;

export const leaderOf = (replicas) =>
  until(() => replicas.filter(isLeading).length === 1 && replicas.find(isLeading), 'one active replica');

export class Faults {
  /** How many requests each network fault has caught. */
  hits = Object.fromEntries(Object.keys(networkFaults).map((name) => [name, 0]));
  /** Each of these struck the active replica. */
  blows = { kill: 0, freeze: 0, partition: 0 };

  constructor(replicas, write) {
    Object.assign(this, { replicas, write });
  }

  /** Goes round the named faults until `isOver` and each has fired, or `signal` is aborted. */
  async disturb(names, random, { duration, rest }, isOver, signal) {
    const round = [];
    while (!signal.aborted) {
      const unfired = names.filter((name) => this.hits[name] === 0);
      if (isOver() && unfired.length === 0) return;
      if (round.length === 0) round.push(...random.shuffled(unfired.length > 0 ? unfired : names));
      const name = round.pop();
      // A standby that lags matters too: it may be the next to take over.
      const [isForAll, time] = [random.below(3) === 0, random.between(...duration)];
      const victims = isForAll ? this.replicas : [await leaderOf(this.replicas)];
      this.write('fault', { name, time, processes: victims.map((victim) => victim.name) });
      for (const hits of await Promise.all(victims.map(({ proxy }) => networkFaults[name](proxy, time))))
        this.hits[name] += hits;
      await sleep(rest);
    }
  }

  /** Spreads the wanted blows over `duration`. The first replica is never killed, so that a leak in it can show. */
  async strike(wanted, random, duration, signal) {
    const deadline = Date.now() + duration;
    const owed = (blow) => Math.max(wanted[blow] - this.blows[blow], 0);
    const total = () => owed('kill') + owed('freeze') + owed('partition');
    let last = Date.now();
    while (total() > 0 && !signal.aborted) {
      await leaderOf(this.replicas);
      const spent = Date.now() - last;
      await sleep(Math.max((deadline - Date.now()) / (total() + 1) - spent, LEAST_TERM));
      const leader = await leaderOf(this.replicas);
      const others = ['freeze', 'partition'].flatMap((blow) => Array(owed(blow)).fill(blow));
      const mayKill = leader !== this.replicas[0] && owed('kill') > 0;
      const blow = mayKill && owed('kill') * 2 >= others.length ? 'kill' : (random.pick(others) ?? 'freeze');
      last = Date.now();
      await this.#deal(blow, leader, random);
      this.blows[blow]++;
    }
  }

  async #deal(blow, leader, random) {
    // Writes are caught on their way, so that the blow falls between a handler's return and the storing of its result.
    const hold = random.pick(['request', 'response', undefined]);
    const rules = hold ? [leader.proxy.inject(writes, { hold })] : [];
    if (hold) await sleep(300);
    if (blow === 'kill') await leader.kill();
    else if (blow === 'freeze') leader.freeze();
    else {
      this.write('fault', { name: 'partition', processes: [leader.name] });
      rules.push(leader.proxy.inject({}, { hold: 'request' }), leader.proxy.inject({}, { hold: 'events' }));
    }
    if (blow !== 'kill') {
      await until(() => this.replicas.some((other) => other !== leader && other.isActive), 'a takeover');
      await sleep(random.below(1000));
    }
    // What a frozen replica had sent reaches the server only now, long after its Lease has gone.
    for (const injected of rules) injected.remove();
    if (blow === 'kill') leader.start();
    if (blow === 'freeze') leader.thaw();
  }
}
