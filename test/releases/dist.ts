import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { checkout } from '../support/checkout.js';
import type { Release } from './projects.js';

/** What `opgen build --chart` writes, without the time that the image and the type check take. */
export async function writeDist({ root, image }: Release, opgen = checkout) {
  const load = (path: string) => import(pathToFileURL(join(opgen, 'lib/generator', `${path}.js`)).href);
  const [dist, report] = [join(root, 'dist'), () => {}];
  await (await load('project/generate')).generateProject(root, { report });
  await mkdir(dist, { recursive: true });
  const project = (await load('bundle/project')).openProject(root);
  const { writeBundle, bundleOptions } = await load('bundle/bundle');
  await writeBundle(project, build(bundleOptions(project, 'program')), dist, report);
  for (const [name, yaml] of Object.entries((await load('deploy/dist')).distManifests(root, image)))
    await writeFile(join(dist, `${name}.yaml`), yaml);
  if (opgen !== checkout) return;
  const reference = (await load('image/reference')).parseReference(image);
  const chart = { name: 'op', version: '1.0.0', description: 'op' };
  await (await load('chart/build-chart')).buildChart(root, chart, reference, join(dist, 'chart'), { report });
}
