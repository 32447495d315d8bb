import { X509Certificate } from 'node:crypto';

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** Where the certificate comes from, and what the API server must trust for it. */
export interface CertificateSource {
  /** Runs until the operator stops. */
  run(consumer: CertificateConsumer): Promise<void>;
  /** The PEM that a `caBundle` should hold, given what it holds now. */
  bundleFor(present: string): string;
  /** False if another replica may know better, so that a write now could undo its work. */
  isCurrent?(): Promise<boolean>;
}

export interface CertificateConsumer {
  /** `bundleFor` has a new answer. Resolves when the API server has it. */
  publish(): Promise<void>;
  serve(pair: KeyPair): void;
}

export const pemBlocks = (text: string): string[] =>
  (text.match(/-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----/g) ?? []).map((block) => `${block}\n`);

/** Those that can be read. */
export const certificatesIn = (text: string): X509Certificate[] =>
  pemBlocks(text).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });

export const expiryOf = (certificate: X509Certificate): number => Date.parse(certificate.validTo);

export const toBase64 = (text: string): string => Buffer.from(text).toString('base64');

export const fromBase64 = (encoded = ''): string => Buffer.from(encoded, 'base64').toString();
