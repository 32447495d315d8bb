import { deferred } from '../../common/async.js';
import { settlesWithin, sleep } from '../../common/time.js';
import type { KindPort } from '../../controller/kind-context.js';
import { handlersOf } from '../../handlers/definition.js';
import type { Lease } from '../../k8s/index.js';
import { resourceName } from '../../kube/kind.js';
import type { Trigger } from '../../peering/gate.js';
import type { Messages } from '../../peering/presence.js';
import { TRIGGER } from '../../plan/reconcile.js';

const TRIGGERS = 'opgen.dev/triggers';

/** On the operator's Lease, once a replica has passed on a trigger. It outlasts the sender's own Lease. */
export const TRIGGERED = 'opgen.dev/triggered';

/** `after` counts those that the replica has sent before. A retry starts at the same place, and may have more. */
interface Batch {
  readonly after: number;
  readonly triggers: readonly Trigger[];
}

const MOST_IN_A_BATCH = 200;
/** In milliseconds, between two writes, and after one that has failed. */
const PAUSE = { sent: 50, failed: 1000 };
/** Of a namespace, a slash and a name. */
const LONGEST_KEY = 63 + 1 + 253;

/**
 * Takes triggers to the other replicas on this one's own Lease, which they all watch. None needs an answer: a slot that
 * moves meanwhile is reconciled whole, and so is a replica's share when it finds that it has missed some.
 */
export class Triggers implements Messages {
  /** Whether this replica has sent or received any. */
  isUsed = false;
  readonly #outbox: Trigger[] = [];
  /** Those in the outbox that no write has carried yet. */
  readonly #untried = new Set<string>();
  /** By the name of each replica's Lease, how many of its triggers have arrived. */
  readonly #received = new Map<string, number>();
  #sent = 0;
  #pause = PAUSE.sent;
  #news = deferred();

  /** With no list, `deliver` is told that some were missed. */
  constructor(private readonly deliver: (triggers: readonly Trigger[] | undefined) => void) {}

  add(trigger: Trigger): void {
    if (trigger[2].length > LONGEST_KEY || this.#untried.has(trigger.join(' '))) return;
    this.#untried.add(trigger.join(' '));
    this.#outbox.push(trigger);
    this.isUsed = true;
    this.#news.resolve();
  }

  next(): ReturnType<Messages['next']> {
    const triggers = this.#outbox.slice(0, MOST_IN_A_BATCH);
    for (const trigger of triggers) this.#untried.delete(trigger.join(' '));
    this.#pause = PAUSE.failed;
    return {
      annotations: { [TRIGGERS]: JSON.stringify({ after: this.#sent, triggers } satisfies Batch) },
      sent: () => {
        this.#sent += this.#outbox.splice(0, triggers.length).length;
        this.#pause = PAUSE.sent;
      },
    };
  }

  async due(time: number, signal: AbortSignal): Promise<void> {
    await sleep(Math.min(this.#pause, time), signal);
    if (this.#outbox.length > 0) return;
    this.#news = deferred();
    await settlesWithin(this.#news.promise, time - this.#pause, signal);
  }

  /** Waits for the outbox to empty, for that long at most, and says how many are left. */
  async flush(time: number): Promise<number> {
    for (const end = performance.now() + time; this.#outbox.length > 0 && performance.now() < end; )
      await sleep(PAUSE.sent);
    return this.#outbox.length;
  }

  receive({ metadata: { name, annotations } }: Lease, isGone: boolean): void {
    const received = this.#received.get(name) ?? 0;
    const { after, triggers } = batchIn(annotations?.[TRIGGERS]);
    if (after + triggers.length > received) {
      this.isUsed = true;
      this.#received.set(name, after + triggers.length);
      this.deliver(after > received ? undefined : triggers.slice(received - after));
    }
    if (isGone) this.#received.delete(name);
  }
}

/** Acts on those of another replica's triggers that are for objects here. With no list, some were missed. */
export function deliver(kinds: readonly KindPort[], triggers: readonly Trigger[] | undefined): void {
  for (const port of kinds.filter(({ isHandling }) => isHandling)) {
    const name = resourceName(port.config.kind);
    for (const { id } of handlersOf(port.config.queued, 'reconcile')) {
      const its = triggers?.filter(([resource, handlerId]) => resource === name && handlerId === id);
      const keys = its?.map(([, , key]) => key) ?? Array.from(port.cache.snapshots(), ({ key }) => key);
      for (const key of keys) port.wake(key, id, TRIGGER, its ? undefined : 'backlog');
    }
  }
}

function batchIn(text = ''): Batch {
  try {
    const { after, triggers }: Batch = JSON.parse(text);
    return { after, triggers: triggers.filter(Array.isArray) };
  } catch {
    return { after: 0, triggers: [] };
  }
}
