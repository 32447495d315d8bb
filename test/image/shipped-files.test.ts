import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { openProject } from '../../generator/bundle/project.js';
import { externalPackages, extraFiles } from '../../generator/bundle/shipped-files.js';
import { scratch } from '../support/scratch.js';

const projectWith = (opgen: unknown, files = {}) =>
  scratch({ 'src/operator.ts': '', 'node_modules/opgen/package.json': {}, 'package.json': { opgen }, ...files });

test('external packages keep the versions that each of them resolves, through links and cycles', () => {
  const folder = projectWith(
    { external: ['a', '@s/b'] },
    {
      'store/a/package.json': { dependencies: { shared: '1', '@s/b': '1' }, optionalDependencies: { absent: '1' } },
      'store/node_modules/shared/package.json': {},
      'node_modules/@s/b/package.json': { dependencies: { shared: '2', a: '1' }, devDependencies: { unused: '1' } },
      'node_modules/@s/b/node_modules/shared/package.json': {},
      'node_modules/unused/package.json': {},
    },
  );
  symlinkSync('../store/a', join(folder, 'node_modules/a'));
  const project = openProject(folder);
  expect(
    [...externalPackages(project)].map(([path, file]) => `${path} < ${relative(project.root, file)}`).sort(),
  ).toEqual([
    'node_modules/@s/b/node_modules/shared/package.json < node_modules/@s/b/node_modules/shared/package.json',
    'node_modules/@s/b/package.json < node_modules/@s/b/package.json',
    'node_modules/a/package.json < store/a/package.json',
    'node_modules/shared/package.json < store/node_modules/shared/package.json',
  ]);
});

test('extra files keep their paths', () => {
  const folder = projectWith({ files: ['./assets/', 'NOTICE'] }, { 'assets/deep/a.txt': '', NOTICE: '', other: '' });
  expect([...extraFiles(openProject(folder)).keys()]).toEqual(['assets/deep/a.txt', 'NOTICE']);
});

test.each([
  [{ externals: [] }, '"opgen.externals" is unknown'],
  [{ files: 'assets' }, '"opgen.files" must be a list'],
  [{ files: ['../secrets'] }, 'not a file or folder inside the project'],
  [{ files: ['.'] }, 'not a file or folder inside the project'],
  [{ files: ['missing'] }, '"missing" in "opgen.files" does not exist'],
  [{ files: ['operator.mjs'] }, 'is what the build writes'],
  [{ external: ['opgen'] }, 'packages other than opgen'],
  [{ external: ['absent'] }, /absent, which .*package.json needs, is not installed/],
])('refuses %j', (settings, message) => {
  expect(() => [extraFiles, externalPackages].map((list) => list(openProject(projectWith(settings))))).toThrow(message);
});
