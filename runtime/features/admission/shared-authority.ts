import { createPrivateKey, randomUUID, X509Certificate } from 'node:crypto';
import { UserError } from '../../common/errors.js';
import { OWNED_BY } from '../../common/names.js';
import type { Host } from '../../handlers/host.js';
import { Secret } from '../../k8s/core.js';
import {
  type CertificateConsumer,
  type CertificateSource,
  expiryOf,
  fromBase64,
  type KeyPair,
  pemBlocks,
  toBase64,
} from './certificates.js';
import { Keeper } from './keeper.js';
import { certificateSecretName } from './manifests.js';
import { BACKDATE, createAuthority, issue } from './x509.js';

const SECRET_TYPE = 'opgen.dev/certificate';
const LIFETIME = 365 * 86_400_000;
/** Timers stand still while a machine sleeps, so the clock is read at least this often. */
const LONGEST_WAIT = 60_000;

interface Authority extends KeyPair {
  readonly made: number;
  readonly expires: number;
}

/** Oldest first. One that is damaged counts as missing. */
function authoritiesIn(secret: Secret | undefined): Authority[] {
  const keys = pemBlocks(fromBase64(secret?.data?.['ca.key']));
  return pemBlocks(fromBase64(secret?.data?.['ca.crt'])).flatMap((cert, position) => {
    try {
      const [parsed, key = ''] = [new X509Certificate(cert), keys[position]];
      if (!parsed.ca || !parsed.checkPrivateKey(createPrivateKey(key))) return [];
      return [{ cert, key, made: Date.parse(parsed.validFrom) + BACKDATE, expires: expiryOf(parsed) }];
    } catch {
      return [];
    }
  });
}

const bundleOf = (authorities: readonly KeyPair[]): string => authorities.map(({ cert }) => cert).join('');

/**
 * An authority gets a successor halfway through its life, and goes on signing for half of what is then left. So the
 * API server has long trusted the new one when it is first used, and replicas need not agree on the moment.
 */
export function schedule<A extends Pick<Authority, 'made' | 'expires'>>(
  authorities: readonly A[],
  now: number,
): { signer: A | undefined; isDue: boolean; next: number } {
  const retirements = authorities.map(({ expires }, position) =>
    Math.min(expires, ((authorities[position + 1]?.made ?? expires) + expires) / 2),
  );
  const newest = authorities.at(-1);
  const renewal = newest ? (newest.made + newest.expires) / 2 : now;
  return {
    signer: authorities[retirements.findIndex((time) => time > now)],
    isDue: renewal <= now,
    next: Math.min(...[renewal, ...retirements].filter((time) => time > now)),
  };
}

/** One authority in a Secret for all replicas. Each issues its own certificate, whose key never leaves its memory. */
export function sharedAuthority(host: Host, hostName: string): CertificateSource {
  const { name, prefix, homeNamespace } = host.settings;
  const ref = { name: certificateSecretName(host.settings), namespace: homeNamespace };
  const keeper = new Keeper<Secret>(host, Secret, ref);
  const { resource, options, title } = keeper;
  let bundle = '';
  let signedBy: string | undefined;

  /** Of replicas that do this at once, one succeeds and the others get a conflict. */
  async function renew(secret: Secret | undefined, present: readonly Authority[]): Promise<void> {
    const authorities = [
      ...present.filter(({ expires }) => expires > Date.now()),
      await createAuthority(name, LIFETIME),
    ];
    const data = {
      'ca.crt': toBase64(bundleOf(authorities)),
      'ca.key': toBase64(authorities.map(({ key }) => key).join('')),
    };
    const metadata = { ...ref, labels: { [OWNED_BY]: name }, resourceVersion: secret?.metadata.resourceVersion };
    const body = { apiVersion: 'v1', kind: 'Secret', metadata, type: SECRET_TYPE, data };
    // An apply without force, by a manager of its own, creates and never overwrites. RBAC can grant it by name.
    const how = secret
      ? { query: { fieldManager: prefix } }
      : { query: { fieldManager: `${prefix}/${randomUUID()}` }, type: 'apply' as const };
    await resource.patch(ref, body, { ...options, ...how });
    host.log.info(`${title}: ${secret ? 'renewed' : 'made'} the certificate authority`);
  }

  async function keep(secret: Secret | undefined, consumer: CertificateConsumer): Promise<number> {
    if (secret && secret.type !== SECRET_TYPE)
      throw new UserError(`it is not of type ${SECRET_TYPE}. Delete it, or serve it with --webhook-cert-dir`);
    const authorities = authoritiesIn(secret);
    const { signer, isDue, next } = schedule(authorities, Date.now());
    if (signer && signer.cert !== signedBy) {
      consumer.serve(await issue(signer, hostName));
      signedBy = signer.cert;
    }
    if (signer && bundleOf(authorities) !== bundle) {
      bundle = bundleOf(authorities);
      void consumer.publish();
    }
    if (isDue) await renew(secret, authorities);
    return Math.min(next - Date.now(), LONGEST_WAIT);
  }

  return {
    run: (consumer) => keeper.run((secret) => keep(secret, consumer)),
    bundleFor: () => bundle,
    isCurrent: async () => bundleOf(authoritiesIn(await resource.get(ref, options))) === bundle,
  };
}
