import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { sourcesAt } from '../../generator/crd/sources.js';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { Changes } from '../../generator/project/changes.js';
import { generateProject, generateTypes } from '../../generator/project/generate.js';
import { stagePackage } from '../../generator/project/package.js';
import { withHandlers } from '../../generator/project/register.js';
import { documentsOf } from '../../runtime/tooling/yaml/documents.js';
import { crd, folder, object, read, repository, snapshot, source, string, version, write } from './support.js';

const thing = crd('Thing');
const changedThing = crd('Thing', object({ label: string }));
const other = crd('Other');

async function generate(dir, manifests = [], options = {}) {
  const reports = [];
  const sources = manifests.map((manifest) => source(manifest));
  const changes = await generateProject(dir, { sources, report: (message) => reports.push(message), ...options });
  return { changes: changes.map(({ action, path }) => `${action} ${path}`), reports: reports.join('\n') };
}

async function project(manifests = [thing], files = {}) {
  const dir = folder(files);
  await generate(dir, manifests);
  return dir;
}

/** What is the generator's to decide: loading the operator leaves a cache in .opgen/. */
const filesOf = (dir) =>
  Object.fromEntries(Object.entries(snapshot(dir)).filter(([path]) => !path.startsWith('.opgen')));

describe('regenerating', () => {
  test('the same CRDs give the same bytes, in any folder and order, and a second run changes nothing', async () => {
    const dir = await project([thing, other]);
    expect(filesOf(await project([other, thing]))).toEqual(filesOf(dir));
    expect((await generate(dir)).changes).toEqual([]);
    expect((await generate(dir, [thing])).changes).toEqual([]);
    expect((await generate(dir, [], { sources: await sourcesAt('.', dir) })).changes).toEqual([]);
  });

  test("a changed CRD rewrites its copy and opgen's files, and none of the user's", async () => {
    const dir = await project();
    const edited = [
      'src/handlers/thing.ts',
      'src/operator.ts',
      'test/thing.test.ts',
      'samples/thing.yaml',
      'README.md',
    ];
    write(dir, Object.fromEntries(edited.map((path) => [path, `${read(dir, path)}\n\n`])));
    expect((await generate(dir, [changedThing])).changes).toEqual([
      'update crds/things.example.com.yaml',
      'update src/generated/example.com/v1/thing.ts',
      expect.stringMatching(/^update deploy\/setup\/.*things/),
    ]);
  });

  test('a new CRD gets its stub and is registered, also where its kind has a namesake', async () => {
    const dir = await project();
    write(dir, { 'src/operator.ts': `// Mine.\n${read(dir, 'src/operator.ts')}` });
    await generate(dir, [crd('Thing', undefined, { group: 'a.io' }), crd('Function')]);
    expect(read(dir, 'src/handlers/thing-a-io.ts')).toContain("'../generated/a.io/v1/thing.js'");
    expect(read(dir, 'src/operator.ts')).toMatch(/^\/\/ Mine\..*handlers: \[thing, functionHandlers, thingAIo\]/s);
  });

  test('a stub that was deleted comes back only while it is imported', async () => {
    const dir = await project([thing, other]);
    for (const stem of ['thing', 'other']) rmSync(join(dir, `src/handlers/${stem}.ts`));
    const operator = read(dir, 'src/operator.ts')
      .replace(/import \* as other .*\n/, '')
      .replace('other, ', '');
    write(dir, { 'src/operator.ts': operator });
    const { changes } = await generate(dir);
    expect(changes.filter((change) => !change.includes('deploy/'))).toEqual(['create src/handlers/thing.ts']);
  });

  test('a removed CRD loses its generated files, and the user hears of its handlers', async () => {
    const dir = await project([thing, crd('Other', undefined, { group: 'a.io' })]);
    write(dir, { 'src/helper.ts': "import {\n  Other,\n} from './generated/index.js';" });
    rmSync(join(dir, 'crds/others.a.io.yaml'));
    const { reports } = await generate(dir);
    expect(Object.keys(filesOf(dir)).filter((path) => /a\.io/.test(path))).toEqual([]);
    expect(reports).toContain('src/handlers/other.ts, test/other.test.ts, src/helper.ts');
    expect(read(dir, 'src/handlers/other.ts')).toContain('on.reconcile(Other');
  });

  test('it says when a storage version has moved', async () => {
    const dir = await project();
    const schema = thing.spec.versions[0].schema.openAPIV3Schema;
    const versions = [
      version('v1', schema, { storage: false }),
      version('v2', schema),
      version('v3', schema, { served: false, storage: false }),
    ];
    const { reports, changes } = await generate(dir, [crd('Thing', undefined, { versions })]);
    expect(reports).toContain('The storage version of things.example.com has moved from v1 to v2');
    expect(changes.filter((change) => change.startsWith('create'))).toEqual([
      'create src/generated/example.com/v2/thing.ts',
    ]);
  });

  test('a check finds stale, edited and missing output, writes nothing, and lets CRLF be', async () => {
    const dir = await project();
    const module = 'src/generated/example.com/v1/thing.ts';
    write(dir, { [module]: read(dir, module).replaceAll('\n', '\r\n') });
    expect((await generate(dir, [], { check: true })).changes).toEqual([]);
    write(dir, { [module]: `${read(dir, module)}// edited` });
    rmSync(join(dir, 'src/generated/index.ts'));
    const before = filesOf(dir);
    expect((await generate(dir, [], { check: true })).changes).toEqual([
      `update ${module}`,
      'create src/generated/index.ts',
    ]);
    expect(filesOf(dir)).toEqual(before);
  });

  test("other people's CRDs are typed only, and stay so when refreshed", async () => {
    const dir = await project();
    const { changes } = await generate(dir, [other], { external: true });
    expect(changes).toEqual([
      'create crds/external/others.example.com.yaml',
      'create src/generated/example.com/v1/other.ts',
      'update src/generated/index.ts',
    ]);
    expect((await generate(dir, [crd('Other', string)])).changes[0]).toBe(
      'update crds/external/others.example.com.yaml',
    );
    expect(read(dir, 'src/generated/example.com/v1/other.ts')).not.toContain('own: true');
    await expect(generate(dir, [thing], { external: true })).rejects.toThrow('Move it to crds/external/ first');
  });
});

