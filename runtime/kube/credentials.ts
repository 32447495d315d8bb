import { readFile } from 'node:fs/promises';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import { messageOf, UserError } from '../common/errors.js';
import type { ExecPlugin, Source, Target } from './kubeconfig.js';

export interface Credential {
  readonly authorization: string | undefined;
  readonly tls: {
    readonly ca: string | undefined;
    readonly cert: string | undefined;
    readonly key: string | undefined;
  };
  readonly expires: number;
}

interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

const REREAD_FILES_AFTER = 30_000;

/** Keeps one credential for all requests, and gets the next one once for all that wait for it. */
export class Credentials {
  #current: Credential | undefined;
  #loading: Promise<Credential> | undefined;

  constructor(private readonly target: Target) {}

  get(): Credential | Promise<Credential> {
    if (this.#current && Date.now() < this.#current.expires) return this.#current;
    this.#loading ??= load(this.target)
      .then((credential) => (this.#current = credential))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** The server refused it. One that has been replaced meanwhile causes no second refresh. */
  reject(credential: Credential): void {
    if (this.#current === credential) this.#current = undefined;
  }
}

async function read(source: Source | undefined): Promise<string | undefined> {
  if (source?.data) return Buffer.from(source.data, 'base64').toString();
  if (!source?.file) return undefined;
  return readFile(source.file, 'utf8').catch((error) => {
    throw new UserError(`Cannot read the credentials for the API server: ${messageOf(error)}`);
  });
}

async function load(target: Target): Promise<Credential> {
  const sources = [target.ca, target.cert, target.key, { file: target.tokenFile }];
  const [ca, cert, key, fileToken] = await Promise.all(sources.map(read));
  const exec = target.exec && (await runPlugin(target.exec, target, ca));
  const token = exec?.token ?? fileToken?.trim() ?? target.token;
  const basic = target.basic && `Basic ${Buffer.from(target.basic).toString('base64')}`;
  return {
    authorization: token ? `Bearer ${token}` : basic,
    tls: { ca, cert: exec?.clientCertificateData ?? cert, key: exec?.clientKeyData ?? key },
    expires: exec ? Date.parse(exec.expirationTimestamp ?? '') || Infinity : Date.now() + REREAD_FILES_AFTER,
  };
}

async function runPlugin(exec: ExecPlugin, target: Target, ca: string | undefined): Promise<ExecStatus> {
  const cluster = { server: target.server, 'certificate-authority-data': ca && Buffer.from(ca).toString('base64') };
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined };
  const info = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
  const user = {
    name: 'user',
    exec: { ...exec, env: [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: info }] },
  };
  // Its public method hides the expiry. The dependency is pinned to one minor version for this.
  const plugin = new ExecAuth() as unknown as { getCredential(user: object): Promise<{ status?: ExecStatus }> };
  try {
    const { status } = await plugin.getCredential(user);
    if (!status) throw new Error('its output has no status');
    return status;
  } catch (error) {
    // A SyntaxError quotes the output, which may hold a token.
    const cause = error instanceof SyntaxError ? 'its output is not JSON' : messageOf(error).trim();
    throw new UserError(`The credential plugin ${exec.command} failed: ${cause}`);
  }
}
