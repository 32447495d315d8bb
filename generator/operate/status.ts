import { Event } from '../../runtime/k8s/index.js';
import { resourceOf } from '../../runtime/kube/api.js';
import { type Progress, StateError } from '../../runtime/progress/state.js';
import { type Found, findObjects, hasFailure, StateReader } from './objects.js';
import type { Deployed } from './operator.js';
import { describePeers } from './peers.js';

/** Text from a cluster must not steer the terminal. */
const plain = (text: string): string => text.replace(/\p{Cc}+/gu, ' ');

function table(rows: readonly string[][]): string[] {
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) => plain(`  ${row.map((cell, column) => cell.padEnd(widthOf(column))).join('  ')}`).trimEnd());
}

function standing({ cause, done, attempt, via }: Progress): string {
  if (attempt?.error !== undefined) {
    const next = attempt.retryAt === undefined ? 'gave up' : `retries at ${new Date(attempt.retryAt).toISOString()}`;
    return `${next} after ${attempt.failures} ${attempt.failures === 1 ? 'attempt' : 'attempts'}: ${attempt.error}`;
  }
  if (attempt) return `under way, with ${Object.keys(attempt.steps ?? {}).length} steps done`;
  if (cause === 'delete') return done ? 'done' : 'waits for the deletion';
  return cause === 'create' || via ? 'pending' : 'idle';
}

/** Reconcile handlers, timers and daemons store nothing, so their failures show only here. */
async function recentWarnings({ client, marks }: Deployed, { object: { metadata } }: Found): Promise<string[][]> {
  const fieldSelector = `involvedObject.uid=${metadata.uid},type=Warning,source=${marks.name}`;
  const events = await resourceOf(client, Event).list(metadata.namespace ?? 'default', { fieldSelector });
  return events
    .map(({ lastTimestamp, reason = '', count, message = '' }) => [lastTimestamp ?? '', reason, `x${count}`, message])
    .sort()
    .slice(-5);
}

/** The peers, and the handlers of the object named or of those of a kind that have a failure. */
export async function statusLines(
  operator: Deployed,
  target: string | undefined,
  namespace: string | undefined,
): Promise<string[]> {
  const { summary, rows } = await describePeers(operator);
  const lines = [summary, ...table(rows)];
  if (!target) return lines;
  const reader = new StateReader(operator);
  const objects = await findObjects(operator, target, namespace);
  const isOne = target.includes('/');
  let shown = 0;
  for (const found of objects) {
    const stored = await reader.read(found.object);
    if (!isOne && !hasFailure(stored)) continue;
    shown++;
    const isHeld = found.object.metadata.finalizers?.includes(operator.marks.finalizer);
    const where = stored instanceof StateError ? stored.message : stored ? `state in ${stored.place}` : 'no state';
    lines.push('', plain(`${found.title}: ${where}${isHeld ? ', holds the finalizer' : ''}`));
    const handlers = Object.entries(stored instanceof StateError ? {} : (stored?.state.handlers ?? {}));
    lines.push(...table(handlers.map(([id, progress]) => [id, progress.cause, standing(progress)])));
    const warnings = isOne ? await recentWarnings(operator, found) : [];
    if (warnings.length > 0) lines.push('Recent warnings', ...table(warnings));
  }
  return isOne ? lines : [...lines, '', `${shown} of ${objects.length} objects have a failed change handler`];
}
