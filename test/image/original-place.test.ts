import { SourceMap } from 'node:module';
import { build } from 'esbuild';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { originalPlace } from '../../generator/bundle/original-place.js';

test("finds the same places as Node's own reader", async () => {
  const { outputFiles } = await build({
    entryPoints: ['generator/image/request.ts'],
    bundle: true,
    packages: 'external',
    platform: 'node',
    minify: true,
    lineLimit: 200,
    sourcemap: 'external',
    outfile: 'bundle.js',
    write: false,
  });
  const [map, lines] = [JSON.parse(outputFiles[0].text), outputFiles[1].text.split('\n').length];
  const reference = new SourceMap(map);
  const property = fc.property(fc.nat(lines), fc.nat(220), (line, column) => {
    const { originalSource: file, originalLine, originalColumn } = reference.findEntry(line, column);
    expect(originalPlace(map, line + 1, column + 1)).toBe(file && `${file}:${originalLine + 1}:${originalColumn + 1}`);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(map.sources.length).toBeGreaterThan(3);
});
