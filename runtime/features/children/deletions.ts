// Carries out verdicts. No child is deleted anywhere else.
import type { Owner } from '../../handlers/context.js';
import { TemporaryError } from '../../handlers/failure.js';
import type { ReconcileHandler } from '../../handlers/handler.js';
import { resourceOf } from '../../kube/api.js';
import { ApiError, hasCode, isMissing } from '../../kube/api-error.js';
import { resourceName, type SomeKind } from '../../kube/kind.js';
import type { KubeObject } from '../../kube/object.js';
import type { Propagation } from '../../kube/propagation.js';
import { idOf, titleOf } from './child.js';
import { answered, type RunView } from './evidence.js';
import type { OwnerIndex } from './owners.js';
import type { Writes } from './ownership.js';
import { type Deletion, type Evidence, type Occasion, patchFor, type Verdict, verdictOn } from './verdict.js';

export const MOST_TRIES = 8;

export interface Deleter {
  readonly owners: OwnerIndex;
  readonly writes: Writes;
  /** What the Events are about. */
  readonly about: Owner;
  readonly run?: RunView;
}

/** It throws a 409 if the child has changed since the verdict. */
export async function deleteChild(
  { owners, writes, about }: Deleter,
  kind: SomeKind,
  live: KubeObject,
  { because, preconditions }: Deletion,
  propagation?: Propagation,
): Promise<void> {
  const what = `${titleOf(live)}, because ${because}`;
  const tell = (message: string): void =>
    owners.host.reports.tell({ level: 'info', reason: 'ChildDeleted', message }, about as KubeObject);
  try {
    const resource = resourceOf(owners.host.client, kind);
    if (await resource.delete(live.metadata, preconditions, { ...writes, propagation })) tell(`Deleted ${what}`);
    owners.noteDeleted(kind, live);
  } catch (error) {
    // If the server has acted, no later attempt will find the child.
    if (!(error instanceof ApiError && error.code < 500) && !writes.signal?.aborted)
      tell(`May have deleted ${what}. The server has not confirmed it`);
    throw error;
  }
}

/** Comes to a verdict on the child, and does what that says. `known` is the evidence that holds for any version of it. */
export async function settle(
  deleter: Deleter,
  kind: SomeKind,
  cached: KubeObject,
  occasion: Occasion,
  known: Evidence = {},
): Promise<{ verdict: Verdict; evidence: Evidence }> {
  const { owners, run } = deleter;
  const { prefix } = owners.host.settings;
  let [live, evidence] = [cached as KubeObject | undefined, known];
  for (let tries = 0; live?.metadata.uid === cached.metadata.uid; ) {
    const verdict = verdictOn(live, prefix, occasion, evidence);
    if (verdict.type === 'ask') {
      evidence = await answered(owners, live, verdict, evidence, run);
      continue;
    }
    try {
      await carryOut(deleter, kind, live, verdict);
      return { verdict, evidence };
    } catch (error) {
      if (!hasCode(error, 409) && !isMissing(error)) throw error;
    }
    if (++tries === MOST_TRIES) throw new TemporaryError(`${titleOf(live)} keeps changing, so it is not deleted yet`);
    [live, evidence] = [await resourceOf<KubeObject>(owners.host.client, kind).get(cached.metadata), known];
  }
  return { verdict: { type: 'leave' }, evidence };
}

async function carryOut(deleter: Deleter, kind: SomeKind, live: KubeObject, verdict: Verdict): Promise<void> {
  if (verdict.type === 'delete') return deleteChild(deleter, kind, live, verdict);
  const { owners, writes, about } = deleter;
  const patch = patchFor(live, owners.host.settings.prefix, verdict);
  if (!patch || !('because' in verdict)) return;
  await owners.patch(kind, live, patch, writes);
  const message = `${titleOf(live)} stays, because ${verdict.because}`;
  if (verdict.type === 'withdraw' || (verdict.type === 'release' && verdict.isAskedFor))
    owners.host.reports.tell({ level: 'info', message }, about as KubeObject);
  else {
    const advice = `${message}. Nothing asks for it any more, so delete it if it is not needed`;
    owners.host.reports.tell({ level: 'warn', reason: 'ChildKept', message: advice }, about as KubeObject);
  }
}

interface Pruner extends Pick<ReconcileHandler, 'id' | 'owns'> {
  /** The `idOf` the children that stay. */
  readonly spared: ReadonlySet<string>;
  /** The ids that the handler has had before, as far as this child tells. */
  formerIds(child: KubeObject): string[];
}

/** Puts the children of the handler's earlier runs to the verdict. False if that is put off until it has run again. */
export async function prune(deleter: Required<Deleter>, pruner: Pruner): Promise<boolean> {
  const { owners, run } = deleter;
  const { uid } = run.object.metadata;
  const owned = pruner.owns.map(resourceName);
  let known: Evidence = {};
  for (const { kind, ref } of owners.madeBy(pruner.id, uid)) {
    const child = owned.includes(resourceName(kind)) && !pruner.spared.has(idOf(kind, ref)) && owners.read(kind, ref);
    if (!child) continue;
    const occasion = { type: 'prune', by: pruner.id, uid, formerIds: pruner.formerIds(child) } as const;
    const { verdict, evidence } = await settle(deleter, kind, child, occasion, known);
    if (verdict.type === 'putOff') return false;
    if (evidence.isCurrent) known = { isCurrent: true };
  }
  return true;
}
