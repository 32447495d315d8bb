// The promises about handlers, checked against the journal.
//
// A run counts as running until its result is stored. It may be repeated only in a later term, and only if the runtime
// had not reported it and the API server did not have its result when that term began. In a soak a term ends only by a
// kill or a lost Lease.
import { compare, hasReturned, historyOf, nameOf, runsOf, show } from './history.js';

/** The time that an active replica has to clean up after an object that it could not hold. */
const TIME_TO_ACT = 8000;
/** The time after a takeover for which the faults can keep a watch behind. */
const TIME_TO_CATCH_UP = 20_000;

const storedBefore = (object, { position }) => object.stored.filter((line) => line.position < position);

/** Why `run` cannot pass for interrupted when `later` starts, if it cannot. */
function whyFinal(object, run, later, showsIt) {
  if (run.term === later.term) return 'the same replica was active all along';
  if (run.settled) return 'the runtime had reported it';
  return storedBefore(object, later.term).some(showsIt) ? 'its result was stored before the takeover' : undefined;
}

function checkRepeat(object, run, later, showsIt, report) {
  const why = whyFinal(object, run, later, showsIt);
  if (why) report.fail('repeated', object, `${later.run} repeats ${run.handler} ${run.run}, although ${why}`);
  else report.count('repeats of an interrupted run');
}

function checkOnce(object, handler, report) {
  let completed;
  for (const run of runsOf(object, handler)) {
    if (completed) checkRepeat(object, completed, run, ({ done }) => done[handler], report);
    completed = hasReturned(run) ? run : undefined;
  }
}

/** `follow` sees every change, and `resize` only those of one field. */
const chains = { follow: show, resize: (version) => version?.size };

function checkChain(object, handler, report) {
  const seenAs = chains[handler];
  const created = runsOf(object, 'provision').findLast(hasReturned);
  // An update handler starts no later than what the create handler saw, and a field handler from nothing.
  const isOrigin = (from) => (handler === 'follow' ? from && created && compare(from, created.to) <= 0 : !from);
  let completed = [];
  /** Whether the handler has been brought to `version` by a run that no other has replaced for good. */
  const hasReached = (version, term) => {
    const last = completed.findLastIndex((run) => run.settled || run.term === term);
    const ends = completed.slice(Math.max(last, 0));
    return (last < 0 && isOrigin(version)) || ends.some(({ to }) => seenAs(to) === seenAs(version));
  };

  for (const run of runsOf(object, handler)) {
    const redone = completed.filter(({ to }) => compare(to, run.from) > 0);
    const showsIt = ({ baselines }) => compare(baselines[handler], run.from) > 0;
    for (const earlier of redone.filter(({ isRedone }) => !isRedone)) {
      checkRepeat(object, earlier, run, showsIt, report);
      earlier.isRedone = true;
    }
    if (redone.length === 0 && !hasReached(run.from, run.term))
      report.fail('gap', object, `${handler} ${run.run} starts from ${show(run.from)}, which it never reached`);
    if (compare(run.from, run.to) >= 0)
      report.fail('gap', object, `${handler} ${run.run} goes from ${show(run.from)} to ${show(run.to)}`);
    if (hasReturned(run)) completed = [...completed, run];
  }
  const present = object.seen.at(-1).version;
  if (!object.gone && !hasReached(present))
    report.fail('unhandled', object, `${handler} is at ${show(completed.at(-1)?.to)}, and it is at ${show(present)}`);
}

/** Each version that `resize` wrote reaches `follow`, unless the run that wrote it was interrupted. */
function checkOwnWrites(object, report) {
  const [resizes, follows] = [runsOf(object, 'resize').filter(hasReturned), runsOf(object, 'follow')];
  for (const [position, { version }] of object.seen.entries()) {
    if (version.echo === (object.seen[position - 1]?.version.echo ?? 0)) continue;
    if (!resizes.find(({ to }) => to.rev === version.echo)?.settled) continue;
    if (follows.some(({ to }) => compare(to, version) === 0)) report.count("handlers' own writes followed");
    else if (follows.some(({ to }) => compare(to, version) > 0))
      report.fail('merged', object, `follow never saw ${show(version)}, which resize wrote`);
  }
}

function checkSteps(object, report) {
  const done = new Map();
  for (const run of object.runs) {
    // An update starts afresh for another version. A create or a delete keeps its steps.
    const keyOf = (step) => `${run.handler} ${step} ${run.handler === 'follow' ? show(run.to) : ''}`;
    for (const { step } of run.stepLines) {
      const earlier = done.get(keyOf(step)) ?? [];
      const last = earlier.at(-1);
      const why = last && whyFinal(object, last, run, ({ steps }) => steps.includes(`${last.run} ${step}`));
      if (why) report.fail('step', object, `${run.run} repeats step ${step} of ${last.run}, although ${why}`);
      else if (last) report.count('repeats of an interrupted step');
      done.set(keyOf(step), [...earlier, run]);
    }
    for (const [step, result] of Object.entries(run.end?.steps ?? {})) {
      if (!done.get(keyOf(step))?.some((earlier) => earlier.run === result))
        report.fail('step', object, `${run.run} was given ${result} for step ${step}, which is not its result`);
      else if (result !== run.run) report.count('steps replayed');
    }
  }
}