describe("a CRD's copy", () => {
  const valuesIn = (text) => documentsOf(source(text)).map(({ value }) => value);

  test('keeps its comments', async () => {
    const text = `# Licence\n---\n${toYaml(thing)}# end\n`;
    expect(read(await project([text]), 'crds/things.example.com.yaml')).toBe(text);
  });

  test('is replaced where it stands, and the rest of that file is kept', async () => {
    const around = (text) => `# Mine\nkind: Role\n---\n${text}---\n# Also mine\n${toYaml(other)}`;
    const dir = await project([], { 'crds/all.yaml': around(toYaml(thing)) });
    await generate(dir, [`---\n${toYaml(changedThing)}`]);
    expect(snapshot(join(dir, 'crds'))).toEqual({ 'all.yaml': around(toYaml(changedThing)) });
  });

  test('is replaced inside a List in JSON', async () => {
    const dir = await project([], { 'crds/all.json': JSON.stringify({ kind: 'List', items: [thing, other] }) });
    await generate(dir, [changedThing, crd('Other', string)]);
    expect(JSON.parse(read(dir, 'crds/all.json')).items).toEqual([changedThing, crd('Other', string)]);
  });

  test('takes another name where a file has its own', async () => {
    const dir = await project([thing], { 'crds/things.example.com.yaml': 'kind: Role' });
    expect(read(dir, 'crds/things.example.com.yaml')).toBe('kind: Role');
    expect(valuesIn(read(dir, 'crds/things.example.com-2.yaml'))).toEqual([thing]);
  });

  test('keeps an integer that a double cannot hold, down to deploy/', async () => {
    const files = filesOf(await project([crd('Thing', { type: 'integer', default: 9007199254740993n })]));
    const holders = Object.keys(files).filter((path) => /default:? 9007199254740993/.test(files[path]));
    expect(holders.map((path) => path.split('/')[0]).sort()).toEqual(['crds', 'deploy', 'src']);
  });
});

