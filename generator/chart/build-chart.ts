import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { temporaryFolder } from '../../runtime/testing/leash.js';
import { deployFiles } from '../deploy/files.js';
import { descriptorOf, mediaTypes } from '../image/oci.js';
import type { Reference } from '../image/reference.js';
import type { Network } from '../image/registry/http.js';
import { Repository } from '../image/registry/repository.js';
import { Store } from '../image/store.js';
import { gzip, tarball } from '../image/tarball.js';
import { ownCrds } from '../project/crds.js';
import { chartFiles, chartMetadata } from './chart.js';
import type { ChartRequest } from './request.js';
import { RELEASE_NAMESPACE } from './template.js';

const SECRET_LIMIT = 2 ** 20;

/** Writes the chart of a project whose types are up to date to a new folder, and pushes it if asked. */
export async function buildChart(
  root: string,
  request: ChartRequest,
  image: Reference,
  folder: string,
  network: Network,
): Promise<void> {
  // Writing deploy/ has given the same warnings.
  const quiet = (): void => {};
  const files = chartFiles(
    request,
    image,
    await deployFiles(root, ownCrds(root), quiet, { homeNamespace: RELEASE_NAMESPACE }),
  );
  for (const [path, text] of files) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), text);
  }
  const size = releaseSize([...files.values()]);
  if (size > SECRET_LIMIT * 0.95) {
    network.report(
      `Warning: a release of this chart takes about ${Math.round(size / 1024)} KiB, and the Secret that Helm keeps it in holds 1024. ` +
        'If Helm refuses it, apply the output of "helm template" server-side, or shorten the descriptions in the CRDs.',
    );
  }
  if (request.target) await push(request.target, request, chartMetadata(request, image), files, network);
}

/** Helm stores each file in base64 and again as rendered, compresses that, and encodes it in base64. */
function releaseSize(texts: readonly string[]): number {
  const stored = [...texts.map((text) => Buffer.from(text).toString('base64')), ...texts];
  return (gzipSync(JSON.stringify(stored), { level: 9 }).length * 4) / 3;
}

async function push(
  target: Reference,
  { name, version, created }: ChartRequest,
  metadata: object,
  files: ReadonlyMap<string, string>,
  network: Network,
): Promise<void> {
  await using folder = temporaryFolder('chart');
  const store = new Store(folder.path);
  const entries = new Map([...files].map(([path, text]) => [`${name}/${path}`, { text }]));
  const content = await store.add(
    gzip(tarball(entries, created)),
    'application/vnd.cncf.helm.chart.content.v1.tar+gzip',
  );
  const config = await store.addJson(metadata, 'application/vnd.cncf.helm.config.v1+json');
  const manifest = await store.addJson(
    {
      schemaVersion: 2,
      mediaType: mediaTypes.manifest,
      config: descriptorOf(config),
      layers: [descriptorOf(content)],
      annotations: { 'org.opencontainers.image.title': name, 'org.opencontainers.image.version': version },
    },
    mediaTypes.manifest,
  );
  const repository = new Repository(target, 'pull,push', network);
  for (const blob of [content, config]) await repository.pushBlob(blob);
  await repository.pushManifest(target.tag, manifest);
  network.report(`Pushed the chart oci://${target.name}, version ${version} (${manifest.digest})`);
}
