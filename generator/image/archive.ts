import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { type Blob, descriptorOf, hexOf, type Image, localPlatform, mediaTypes, satisfies } from './oci.js';
import { fullName, type Reference } from './reference.js';
import { type Entries, tarball } from './tarball.js';

const pathOf = ({ digest }: Blob) => `blobs/sha256/${hexOf(digest)}`;

/** Writes one tar file that is both an OCI layout and what `docker save` makes. The latter holds one platform. */
export async function writeArchive(
  file: string,
  { root, variants }: Image,
  name: Reference,
  time: Date,
): Promise<void> {
  const annotations = { 'io.containerd.image.name': fullName(name), 'org.opencontainers.image.ref.name': name.tag };
  const index = { schemaVersion: 2, mediaType: mediaTypes.index, manifests: [{ ...descriptorOf(root), annotations }] };
  const local = variants.filter(({ platform }) => satisfies(platform, localPlatform));
  const forDocker = [...local, ...variants].slice(0, 1).map(({ config, layers }) => ({
    Config: pathOf(config),
    RepoTags: [`${name.name}:${name.tag}`],
    Layers: layers.map(pathOf),
  }));
  const entries: Entries = new Map([
    ['oci-layout', { text: JSON.stringify({ imageLayoutVersion: '1.0.0' }) }],
    ['index.json', { text: JSON.stringify(index) }],
    ['manifest.json', { text: JSON.stringify(forDocker) }],
  ]);
  for (const blob of [root, ...variants.flatMap(({ manifest, config, layers }) => [manifest, config, ...layers])]) {
    entries.set(pathOf(blob), { file: blob.path });
  }
  await pipeline(tarball(entries, time), createWriteStream(file));
}
