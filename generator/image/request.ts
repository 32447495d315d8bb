import { UserError } from '../../runtime/common/errors.js';
import { whyNotHost } from './host-base.js';
import { type Platform, parsePlatforms } from './oci.js';
import { parseReference, type Reference } from './reference.js';

const distroless = 'gcr.io/distroless/nodejs24-debian13:nonroot';

export interface ImageFlags {
  image?: string;
  push?: boolean;
  base?: string;
  platform?: string[];
}

export interface ImageRequest {
  name?: Reference;
  push: boolean;
  base: Reference | 'host';
  /** Whether `host` may stand in for a base that cannot be reached. */
  fallBack: boolean;
  platforms?: Platform[];
  created: Date;
}

/** Checks all that can be checked before any work is done. */
export function imageRequest(
  flags: ImageFlags,
  env: NodeJS.ProcessEnv,
  defaultBase: string = distroless,
): ImageRequest {
  const { image, push = false } = flags;
  if (push && image === undefined) throw new UserError('--push needs --image, such as --image ghcr.io/acme/widgets.');
  const name = image === undefined ? undefined : parseReference(image);
  if (name?.digest) throw new UserError(`--image ${image} names a digest, which only the build can give. Use a tag.`);

  const platforms = flags.platform && parsePlatforms(flags.platform);
  const base = flags.base ?? (env.OPGEN_BASE || defaultBase);
  const obstacle = whyNotHost(platforms);
  if (base === 'host' && obstacle) throw new UserError(`Cannot build on the base "host": ${obstacle}.`);

  const epoch = env.SOURCE_DATE_EPOCH || '0';
  if (!/^\d{1,11}$/.test(epoch))
    throw new UserError(`SOURCE_DATE_EPOCH is "${epoch}", not a number of seconds since 1970.`);
  return {
    name,
    push,
    base: base === 'host' ? base : parseReference(base),
    fallBack: flags.base === undefined && !env.OPGEN_BASE && !push && !obstacle,
    platforms,
    created: new Date(Number(epoch) * 1000),
  };
}
