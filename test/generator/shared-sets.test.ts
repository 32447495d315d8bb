import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { findCrds } from '../../generator/crd/read.js';
import { manifestsUnder, readSource, sourcesAt } from '../../generator/crd/sources.js';
import { generateTypes } from '../../generator/project/generate.js';
import { documentsOf } from '../../runtime/tooling/yaml/documents.js';
import { compilers, folder, hasShared, literalModule, read, shared, snapshot, typeErrors, write } from './support.js';

const projects = () =>
  readdirSync(join(shared, 'corpus'))
    .filter((name) => !name.endsWith('.md'))
    .map((name) => join(shared, 'corpus', name));

describe.skipIf(!hasShared)('real and awkward CRDs', () => {
  const dir = folder();
  const warnings = [];
  const refused = [];
  let crds = [];
  let examples = [];
  let cases = [];

  beforeAll(async () => {
    const sources = (await Promise.all(projects().map((project) => sourcesAt(join(project, 'crds'), dir)))).flat();
    crds = findCrds(sources, (warning) => warnings.push(warning)).map(({ crd }) => crd);
    await generateTypes(join(dir, 'types'), {
      sources: [...sources, ...(await sourcesAt('awkward-crds/crds', shared))],
    });

    examples = projects()
      .flatMap((project) => manifestsUnder(join(project, 'examples')))
      .flatMap((path) => documentsOf(readSource(path, path)).map(({ value }) => value))
      .filter((value) =>
        crds.some(({ group, kind }) => value?.kind === kind && value.apiVersion.startsWith(`${group}/`)),
      );
    for (const [index, example] of examples.entries()) write(dir, { [`example-${index}.ts`]: literalModule(example) });
    cases = JSON.parse(read(shared, 'awkward-crds/cases.json'));
    for (const [index, { accepted, resource }] of cases.entries()) {
      write(dir, { [`case-${index}.ts`]: literalModule(resource) });
      if (!accepted) refused.push(`case-${index}.ts`);
    }
  });

  test('all are read without a warning, and their types take under 6 MB', () => {
    expect([crds.length, examples.length, cases.length, refused.length]).toEqual([123, 340, 79, 28]);
    expect(warnings).toEqual([]);
    const files = Object.values(snapshot(join(dir, 'types'))).filter(Boolean);
    expect(files.length).toBe(crds.flatMap(({ versions }) => versions).length + 30 + 1);
    expect(Buffer.byteLength(files.join(''))).toBeLessThan(6_000_000);
  });

  test.each(Object.entries(compilers))(
    'TypeScript %s refuses just what the API server refused',
    async (_, compiler) => {
      const errors = await typeErrors(dir, compiler);
      expect(errors.filter(({ file }) => !refused.includes(file))).toEqual([]);
      expect(new Set(errors.filter(({ line }) => line === 2).map(({ file }) => file))).toEqual(new Set(refused));
    },
  );
});

describe.skipIf(!hasShared)('file forms', () => {
  const generate = async (name) => {
    const [dir, warnings] = [folder(), []];
    const sources = await sourcesAt(`${name}.yaml`, join(shared, 'file-forms'));
    await generateTypes(dir, { sources, report: (warning) => warnings.push(warning) });
    return { text: read(dir, 'f.example.com/v1/thing.ts'), warnings: warnings.join('\n') };
  };

  test.each([
    ['boolenum', 'marker?: never;', /boolenum.yaml:23: kubectl reads on as true/],
    ['boolkey', 'true?: number;', /boolkey.yaml:21: kubectl reads the key on as "true"/],
    ['dupkey', 'marker?: string;', /dupkey.yaml:21: the key "marker" is repeated/],
    ['emptydoc', 'marker?: string;', /^$/],
    ['equals', "marker?: '=' | '=~';", /^$/],
    ['list', 'marker?: string;', /^$/],
    ['merge', 'marker?: ThingSpecMarker;', /^$/],
    ['mixed', 'marker?: string;', /^$/],
  ])('%s', async (name, field, warning) => {
    const { text, warnings } = await generate(name);
    expect(text).toContain(field);
    expect(warnings).toMatch(warning);
  });

  test.each([
    ['helm', /helm template .* \| opgen generate -/],
    ['v1beta1', /v1beta1.yaml:1: .*v1beta1.*To convert it/s],
  ])('%s is refused with the way forward', (name, message) => expect(generate(name)).rejects.toThrow(message));
});
