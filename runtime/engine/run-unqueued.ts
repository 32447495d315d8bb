import { coalesced } from '../common/async.js';
import { backoff, sleep } from '../common/time.js';
import { isRefusal } from '../kube/api-error.js';
import { keyOf } from '../kube/object.js';
import { type Call, Invocation, type Result } from './invocation.js';
import { refused } from './run-change.js';
import type { Station } from './station.js';
import type { Tracker } from './tracker.js';
import { Gone, noEdits, Writer } from './writer.js';

const MOST_WRITE_TRIES = 5;

/**
 * Runs a timer, daemon or event handler, none of which locks its object, and writes its edits. With `eager` they are
 * written as they are made, for a handler that may never end.
 */
export async function runUnqueued(
  station: Station,
  tracker: Tracker | undefined,
  call: Call,
  over: AbortSignal,
  eager = false,
): Promise<[Result, Invocation]> {
  const writer = new Writer(station, call.object, { guard: call.guard, signal: over });
  writer.onEdit = (_, after) => tracker && station.noteWrite(tracker, after);

  const flush = coalesced(async () => {
    const edits = invocation.takeEdits();
    for (let tries = 1; edits !== noEdits; tries++) {
      try {
        return await station.follow(keyOf(call.object.metadata), writer.edit(edits));
      } catch (error) {
        if (error instanceof Gone) return;
        if (isRefusal(error) || over.aborted) throw error;
        if (tries === MOST_WRITE_TRIES) {
          invocation.returnEdits(edits);
          throw error;
        }
        await sleep(backoff(tries, { min: 250, max: 4000 }), over);
      }
    }
  });
  let isFlushDue = false;
  const flushSoon = (): void => {
    if (isFlushDue) return;
    isFlushDue = true;
    setImmediate(() => {
      isFlushDue = false;
      flush().catch(
        (error) => over.aborted || invocation.log.error(`Cannot write its patch: ${invocation.describe(error)}`),
      );
    });
  };
  const invocation: Invocation = new Invocation(station.host, { ...call, onEdit: eager ? flushSoon : undefined });

  const result = await invocation.run();
  try {
    await flush();
    return [result, invocation];
  } catch (error) {
    if (over.aborted) return [{ type: 'aborted' }, invocation];
    return [
      isRefusal(error)
        ? refused(result, error, invocation)
        : result.type === 'success'
          ? { type: 'failure', error }
          : result,
      invocation,
    ];
  }
}