describe("the user's files", () => {
  test('under --out are neither overwritten nor removed, even a copy of a generated one', async () => {
    const dir = folder({ 'notes.ts': 'mine' });
    await generateTypes(dir, { sources: [source(thing)] });
    write(dir, { 'example.com/v1/backup.ts': read(dir, 'example.com/v1/thing.ts') });
    await generateTypes(dir, { sources: [source(other)] });
    expect(
      Object.keys(snapshot(dir))
        .filter((path) => path.endsWith('.ts'))
        .sort(),
    ).toEqual(['example.com/v1/backup.ts', 'example.com/v1/other.ts', 'index.ts', 'notes.ts']);

    const taken = folder({ 'index.ts': 'mine' });
    await expect(generateTypes(taken, { sources: [source(thing)] })).rejects.toThrow('index.ts is in the way');
    expect(snapshot(taken)).toEqual({ 'index.ts': 'mine' });
  });

  test.each([
    ['a file where a folder must go', { test: 'mine' }, 'Cannot write test/thing.test.ts'],
    ['a file of theirs in deploy/', { 'deploy/setup/kustomization.yaml': 'mine' }, 'is in the way'],
    ['a broken package.json', { 'package.json': '{' }, 'Cannot read package.json'],
    ['a broken file in crds/', { 'crds/a.yaml': 'a: b: c' }, 'crds/a.yaml:1:'],
  ])('are all that is left after a first run that fails on %s', async (_, files, message) => {
    const dir = folder(files);
    const before = snapshot(dir);
    await expect(generate(dir, [thing])).rejects.toThrow(message);
    expect(snapshot(dir)).toEqual(before);
  });

  test('come back, with all that was updated and removed, when a later run fails at its last step', async () => {
    const dir = await project([thing, crd('Gone', undefined, { group: 'a.io' })]);
    rmSync(join(dir, 'crds/gones.a.io.yaml'));
    write(dir, { 'deploy/setup/kustomization.yaml': 'mine' });
    const before = filesOf(dir);
    await expect(generate(dir, [changedThing, other])).rejects.toThrow('is in the way');
    expect(filesOf(dir)).toEqual(before);
  });

  test('keep what was saved while a run that fails was under way', async () => {
    const dir = folder({ 'edited.ts': 'old', 'left.ts': 'old' });
    const changes = new Changes(dir);
    const failing = changes.transact(async () => {
      for (const path of ['edited.ts', 'left.ts', 'new-edited.ts', 'new-left.ts']) changes.write(path, 'generated');
      changes.apply();
      write(dir, { 'edited.ts': 'mine', 'new-edited.ts': 'mine' });
      throw new Error('late');
    });
    await expect(failing).rejects.toThrow('late');
    expect(snapshot(dir)).toEqual({ 'edited.ts': 'mine', 'left.ts': 'old', 'new-edited.ts': 'mine' });
  });

  test('keep what was saved before a new stub was registered', async () => {
    const dir = await project();
    const unmeetable = crd('Other', object({}, { 'x-kubernetes-validations': [{ rule: 'false' }] }));
    // The warning about its sample comes while the stub is being made.
    const report = () => write(dir, { 'src/operator.ts': `// Mine.\n${read(dir, 'src/operator.ts')}` });
    await generate(dir, [unmeetable], { report });
    expect(read(dir, 'src/operator.ts')).toMatch(/^\/\/ Mine\..*handlers: \[thing, other\]/s);
  });

  test('in a folder of a project start no second one', async () => {
    await expect(generate(join(await project(), 'src'), [other])).rejects.toThrow('inside the project');
  });
});

describe('package.json', () => {
  const packageOf = async (files) => JSON.parse(read(await project([thing], files), 'package.json'));

  test('points at this checkout', async () => {
    expect((await packageOf({})).dependencies).toEqual({ opgen: `file:${repository.slice(0, -1)}` });
  });

  test('from installing opgen gains only what it lacks', async () => {
    const scripts = { test: 'echo "Error: no test specified" && exit 1', build: 'mine' };
    const theirs = {
      name: 'mine',
      type: 'commonjs',
      scripts,
      devDependencies: { opgen: 'file:../opgen.tgz', vitest: '4.0.0' },
    };
    const merged = await packageOf({ 'package.json': JSON.stringify(theirs) });
    expect(merged).toMatchObject({ ...theirs, type: 'module', scripts: { test: 'vitest run', build: 'mine' } });
    expect(merged.dependencies).toEqual({});
    expect(merged.devDependencies.typescript).toBeDefined();
  });

  test("is never opgen's own", async () => {
    await expect(stagePackage(new Changes(join(repository, '.')), 'a', () => {})).rejects.toThrow("opgen's own folder");
  });

  test('keeps its type where there is code already', async () => {
    expect((await packageOf({ 'package.json': '{}', 'index.js': '' })).type).toBeUndefined();
  });
});

describe('registering handlers', () => {
  const head = "import { defineOperator } from 'opgen'; // why\n";
  const added = "import * as b from './handlers/b.js';\n";

  test.each([
    ['defineOperator({ handlers: [] });', 'defineOperator({ handlers: [b] });'],
    ['defineOperator({ handlers: [a /* one */, ...c] });', 'defineOperator({ handlers: [a /* one */, ...c, b] });'],
    [
      'defineOperator({ handlers: [\n\ta, // one\n\t// c,\n] });',
      'defineOperator({ handlers: [\n\ta, // one\n\tb,\n\t// c,\n] });',
    ],
    ['defineOperator({ handlers: [\n  a // one\n] });', 'defineOperator({ handlers: [\n  a, // one\n  b\n] });'],
    [
      'const handlers = [a] as const;\nconst config = { handlers };\ndefineOperator(config);',
      'const handlers = [a, b] as const;\nconst config = { handlers };\ndefineOperator(config);',
    ],
  ])('%j', (before, after) => expect(withHandlers(head + before, ['b'])).toBe(head + added + after));

  test("follows the file's quotes and line endings, and takes a free name", () => {
    expect(
      withHandlers('\ufeffimport { defineOperator as d } from "opgen"\r\nconst b = d({ handlers: [] })\r\n', ['b']),
    ).toBe(
      '\ufeffimport { defineOperator as d } from "opgen"\r\nimport * as bHandlers from "./handlers/b.js"\r\nconst b = d({ handlers: [bHandlers] })\r\n',
    );
  });

  test('leaves a list that is computed, and refuses broken code', () => {
    expect(withHandlers(`${head}defineOperator({ handlers: all() });`, ['b'])).toBeUndefined();
    expect(() => withHandlers(`${head}defineOperator({ handlers: [ });`, ['b'])).toThrow('src/operator.ts:2:');
  });
});
