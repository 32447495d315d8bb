import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Blob, digestOf, hexOf, isDigest } from './oci.js';

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

export async function digestOfChunks(chunks: Chunks): Promise<{ digest: string; size: number }> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of chunks) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { digest: `sha256:${hash.digest('hex')}`, size };
}

/** A folder of blobs named by their digests. Several processes may share it: a file appears whole or not at all. */
export class Store {
  constructor(private readonly folder: string) {}

  /** Content is checked on every use, so a damaged file counts as missing. */
  async find(digest: string, mediaType: string): Promise<Blob | undefined> {
    if (!isDigest(digest)) return undefined;
    const path = this.pathOf(digest);
    const found = await digestOfChunks(createReadStream(path, { highWaterMark: 2 ** 20 })).catch(() => undefined);
    return found?.digest === digest ? { mediaType, ...found, path } : undefined;
  }

  async add(chunks: Chunks, mediaType: string): Promise<Blob> {
    const partial = await this.partial();
    try {
      await pipeline(chunks, createWriteStream(partial));
      const written = await digestOfChunks(createReadStream(partial, { highWaterMark: 2 ** 20 }));
      await this.place(partial, this.pathOf(written.digest));
      return { mediaType, ...written, path: this.pathOf(written.digest) };
    } finally {
      await rm(partial, { force: true });
    }
  }

  addJson(value: object, mediaType: string): Promise<Blob> {
    return this.add([Buffer.from(JSON.stringify(value))], mediaType);
  }

  /** The blob last remembered under a name. */
  async recall(name: string, mediaType: string): Promise<Blob | undefined> {
    return this.find(await readFile(this.notePath(name), 'utf8').catch(() => ''), mediaType);
  }

  async remember(name: string, blob: Blob): Promise<void> {
    const partial = await this.partial();
    await writeFile(partial, blob.digest);
    await this.place(partial, this.notePath(name));
  }

  private pathOf(digest: string): string {
    return join(this.folder, 'blobs', hexOf(digest));
  }

  private notePath(name: string): string {
    return join(this.folder, 'names', hexOf(digestOf(name)));
  }

  private async partial(): Promise<string> {
    await mkdir(this.folder, { recursive: true });
    return join(this.folder, `partial-${randomUUID()}`);
  }

  private async place(partial: string, path: string): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    await rename(partial, path);
  }
}
