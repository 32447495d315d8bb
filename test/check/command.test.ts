import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectFiles, widgetCrd } from '../deploy/project.js';
import { opgen, run } from '../generator/support.js';
import { buildRevision, lacksRelease } from '../support/released.js';
import { scratch, writeTree } from '../support/scratch.js';
import { sized } from '../support/size.js';

const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], {
    cwd,
    encoding: 'utf8',
    env: { PATH: process.env.PATH },
  });
const headings = ({ stdout }) => stdout.split('\n').filter((line) => /^\S/.test(line));

test.skipIf(sized(true, false) || lacksRelease())(
  'compares with a revision that the released opgen generated',
  async () => {
    const repository = scratch();
    const root = writeTree(
      join(repository, 'my operator'),
      projectFiles('export const resize = on.update(Widget, () => {});'),
    );
    const released = join(await buildRevision('f9a64da'), 'bin/opgen.js');
    expect(await run([released, 'generate'], root)).toMatchObject({ status: 0 });
    git(repository, 'init', '--quiet');
    git(repository, 'add', '.');
    git(repository, 'commit', '--quiet', '--message', 'One');

    writeTree(root, {
      ...projectFiles('export const grow = on.update(Widget, ({ api }) => api.list(Node));'),
      'crds/widget.yaml': widgetCrd.replace('                config:', '                settings:'),
    });
    const edits = git(repository, 'status', '--porcelain');
    const errors = ['field-removed:widgets.example.com/v1/spec.config', 'handler-removed:widgets.example.com/resize'];
    const failed = await opgen(['check', '--against', 'HEAD'], root);
    expect(failed).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("(new: grow), give it the option id: 'resize'"),
    });
    expect(headings(failed).filter((line) => line.startsWith('error'))).toEqual(errors.map((name) => `error ${name}`));
    expect(failed.stdout).toContain('The operator may now list nodes in the whole cluster.');
    expect(headings(failed)).not.toContain('warning rights-added:secrets');

    const allow = [errors[0], 'handler-removed', 'typo'].flatMap((name) => ['--allow', name]);
    const allowed = await opgen(['check', '--against', 'HEAD', ...allow], root);
    expect(allowed).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/--allow typo matches no finding.*2 allowed/s),
    });
    expect(git(repository, 'status', '--porcelain')).toBe(edits);
    expect(readdirSync(join(root, '.opgen'))).toEqual(['.gitignore']);
  },
  120_000,
);

test('never passes for want of something to compare with', async () => {
  const root = scratch({ 'crds/widget.yaml': widgetCrd, 'empty/notes.txt': '' });
  for (const [reference, message] of [
    ['v9', 'v9 is neither a folder nor a git revision'],
    ['empty', 'Found no CustomResourceDefinition'],
  ])
    expect(await opgen(['check', '--against', reference], root)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(message),
    });

  const broken = scratch(projectFiles("import 'long-gone';"));
  const project = scratch(projectFiles(''));
  const result = await opgen(['check', '--against', broken], project);
  expect(result).toMatchObject({ status: 1, stdout: expect.stringMatching(/error handlers-unknown.*long-gone/s) });
}, 60_000);
