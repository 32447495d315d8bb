import { shellWord } from '../emit/literals.js';
import type { Change } from './changes.js';

const MOST_LINES = 30;
const PAST = { create: 'created', update: 'updated', remove: 'removed' };
const STALE = { create: 'missing', update: 'stale', remove: 'left over' };

/** One line for each file, or for each folder where that would not fit a screen. */
export function summarize(changes: readonly Change[], wasChecking = false): string {
  const words = wasChecking ? STALE : PAST;
  const lines = changes.map(({ action, path }) => `${words[action]} ${path}`).sort();
  if (lines.length <= MOST_LINES || wasChecking) return lines.join('\n');
  const folders = new Map<string, string[]>();
  for (const line of lines) {
    const folder = /^\w+ (src\/)?[^/]+\//.exec(line)?.[0] ?? line;
    folders.set(folder, [...(folders.get(folder) ?? []), line]);
  }
  return [...folders]
    .map(([folder, files]) => (files.length > 1 ? `${folder} (${files.length} files)` : files[0]))
    .join('\n');
}

/** What to do next in a project that has just been made. */
export function nextSteps(changes: readonly Change[], dir = '.'): string | undefined {
  if (!changes.some(({ action, path }) => action === 'create' && path === 'src/operator.ts')) return undefined;
  const cd = dir === '.' ? '' : `  cd ${shellWord(dir)}\n`;
  return `\nNext:\n${cd}  npm install\n  npm test\n  npm run dev`;
}
