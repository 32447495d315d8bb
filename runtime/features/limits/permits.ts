import { messageOf, UserError } from '../../common/errors.js';
import type { Permits } from '../../controller/kind-plugin.js';
import type { ObjectHandler } from '../../handlers/handler.js';
import type { LimitRule } from '../../handlers/limit.js';
import { withoutValuesOf } from '../../kube/api-error.js';
import { kindKey } from '../../kube/kind.js';
import type { KubeObject } from '../../kube/object.js';
import { withoutUrlPasswords } from '../../kube/redaction.js';
import type { Reports, Subject } from '../../telemetry/reports.js';
import type { Allowance, Allowances, Waiter } from './allowance.js';

interface Place extends Waiter {
  readonly allowance: Allowance;
  readonly limitKey: string;
  readonly subject: Subject;
  isAsked: boolean;
}

let serial = 0;

function limitKeyOf({ key }: LimitRule, object: KubeObject): string {
  let value: unknown;
  try {
    value = key?.(object as never) ?? '';
  } catch (error) {
    throw new Error(`The key of its limit failed: ${messageOf(error)}`, { cause: error });
  }
  if (typeof value === 'string' || typeof value === 'number') return String(value);
  const given = value instanceof Promise ? 'a promise' : `of the type ${typeof value}`;
  throw new UserError(`The key of its limit must be a text or a number, and is ${given}`);
}

/** Where the queued handlers of one object, or one of its timers, stand in the lines of their limits. */
export class ObjectPermits implements Permits {
  readonly #places = new Map<ObjectHandler, Place>();
  #giveBack: (() => void) | undefined;
  /** One of its handlers runs, or has its result written. Room that was kept for another would lie idle. */
  #isBusy = false;
  #isHeldBack = false;
  #asking: ObjectHandler | undefined;

  constructor(
    private readonly allowances: Allowances,
    private readonly reports: Pick<Reports, 'raise' | 'clear'>,
    private readonly key: string,
    private readonly wake: () => void,
    private readonly onEmpty?: () => void,
  ) {}

  get waitsUntil(): number | undefined {
    if (this.#places.size === 0) return undefined;
    return Math.min(...[...this.#places.values()].map(({ allowance }) => allowance.closedUntil));
  }

  take(handler: ObjectHandler, object: KubeObject): boolean {
    // Handlers keep their order. But one that has a place goes on, or one before it that polls could starve it.
    if (this.#isHeldBack && !this.#places.has(handler)) return false;
    this.#asking = handler;
    try {
      this.#setBusy(false);
      const mayRun = !handler.limit || this.#start(handler, handler.limit, object);
      this.#isHeldBack ||= !mayRun;
      if (mayRun) this.#setBusy(true);
      return mayRun;
    } finally {
      this.#asking = undefined;
    }
  }

  giveBack(): void {
    this.#giveBack?.();
    this.#giveBack = undefined;
  }

  endTurn(): void {
    this.giveBack();
    for (const [handler, place] of this.#places) {
      if (!place.isAsked) this.#leave(handler);
      place.isAsked = false;
    }
    this.#isHeldBack = false;
    this.#setBusy(false);
    if (this.#places.size === 0) this.onEmpty?.();
  }

  /** A run that is under way keeps its room until it ends. */
  leaveAll(): void {
    for (const handler of this.#places.keys()) this.#leave(handler);
  }

  #start(handler: ObjectHandler, limit: LimitRule, object: KubeObject): boolean {
    const { uid } = object.metadata;
    const limitKey = limitKeyOf(limit, object);
    const known = this.#places.get(handler);
    if (known?.limitKey !== limitKey || known.subject.uid !== uid) this.#leave(handler);
    const place = this.#places.get(handler) ?? this.#join(handler, limit, limitKey, uid);
    place.isAsked = true;
    this.#giveBack = place.allowance.start(place);
    if (this.#giveBack) this.#forget(handler, place);
    else if (place !== known) {
      const which = limitKey && ` for ${withoutUrlPasswords(withoutValuesOf(object, limitKey))}`;
      this.reports.raise(place.subject, `for its limit of ${limit.quota.title}${which}`, 'waiting');
    }
    return this.#giveBack !== undefined;
  }

  #join(handler: ObjectHandler, { quota }: LimitRule, limitKey: string, uid: string): Place {
    const { key } = this;
    const place: Place = {
      name: `${key} ${serial++}`,
      limitKey,
      allowance: this.allowances.of(quota, limitKey),
      subject: { area: 'limit', uid, handler: handler.id, resource: kindKey(handler.kind), key },
      isAsked: true,
      offer: () => {
        if (!this.#isBusy && this.#asking !== handler) this.wake();
        return !this.#isBusy;
      },
    };
    this.#places.set(handler, place);
    place.allowance.join(place);
    return place;
  }

  #leave(handler: ObjectHandler): void {
    const place = this.#places.get(handler);
    if (!place) return;
    this.#forget(handler, place);
    place.allowance.leave(place);
  }

  #forget(handler: ObjectHandler, { subject }: Place): void {
    this.#places.delete(handler);
    this.reports.clear(subject);
  }

  #setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    for (const place of this.#places.values()) place.allowance[isBusy ? 'stepAside' : 'stepBack'](place);
  }
}
