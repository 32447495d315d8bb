export interface SourceMapData {
  sources: string[];
  mappings: string;
}

const base64 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';
const digits = Int8Array.from({ length: 128 }, (_, code) => base64.indexOf(String.fromCharCode(code)));

/**
 * The `file:line:column` that a place in a bundle came from, counting from 1. It scans the mappings and keeps none:
 * Node's SourceMap class takes 30 MB to unpack a bundle's, which a pod near its limit cannot spare for one error.
 */
export function originalPlace({ sources, mappings }: SourceMapData, line: number, column: number): string | undefined {
  let at = 0;
  const nextNumber = (): number => {
    let value = 0;
    for (let shift = 0, digit = 32; digit >= 32; shift += 5) {
      digit = digits[mappings.charCodeAt(at++)] ?? 0;
      value += (digit & 31) << shift;
    }
    return value & 1 ? -(value >>> 1) : value >>> 1;
  };
  const segmentGoesOn = () => (digits[mappings.charCodeAt(at)] ?? -1) >= 0;

  // Each number is a step from the segment before. A segment covers all up to the next, across lines too.
  let [bundleLine, bundleColumn, source, sourceLine, sourceColumn, isMapped] = [1, 1, 0, 1, 1, false];
  while (at < mappings.length && bundleLine <= line) {
    if (!segmentGoesOn()) {
      if (mappings[at++] !== ';') continue;
      bundleLine++;
      bundleColumn = 1;
      continue;
    }
    bundleColumn += nextNumber();
    if (bundleLine === line && bundleColumn > column) break;
    isMapped = segmentGoesOn();
    if (!isMapped) continue;
    source += nextNumber();
    sourceLine += nextNumber();
    sourceColumn += nextNumber();
    if (segmentGoesOn()) nextNumber();
  }
  return isMapped ? `${sources[source]}:${sourceLine}:${sourceColumn}` : undefined;
}
