import { createHash } from 'node:crypto';
import { UserError } from '../../runtime/common/errors.js';

export const mediaTypes = {
  index: 'application/vnd.oci.image.index.v1+json',
  manifest: 'application/vnd.oci.image.manifest.v1+json',
  config: 'application/vnd.oci.image.config.v1+json',
  layer: 'application/vnd.oci.image.layer.v1.tar+gzip',
  dockerIndex: 'application/vnd.docker.distribution.manifest.list.v2+json',
  dockerManifest: 'application/vnd.docker.distribution.manifest.v2+json',
  dockerLayer: 'application/vnd.docker.image.rootfs.diff.tar.gzip',
};

export interface Platform {
  os: string;
  architecture: string;
  variant?: string;
}

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  platform?: Platform;
}

/** Content that is on disk, and whose digest has been checked. */
export interface Blob extends Descriptor {
  path: string;
}

export interface ImageConfig extends Platform {
  created?: string;
  config?: { Env?: string[] | null; Entrypoint?: string[] | null; Cmd?: string[] | null };
  rootfs: { type: 'layers'; diff_ids: string[] };
  history?: object[];
}

/** What an operator is put on top of, for one platform. */
export interface Base {
  config: ImageConfig;
  layers: Blob[];
  annotations?: Record<string, string>;
}

export interface Image {
  /** The only manifest, or the index of several. */
  root: Blob;
  variants: { platform: Platform; manifest: Blob; config: Blob; layers: Blob[] }[];
}

export const digestOf = (content: Buffer | string): string =>
  `sha256:${createHash('sha256').update(content).digest('hex')}`;

export const isDigest = (text: unknown): boolean => typeof text === 'string' && /^sha256:[0-9a-f]{64}$/.test(text);

export const hexOf = (digest: string): string => digest.slice('sha256:'.length);

export const descriptorOf = ({ mediaType, digest, size, platform }: Descriptor): Descriptor => ({
  mediaType,
  digest,
  size,
  platform,
});

const architectures: Record<string, string> = { x64: 'amd64', ia32: '386', ppc64: 'ppc64le' };

export const localPlatform: Platform = { os: 'linux', architecture: architectures[process.arch] ?? process.arch };

export const platformName = ({ os, architecture, variant }: Platform): string =>
  [os, architecture, variant].filter(Boolean).join('/');

export function satisfies(offered: Platform, wanted: Platform): boolean {
  const variant = offered.variant ?? (offered.architecture === 'arm64' ? 'v8' : undefined);
  const sameMachine = offered.os === wanted.os && offered.architecture === wanted.architecture;
  return sameMachine && (!wanted.variant || wanted.variant === variant);
}

/** Reads repeated or comma-separated platforms. */
export function parsePlatforms(values: string[]): Platform[] {
  return [...new Set(values.flatMap((value) => value.split(',')).map((name) => name.trim()))].sort().map((name) => {
    const [, architecture, variant] = /^linux\/([a-z0-9]+)(?:\/([a-z0-9]+))?$/.exec(name) ?? [];
    if (!architecture) throw new UserError(`"${name}" is not a Linux platform, such as linux/amd64 or linux/arm/v7.`);
    return { os: 'linux', architecture, variant };
  });
}
