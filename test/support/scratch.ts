import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { temporaryFolder } from '../../runtime/testing/leash.js';

export function writeTree(folder: string, files: Record<string, string | object>, mode?: number): string {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    const isData = typeof content === 'string' || content instanceof Uint8Array;
    writeFileSync(join(folder, path), isData ? content : JSON.stringify(content), { mode });
  }
  return folder;
}

/** A folder with these files, until the test ends. */
export function scratch(files: Record<string, string | object> = {}, mode?: number): string {
  const folder = temporaryFolder('test');
  onTestFinished(folder.remove);
  return writeTree(folder.path, files, mode);
}

/** Serves plain HTTP on loopback until the test ends, and gives the host and port. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  onTestFinished(() => server.close().closeAllConnections());
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A loopback address that refuses connections: it was just ours, and ports are not handed out again so soon. */
export async function closedAddress(): Promise<string> {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return `127.0.0.1:${port}`;
}