function checkCreation(object, report) {
  const created = runsOf(object, 'provision').find(hasReturned);
  if (!created && !object.gone) report.fail('unhandled', object, 'provision never completed');
  const update = object.runs.find(({ handler }) => handler in chains);
  if (update && !(created?.position < update.position))
    report.fail('order', object, `${update.handler} ${update.run} ran before provision had completed`);
}

/** Why the delete handler is owed to an object that has gone, if it is. */
function whyOwed(object) {
  const { seen, stored, gone, noticed } = object;
  if (seen.some(({ isHeld }) => isHeld)) return 'the finalizer held it';
  if (stored.some(({ external }) => external)) return 'its state was external';
  // Nothing outlasts such an object, so only a replica that is active at the time, and stays so, can clean up.
  const wasWatched = ({ term, at, resourceVersion }) => {
    // A list does not say when it went, so just after a takeover it may have been the former leader's to deal with.
    const knowsWhen = resourceVersion === gone.resourceVersion || at > term.at + TIME_TO_CATCH_UP;
    return term.position < object.delete.position && knowsWhen && (!term.next || term.lastWork > at + TIME_TO_ACT);
  };
  return stored.length > 0 && noticed.some(wasWatched) ? 'an active replica saw it go' : undefined;
}

function checkDeletion(object, report) {
  const runs = runsOf(object, 'cleanUp');
  const [cleaned, isHeld] = [runs.find(hasReturned), object.seen.some(({ isHeld }) => isHeld)];
  if (!object.gone) {
    if (isHeld) report.fail('finalizer', object, 'it is still terminating');
    else if (runs.length > 0) report.fail('order', object, 'cleanUp ran, and it was never deleted');
    return;
  }
  const later = runs[0] && object.runs.find((run) => run.handler !== 'cleanUp' && run.position > runs[0].position);
  if (later && later.handler !== 'mirror')
    report.fail('order', object, `${later.handler} ${later.run} ran after cleanUp had begun`);
  if (cleaned && isHeld && cleaned.end.position > object.gone.position)
    report.fail('finalizer', object, 'it was released before cleanUp had completed');
  const why = whyOwed(object);
  if (cleaned)
    report.count(isHeld ? 'cleanups under the finalizer' : `cleanups without it, ${object.seen[0].store} store`);
  else if (why) report.fail('uncleaned', object, `cleanUp never completed, although ${why}`);
  else if (object.stored.length === 0) report.count('deleted before any state was stored');
  else report.count('no cleanup: finalizer wiped, status store, deleted around a takeover');
}

function checkOneAtATime(object, report) {
  const latest = new Map();
  for (const run of object.runs) {
    const before = latest.get(run.process);
    if (before && !(before.end?.position < run.position))
      report.fail('overlap', object, `${run.run} started while ${before.run} was running`);
    latest.set(run.process, run);
  }
}

/** Once another replica is active, a handler may only end as aborted, or run on because it was frozen in mid-course. */
function checkOneReplica({ lines, runs }, report) {
  const thaws = lines.filter(({ type }) => type === 'thaw');
  const excused = new Set();
  for (const run of runs) {
    const takeover = run.term?.next;
    const acts = [run, ...run.stepLines, ...(run.end && run.end.outcome !== 'aborted' ? [run.end] : [])];
    if (run.term && !acts.some(({ position }) => position > takeover?.position)) continue;
    const thaw = thaws.find(({ process, position }) => process === run.process && position > run.term?.position);
    // A freeze can fall between the runtime's last look at the clock and the first line of one handler.
    const wasFrozen = thaw && (run.position < thaw.position || !excused.has(thaw));
    if (thaw && run.position > thaw.position) excused.add(thaw);
    if (wasFrozen) report.count('runs finished after a thaw');
    else
      report.fail('two replicas', undefined, `${run.handler} ${run.run} ran while its replica was not the active one`);
  }
}

/** The broken promises, each with the name of its `check`, and counts of what was allowed. The cluster must be at rest. */
export function checkPromises(journal) {
  const history = historyOf(journal);
  const [violations, counts] = [[], {}];
  const report = {
    fail: (check, object, what) => violations.push({ check, message: object ? `${nameOf(object)}: ${what}` : what }),
    count(what) {
      counts[what] = (counts[what] ?? 0) + 1;
    },
  };
  for (const { handler, end } of history.runs) report.count(`${handler} ${end?.outcome ?? 'killed'}`);
  checkOneReplica(history, report);
  for (const object of history.objects) {
    if (object.seen.length === 0) {
      report.fail('order', object, 'it was handled, and never existed');
      continue;
    }
    for (const handler of ['provision', 'cleanUp']) checkOnce(object, handler, report);
    for (const handler of Object.keys(chains)) checkChain(object, handler, report);
    for (const check of [checkCreation, checkOwnWrites, checkSteps, checkDeletion, checkOneAtATime])
      check(object, report);
  }
  for (const { type, process, status, stderr } of history.lines)
    if (type === 'crash') report.fail('crash', undefined, `${process} ended with status ${status}: ${stderr}`);
  return { violations, counts };
}
