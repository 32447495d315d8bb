import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { ignoringRewrite, snapshot } from '../../generator/dev/watch.js';
import { generateProject } from '../../generator/project/generate.js';
import { crd, folder, write } from './support.js';

test('a failed generation is no reason to reload, and a save during one is', async () => {
  const dir = folder({ 'crds/thing.yaml': toYaml(crd('Thing')) });
  await generateProject(dir);
  write(dir, { 'crds/other.yaml': toYaml(crd('Other')), 'src/handlers/thing.ts': 'export const broken = ;' });
  const operator = join(dir, 'src/operator.ts');
  const look = () => snapshot([join(dir, 'src')], join(dir, 'src/generated'));

  const [first, seen] = [look(), look()];
  await expect(ignoringRewrite(operator, seen, () => generateProject(dir))).rejects.toThrow('cannot be loaded');
  expect(look()).not.toEqual(first);
  expect(look()).toEqual(seen);

  await ignoringRewrite(operator, seen, async () => write(dir, { 'src/operator.ts': '// Saved.' }));
  expect(look()).not.toEqual(seen);
});
