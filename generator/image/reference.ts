import { UserError } from '../../runtime/common/errors.js';
import { isDigest } from './oci.js';

export interface Reference {
  /** As the user wrote it, without tag or digest. */
  name: string;
  registry: string;
  repository: string;
  tag: string;
  digest?: string;
}

const component = /^[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*$/;
const host = /^(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(?::\d+)?$/;

/** Reads `[registry/]repository[:tag][@digest]` as Docker does. */
export function parseReference(text: string): Reference {
  const refuse = (why: string) => new UserError(`"${text}" is not an image reference: ${why}.`);
  if (text.includes('://')) throw refuse('leave out the scheme');
  const [, name = '', tag = 'latest', digest] = /^(.*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const parts = name.split('/');
  const named = parts.length > 1 && /[.:]|^localhost$/.test(parts[0] ?? '') ? parts.shift() : undefined;
  const registry = named === undefined || named === 'index.docker.io' ? 'docker.io' : named;
  if (!host.test(registry) || !URL.canParse(`https://${registry}`)) throw refuse(`"${registry}" is not a host`);
  if (!parts.every((part) => component.test(part))) {
    throw refuse('a repository is lower-case letters and digits, separated by "/", ".", "_" or "-"');
  }
  if (!/^\w[\w.-]{0,127}$/.test(tag)) throw refuse('a tag is up to 128 letters, digits, "_", "." and "-"');
  if (digest !== undefined && !isDigest(digest)) throw refuse('a digest is "sha256:" and 64 hexadecimal digits');
  if (registry === 'docker.io' && parts.length === 1) parts.unshift('library');
  return { name, registry, repository: parts.join('/'), tag, digest };
}

export const fullName = ({ registry, repository, tag }: Reference): string => `${registry}/${repository}:${tag}`;
