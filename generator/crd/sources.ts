import { createReadStream, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { messageOf, UserError } from '../../runtime/common/errors.js';
import { download } from '../../runtime/tooling/http.js';
import type { Source } from '../../runtime/tooling/yaml/documents.js';
import { mebibytes } from '../../runtime/tooling/yaml/limits.js';
import { decode } from '../../runtime/tooling/yaml/text.js';
import { LIMITS } from './limits.js';

export type { Source };

const MANIFEST = /\.(ya?ml|json)$/i;
const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: 'no such file or folder',
  ENOTDIR: 'no such file or folder',
  EACCES: 'permission denied',
};

const tooLarge = (name: string) => new UserError(`${name} is larger than the limit of ${mebibytes(LIMITS.bytes)}.`);

/** Reads what an argument names: a file, the manifests under a folder, a URL, or `-` for standard input. */
export async function sourcesAt(argument: string, cwd: string): Promise<Source[]> {
  if (argument === '-') return [await readStream('standard input', process.stdin)];
  if (/^https?:\/\//i.test(argument)) return [await readUrl(argument)];
  const path = resolve(cwd, argument);
  const stats = attempt(argument, () => statSync(path));
  if (stats.isFile() && /\.[cm]?[jt]s$/.test(path))
    throw new UserError(`${argument} is code. opgen runs only the project's own crds/*.ts, which need not be named.`);
  if (stats.isFile()) return [readSource(path, argument)];
  // A pipe, as from the shell's <(...).
  if (!stats.isDirectory()) return [await readStream(argument, createReadStream(path))];
  // Someone else's folder may hold anything, such as templates, or what opgen itself wrote.
  const sources = manifestsUnder(path, [join(cwd, 'dist'), join(cwd, 'deploy', 'setup')]).flatMap((file) => {
    const name = isAbsolute(argument) ? file : relative(cwd, file);
    const mentionsCrds = readBytes(file, name)
      .toString('latin1')
      .replaceAll('\0', '')
      .includes('CustomResourceDefinition');
    return mentionsCrds ? [readSource(file, name)] : [];
  });
  if (sources.length > 0) return sources;
  throw new UserError(`Found no CustomResourceDefinition in the YAML and JSON files under ${argument}.`);
}

/** The YAML and JSON files under a folder, in an order that is the same on every system. */
export function manifestsUnder(folder: string, skipped: readonly string[] = [], seen = new Set<string>()): string[] {
  if (seen.size === seen.add(realpathSync(folder)).size) return [];
  return attempt(folder, () => readdirSync(folder))
    .sort()
    .filter((name) => !name.startsWith('.') && name !== 'node_modules')
    .map((name) => join(folder, name))
    .flatMap((path) => {
      const stats = attempt(path, () => statSync(path, { throwIfNoEntry: MANIFEST.test(path) }));
      if (stats?.isDirectory()) return skipped.includes(path) ? [] : manifestsUnder(path, skipped, seen);
      return stats?.isFile() && MANIFEST.test(path) ? [path] : [];
    });
}

export const readSource = (path: string, name: string): Source => ({
  name,
  text: decode(name, readBytes(path, name)),
  path: realpathSync(path),
});

function readBytes(path: string, name: string): Buffer {
  if (attempt(name, () => statSync(path)).size > LIMITS.bytes) throw tooLarge(name);
  return attempt(name, () => readFileSync(path));
}

function attempt<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    const problem = FILE_PROBLEMS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
    throw new UserError(`Cannot read ${name}: ${problem}.`);
  }
}

async function readStream(name: string, stream: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Source> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LIMITS.bytes) throw tooLarge(name);
    chunks.push(chunk);
  }
  return { name, text: decode(name, Buffer.concat(chunks)) };
}

async function readUrl(address: string): Promise<Source> {
  if (!URL.canParse(address)) throw new UserError('That is not a valid URL.');
  const url = new URL(address);
  // Without credentials and query, where tokens travel.
  const name = url.origin + url.pathname;
  if (url.username || url.password) {
    throw new UserError(`Cannot fetch ${name} with a password in the URL. Pipe it in: curl ... | opgen generate -`);
  }
  const cannotFetch = (error: unknown): never => {
    throw new UserError(`Cannot fetch ${name}: ${messageOf(error).replace(/\.$/, '')}.`);
  };
  const deadline = AbortSignal.timeout(LIMITS.downloadSeconds * 1000);
  const { body } = await download({ env: process.env }, url, deadline).catch(cannotFetch);
  const source = await readStream(name, body);
  if (/^\s*<(!doctype|html)/i.test(source.text)) {
    throw new UserError(`${name} is a web page. Give the address of the raw YAML file.`);
  }
  return source;
}
