import { coalesced } from '../common/async.js';
import type { Condition } from '../context/conditions.js';
import { noEdits, type PendingEdits } from '../context/edits.js';
import type { HandlerHost } from '../context/host.js';
import { Invocation, type Result } from '../context/invocation.js';
import { keptConditions } from '../context/kept-condition.js';
import { retryDelay } from '../handlers/failure.js';
import type { NextRun } from '../handlers/returned.js';
import { isRefusal } from '../kube/api-error.js';
import type { KubeObject } from '../kube/object.js';
import type { Term } from '../peering/gate.js';
import type { Ended, Outcome, Run } from '../plan/types.js';
import type { Steps } from '../state/state.js';
import type { Entry } from './entries.js';

/** The edit that has put a prune off runs the handler sooner, unless it is undone before the object's next turn. */
const PRUNE_AGAIN_IN = 1000;

/** One attempt of a change or reconcile handler, from its start until its result is written. */
export class QueuedRun {
  readonly #invocation: Invocation;
  #storedSteps: Steps;
  #result: Result = { type: 'aborted' };
  #retryIn: number | undefined;
  #refusals = 0;

  /** `saveSteps` writes the edits with the steps, since a replay would not make them again. */
  constructor(
    private readonly host: HandlerHost,
    private readonly run: Run,
    private readonly object: KubeObject,
    entry: Entry,
    term: Term,
    saveSteps: (steps: Steps, edits: PendingEdits) => Promise<void>,
  ) {
    const { handler, view, failures, steps, attempt } = run;
    this.#storedSteps = steps ?? {};
    const save = async (): Promise<void> => {
      const { done } = this.#invocation.steps;
      try {
        await saveSteps(done, this.edits);
        this.#storedSteps = done;
      } catch (error) {
        const level = term.isHeld && !isRefusal(error) ? 'warn' : 'debug';
        this.#invocation.log[level](
          `A step is not stored yet, and would run again after a restart: ${this.#invocation.describe(error)}`,
        );
      }
    };
    this.#invocation = new Invocation(host, {
      handler,
      object,
      view,
      attempt: failures + 1,
      memo: () => entry.memo,
      signals: [term.aborting],
      guard: term.assertHeld,
      steps:
        handler.type === 'reconcile' ? undefined : { done: steps, save: attempt ? coalesced(save) : async () => {} },
    });
  }

  get edits(): PendingEdits {
    return this.#invocation.edits;
  }

  get hasEdits(): boolean {
    return this.edits.all !== noEdits;
  }

  async start(): Promise<Ended> {
    const { handler, filterError } = this.run;
    const invocation = this.#invocation;
    const conclude = async (next: NextRun): Promise<NextRun> => {
      // A handler that waits has not said all that it wants.
      const isPutOff = next.waiting === undefined && !(await invocation.clients.finish());
      return isPutOff ? { ...next, requeueIn: Math.min(next.requeueIn ?? Infinity, PRUNE_AGAIN_IN) } : next;
    };
    const result: Result = filterError
      ? { type: 'failure', error: filterError.error }
      : await invocation.run(handler.type === 'reconcile' ? conclude : undefined);
    return this.#end(result, invocation.steps.done);
  }

  /** The server will not take its edits. The steps that go with them are not done. */
  refuse(error: Error): Ended {
    this.edits.remove(this.edits.all);
    this.#refusals++;
    return this.#end(this.#invocation.refused(this.#result, error), this.#storedSteps);
  }

  report(): void {
    this.#invocation.report(this.#result, this.#retryIn);
  }

  #end(result: Result, steps: Steps): Ended {
    const { handler, failures } = this.run;
    const { generation, deletionTimestamp } = this.object.metadata;
    const { wrote, sentPatches } = this.#invocation.clients;
    this.#result = result;
    this.#retryIn = result.type === 'failure' ? retryDelay(handler.policy, result.error, failures + 1) : undefined;
    const outcome = this.#outcomeOf(result, steps);
    // A cleanup that has succeeded makes nothing ready.
    const isShown = handler.type === 'reconcile' || (deletionTimestamp !== undefined && outcome.type !== 'success');
    if (handler.condition && isShown) {
      const own = (type: string): Condition | undefined => (this.#refusals ? undefined : this.edits.conditionOf(type));
      for (const condition of keptConditions(handler.condition, outcome, generation, own, this.#refusals))
        this.edits.setCondition(condition);
    }
    return {
      outcome,
      next: this.hasEdits ? 'patchObject' : 'commit',
      wrote,
      sentPatches,
    };
  }

  #outcomeOf(result: Result, steps: Steps): Outcome {
    const invocation = this.#invocation;
    if (result.type === 'aborted') return { type: 'unfinished', steps };
    if (result.type === 'success') {
      const { waiting, requeueIn, requeueAt } = result;
      if (waiting === undefined) return { type: 'success', requeueIn, requeueAt };
      return { type: 'waiting', steps, reason: invocation.describe(waiting), requeueIn, requeueAt };
    }
    const retryAt = this.#retryIn === undefined ? undefined : Math.round(this.host.clock.now() + this.#retryIn);
    return { type: 'failure', steps, error: invocation.describe(result.error), retryAt };
  }
}
