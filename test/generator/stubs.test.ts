import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { generateProject } from '../../generator/project/generate.js';
import { sized } from '../support/size.js';
import { awkwardKinds } from './awkward-kinds.js';
import { folder, link, repository, run, source, typeErrors } from './support.js';

const dir = folder();
const warnings = [];

beforeAll(async () => {
  const sources = awkwardKinds.map((manifest) => source(manifest));
  await generateProject(dir, { sources, report: (warning) => warnings.push(warning) });
  link(dir);
});

test('a project of awkward kinds type-checks as it stands, and more strictly too', async () => {
  expect(warnings).toEqual([]);
  expect(await run([join(repository, 'node_modules/typescript-7/bin/tsc')], dir)).toMatchObject({
    status: 0,
    stdout: '',
  });
  expect(await typeErrors(dir)).toEqual([]);
});

// Each of its tests starts a control plane.
const stems = ['ruled', 'terse', ...awkwardKinds.map(({ spec }) => spec.names.kind.toLowerCase())];
const chosen = [...new Set(stems)].slice(0, sized(2, stems.length));

test('and passes its tests', { timeout: 900_000 }, async () => {
  const vitest = join(repository, 'node_modules/vitest/vitest.mjs');
  const { status, stdout, stderr } = await run([vitest, 'run', ...chosen.map((stem) => `test/${stem}.test.ts`)], dir, {
    env: { NO_COLOR: '1' },
  });
  expect(stdout + stderr).toMatch(new RegExp(`Tests +${chosen.length} passed \\(${chosen.length}\\)`));
  expect(status).toBe(0);
});
