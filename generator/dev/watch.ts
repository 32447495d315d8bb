import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '../../runtime/common/time.js';

/** Each file's size and times, by path. */
export type Snapshot = Map<string, string>;

/** Polling, unlike fs.watch, sees a file that an editor replaces, and works on every kind of mount. */
export function snapshot(paths: Iterable<string>, ignored?: string): Snapshot {
  const files: Snapshot = new Map();
  const visit = (path: string): void => {
    if (path === ignored) return;
    try {
      const stats = statSync(path);
      if (!stats.isDirectory()) files.set(path, `${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`);
      // Editors keep their own files under such names.
      else for (const name of readdirSync(path)) if (!/^[.#]|~$/.test(name)) visit(join(path, name));
    } catch {
      // A file that is missing is missing from the snapshot.
    }
  };
  for (const path of paths) visit(path);
  return files;
}

const differences = (a: Snapshot, b: Snapshot) =>
  [...new Set([...a.keys(), ...b.keys()])].filter((path) => a.get(path) !== b.get(path));

/** Waits until files differ from `since` and have come to rest, and names them. It names none once aborted. */
export async function nextChange(since: Snapshot, take: () => Snapshot, signal: AbortSignal): Promise<string[]> {
  for (let previous = since; !signal.aborted; ) {
    const now = take();
    const changed = differences(since, now);
    if (changed.length > 0 && differences(previous, now).length === 0) return changed;
    previous = now;
    await sleep(changed.length > 0 ? 20 : 75, signal);
  }
  return [];
}

/** Runs `work`. If that leaves a file with the text that it had, `seen` takes it as unchanged. */
export async function ignoringRewrite<Result>(path: string, seen: Snapshot, work: () => Promise<Result>) {
  const read = () => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);
  const before = read();
  try {
    return await work();
  } finally {
    // The times first, so that a save between the two looks is not missed.
    const state = snapshot([path]).get(path);
    if (state && read() === before) seen.set(path, state);
  }
}

/** Wraps `work` so that it runs again only if it failed, or if the files have changed since. */
export function onChangeOf<Result>(paths: string[], work: () => Promise<Result>): () => Promise<Result> {
  let last: { files: Snapshot; result: Result } | undefined;
  return async () => {
    const files = snapshot(paths);
    if (!last || differences(last.files, files).length > 0) last = { files, result: await work() };
    return last.result;
  };
}
