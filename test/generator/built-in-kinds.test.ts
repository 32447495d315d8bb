import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';
import { folder, link } from './support.js';

test('a bundle carries only the built-in kinds that it uses', () => {
  const contents = "import { Deployment } from 'opgen/k8s'; console.log(Deployment);";
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: link(folder()) },
    bundle: true,
    platform: 'node',
    write: false,
  });
  expect(outputFiles[0].text.match(/plural: "\w+"/g)).toEqual(['plural: "deployments"']);
});
