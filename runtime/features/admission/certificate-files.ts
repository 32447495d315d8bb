import type { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../../common/errors.js';
import { settlesWithin, sleep } from '../../common/time.js';
import { equal } from '../../diff/json.js';
import type { Host } from '../../handlers/host.js';
import {
  type CertificateConsumer,
  type CertificateSource,
  certificatesIn,
  expiryOf,
  type KeyPair,
} from './certificates.js';

/** Files are polled: the kubelet swaps a link above them, which file watches miss. */
const POLL = 500;
/** Files that are wrong for fewer polls than this are taken to be half written. */
const POLLS_OF_PATIENCE = 6;
/** Other replicas may still be serving certificates from earlier authorities. */
const EARLIER_AUTHORITIES = 3;
const PUBLISH_LIMIT = 10_000;
const OVERLAP = 1000;

interface Files extends KeyPair {
  readonly ca: string | undefined;
}

const signs = (issuer: X509Certificate, subject: X509Certificate): boolean => subject.verify(issuer.publicKey);
const isIn = (list: X509Certificate[], one: X509Certificate): boolean => list.some(({ raw }) => raw.equals(one.raw));

/** What the API server must trust for these files; nothing, if they are from a public authority. Throws if they are unfit. */
export function authoritiesOf({ cert, key, ca }: Files, hostName: string): X509Certificate[] {
  const chain = certificatesIn(cert);
  const [leaf] = chain;
  if (!leaf || chain.length !== cert.split('-----BEGIN CERTIFICATE').length - 1)
    throw new Error('tls.crt is not a whole certificate');
  try {
    if (!key) throw new Error('it is empty');
    createSecureContext({ cert, key });
  } catch (error) {
    throw new Error(`tls.key is not the key of tls.crt: ${messageOf(error)}`);
  }
  if (Date.now() < Date.parse(leaf.validFrom) || Date.now() > expiryOf(leaf))
    throw new Error(`tls.crt is valid only from ${leaf.validFrom} to ${leaf.validTo}`);
  const isAddress = /^[\d.]+$|:/.test(hostName);
  if (!(isAddress ? leaf.checkIP(hostName) : leaf.checkHost(hostName, { subject: 'never' })))
    throw new Error(`tls.crt is for ${leaf.subjectAltName ?? 'no name'}, and the API server calls ${hostName}`);
  if (!ca) return chain.filter((link) => signs(link, link));
  const authorities = certificatesIn(ca);
  if (!authorities.some((authority) => isIn(chain, authority) || chain.some((link) => signs(authority, link))))
    throw new Error('ca.crt does not hold the authority of tls.crt');
  return authorities;
}

async function filesIn(folder: string): Promise<Files> {
  const read = (name: string): Promise<string> => readFile(join(folder, name), 'utf8');
  const optional = (error: NodeJS.ErrnoException) => (error.code === 'ENOENT' ? undefined : Promise.reject(error));
  return { cert: await read('tls.crt'), key: await read('tls.key'), ca: await read('ca.crt').catch(optional) };
}

/** tls.crt, tls.key and perhaps ca.crt in a folder. The last good pair serves until there is a better one. */
export function certificateFiles({ reports, log, signal }: Host, hostName: string, folder: string): CertificateSource {
  let authorities: X509Certificate[] = [];

  /** It adds to the bundle, so that replicas which get new files at different times do not undo each other. */
  function bundleFor(present: string): string {
    const trusted = certificatesIn(present);
    if (authorities.every((authority) => isIn(trusted, authority))) return present;
    const earlier = trusted.filter((one) => !isIn(authorities, one) && expiryOf(one) > Date.now());
    return [...earlier.slice(-EARLIER_AUTHORITIES), ...authorities].join('');
  }

  async function run(consumer: CertificateConsumer): Promise<void> {
    const subject = { area: 'certificate', key: folder } as const;
    let served: { files: Files; expires: number } | undefined;
    let seen: Files | undefined;
    for (let failures = 0; !signal.aborted; await sleep(POLL, signal)) {
      try {
        const files = await filesIn(folder);
        const isSteady = equal(files, seen);
        seen = files;
        if (!served || !equal(files, served.files) || served.expires < Date.now()) {
          if (served && !isSteady) continue;
          const before = authorities.join();
          authorities = authoritiesOf(files, hostName);
          const published = consumer.publish();
          // The old pair serves a little longer, for every API server to hear of the new authority; but not for ever.
          if (served && before !== authorities.join()) {
            await settlesWithin(published, PUBLISH_LIMIT, signal);
            await sleep(OVERLAP, signal);
          }
          consumer.serve(files);
          if (served) log.info(`certificate in ${folder}: reloaded`);
          served = { files, expires: Math.min(...certificatesIn(files.cert).slice(0, 1).map(expiryOf)) };
        }
        failures = 0;
        reports.recover(subject);
      } catch (error) {
        if (!served || ++failures >= POLLS_OF_PATIENCE) reports.raise(subject, messageOf(error));
      }
    }
  }

  return { run, bundleFor };
}
