import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { checkout, linkPackages } from '../support/checkout.js';
import { launch } from '../support/launch.js';
import { scratch, writeTree } from '../support/scratch.js';

export const widget = (name: string, spec: object = { size: 1 }) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name },
  spec,
});

export const handlers = (body: string) => ({
  'src/handlers/widget.ts': `import { on } from 'opgen';\nimport { Widget } from '../generated/example.com/v1/widget.js';\n${body}`,
});

/** A project outside the checkout, made by the command line. Links stand in for npm install. */
export async function newProject(files: Record<string, string | object> = {}) {
  const root = writeTree(join(scratch(), 'my widgets'), { 'package.json': {} });
  const start = (args: string[], env: NodeJS.ProcessEnv = {}) =>
    launch(process.execPath, [join(checkout, 'bin/opgen.js'), ...args], {
      cwd: root,
      env: { ...process.env, NODE_ENV: undefined, OPGEN_BASE: 'host', ...env },
    });
  const project = {
    root,
    start,
    async opgen(args: string[], env?: NodeJS.ProcessEnv) {
      const command = start(args, env);
      return { status: await command.ended, stdout: command.stdout, stderr: command.stderr };
    },
    read: (path: string) => readFileSync(join(root, path), 'utf8'),
    write: (files: Record<string, string | object>) => writeTree(root, files),
    replace(path: string, from: string, to: string) {
      expect(project.read(path)).toContain(from);
      writeFileSync(join(root, path), project.read(path).replace(from, to));
    },
  };
  expect(await project.opgen(['generate', join(checkout, 'crds/widget.yaml')])).toMatchObject({ status: 0 });
  linkPackages(root, 'typescript');
  project.write(files);
  return project;
}
