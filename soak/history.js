// Sorts the journal by object, run and term. A `position` is a line's number, and stands for its time.

export const compare = (a, b) => (a?.rev ?? 0) - (b?.rev ?? 0) || (a?.echo ?? 0) - (b?.echo ?? 0);
export const show = (version) => (version ? `rev ${version.rev} echo ${version.echo} size ${version.size}` : 'nothing');

export function historyOf(journal) {
  const [objects, runs, terms] = [new Map(), new Map(), new Map()];
  const lines = journal.map((line, position) => ({ ...line, position }));
  const objectOf = (uid) => {
    if (!objects.has(uid)) objects.set(uid, { uid, runs: [], seen: [], stored: [], noticed: [] });
    return objects.get(uid);
  };
  let latest;
  for (const line of lines) {
    const { type, uid } = line;
    if (type === 'active') {
      const term = { ...line, lastWork: line.at };
      if (latest) latest.next = term;
      terms.set(line.term, term);
      latest = term;
    } else if (type === 'start') {
      const run = { ...line, term: terms.get(line.term), stepLines: [] };
      if (run.term === latest && latest) latest.lastWork = line.at;
      runs.set(line.run, run);
      objectOf(uid).runs.push(run);
    } else if (type === 'step') runs.get(line.run).stepLines.push(line);
    else if (type === 'end' || type === 'settled') runs.get(line.run)[type] = line;
    else if (type === 'delete' || type === 'gone') objectOf(uid)[type] = line;
    else if (type === 'noticed') objectOf(uid).noticed.push({ ...line, term: terms.get(line.term) });
    else if (type === 'seen' || type === 'stored') objectOf(uid)[type].push(line);
  }
  return { lines, objects: [...objects.values()], runs: [...runs.values()], terms: [...terms.values()] };
}

export const runsOf = (object, handler) => object.runs.filter((run) => run.handler === handler);
export const hasReturned = ({ end }) => end?.outcome === 'returned';
export const nameOf = ({ seen: [first], uid }) => `${first?.name} (${first?.store}, ${uid})`;
