// This module becomes part of every bundle. Node's --enable-source-maps would hold the whole map in memory from the
// start; here it is read when a stack trace first needs a place, and let go again.
import { readFileSync } from 'node:fs';
import { originalPlace, type SourceMapData } from './original-place.js';

const bundleUrl = import.meta.url;
const places = new Map<string, string | undefined>();
let loaded: WeakRef<SourceMapData> | undefined;

function lookUp(line: number, column: number): string | undefined {
  try {
    const map: SourceMapData = loaded?.deref() ?? JSON.parse(readFileSync(new URL(`${bundleUrl}.map`), 'utf8'));
    loaded = new WeakRef(map);
    return originalPlace(map, line, column);
  } catch {
    // The bundle also runs without its map.
    return undefined;
  }
}

function describe(frame: NodeJS.CallSite): string {
  if (frame.getFileName() !== bundleUrl) return String(frame);
  const [line, column] = [frame.getLineNumber() ?? 1, frame.getColumnNumber() ?? 1];
  const place = `${bundleUrl}:${line}:${column}`;
  if (!places.has(place)) places.set(place, lookUp(line, column));
  return String(frame).replace(place, () => places.get(place) ?? place);
}

Error.prepareStackTrace = (error, frames) =>
  [Error.prototype.toString.call(error), ...frames.map(describe)].join('\n    at ');
