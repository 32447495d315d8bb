// One file that the replicas and the driver all append to. Each line is one write, so its order is the order in time.
//
// By a replica, with its `process` and the `term` that it was last active in:
//   active, lost            it has taken the Lease; it has noticed the loss of it
//   start, step, end        by a handler, for one `run`
//   settled                 the runtime has reported that run's outcome, and still held the Lease
//   noticed                 it has heard of a deletion while active
//   heap, log               bytes in use after a collection; a line of its log
// By the driver:
//   kill, freeze, thaw      what it did to a process
//   delete                  it is about to delete an object
//   fault, crash            what a proxy was told to do; a process that ended unasked
//   seen, stored, gone      from its own watch: a new version, the operator's state, a deletion
import { appendFileSync, openSync, readFileSync } from 'node:fs';

export function openJournal(path) {
  const file = openSync(path, 'a');
  return (type, fields) => appendFileSync(file, `${JSON.stringify({ at: Date.now(), type, ...fields })}\n`);
}

export const readJournal = (path) =>
  readFileSync(path, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
