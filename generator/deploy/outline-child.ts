// Runs the user's bundle in a process of its own: its top level may print, hang, exit or leave a server open.
import { messageOf } from '../../runtime/common/errors.js';
import { definitionOf } from '../../runtime/handlers/definition.js';
import { type Outline, outlineOf } from './outline.js';

export type Answer = { outline: Outline } | { problem: string };

function problemOf(error: unknown): Answer {
  const frames = error instanceof Error ? (error.stack ?? '').split('\n').slice(1) : [];
  const places = frames.map((frame) => /^\s+at (?:.*?\()?(.+?:\d+):\d+\)?$/.exec(frame)?.[1] ?? '');
  const root = `${process.cwd()}/`;
  const place = places.find((path) => path.startsWith(root) && !path.includes('/node_modules/'))?.slice(root.length);
  return { problem: place ? `${place}: ${messageOf(error)}` : messageOf(error) };
}

const answer = (message: Answer): void => void process.send?.(message, () => process.exit());

process.on('disconnect', () => process.exit());
process.on('uncaughtException', (error) => answer(problemOf(error)));
process.once('message', (bundleUrl: string) => {
  // Only now, so that the maps of opgen's own modules are not looked for.
  process.setSourceMapsEnabled(true);
  import(bundleUrl)
    .then((module) => ({ outline: outlineOf(definitionOf(module.default)) }))
    .catch(problemOf)
    .then(answer);
});
