import { createReadStream } from 'node:fs';
import { messageOf, UserError } from '../../../runtime/common/errors.js';
import { locationOf, type Request, type Response, readAll, Unreachable } from '../../../runtime/tooling/http.js';
import { isLoopback } from '../../../runtime/tooling/proxy/proxy.js';
import { type Blob, type Descriptor, digestOf, hexOf, isDigest, mediaTypes } from '../oci.js';
import type { Reference } from '../reference.js';
import type { Chunks, Store } from '../store.js';
import { answerChallenge } from './auth.js';
import { authFiles, findLogin, type Login } from './credentials.js';
import { describe, type Network, retrying, send } from './http.js';

const accept = [mediaTypes.index, mediaTypes.manifest, mediaTypes.dockerIndex, mediaTypes.dockerManifest].join(', ');

/** One repository of a registry, spoken to by the OCI distribution API. */
export class Repository {
  private origin: URL;
  private authorization?: string;
  private login?: Promise<Login | undefined>;
  private credentialsProblem?: string;
  private connected?: Promise<void>;

  constructor(
    private readonly reference: Reference,
    private readonly access: 'pull' | 'pull,push',
    private readonly network: Network,
  ) {
    this.origin = new URL(
      `https://${reference.registry === 'docker.io' ? 'registry-1.docker.io' : reference.registry}`,
    );
  }

  /** Finds out whether the registry is there and how it wants us to log in, with little patience for one that is not. */
  connect(): Promise<void> {
    const network = { ...this.network, patience: this.network.patience ?? 10_000 };
    const ping = async (origin: URL) => {
      const response = await send(network, new URL('/v2/', origin), {});
      await readAll(response);
      this.origin = origin;
      return response;
    };
    const attempt = async () => {
      const response = await ping(this.origin).catch((error) => {
        if (!isLoopback(this.origin) || !/EPROTO|SSL routines|before secure TLS/.test(messageOf(error))) throw error;
        return ping(new URL(`http://${this.reference.registry}`));
      });
      await this.logIn(response);
    };
    this.connected ??= retrying(network, attempt, 3);
    return this.connected;
  }

  async pullManifest(tagOrDigest: string, store: Store): Promise<Blob> {
    return this.attempt(async () => {
      const response = await this.call(`manifests/${tagOrDigest}`, { headers: { accept } }, [200]);
      const body = await readAll(response);
      const expected = isDigest(tagOrDigest) ? tagOrDigest : response.headers['docker-content-digest'];
      if (isDigest(expected)) this.verify(String(expected), digestOf(body));
      return store.add([body], mediaTypes.manifest);
    });
  }

  async pullBlob({ digest, size, mediaType }: Descriptor, store: Store): Promise<Blob> {
    return this.attempt(async () => {
      const response = await this.call(`blobs/${digest}`, {}, [200]);
      const blob = await store.add(this.showing('Pulling', digest, size, response.body), mediaType);
      this.verify(digest, blob.digest);
      return blob;
    });
  }

  /** Uploads a blob unless the repository has it, or can take it from the repository `from` beside it. */
  async pushBlob(blob: Blob, from?: string): Promise<void> {
    const { digest, size } = blob;
    const skip = (why: string) => this.network.report(`Skipping ${hexOf(digest).slice(0, 12)}: ${why}`);
    await this.attempt(async () => {
      const known = await this.brief(`blobs/${digest}`, { method: 'HEAD' }, [200, 404]);
      if (known.status === 200) return skip('the registry has it');
      const post = { method: 'POST', headers: { 'content-length': '0' } };
      const mount = from && `blobs/uploads/?${new URLSearchParams({ mount: digest, from })}`;
      // A registry may refuse to mount and still take an upload.
      const mounted = mount ? await this.brief(mount, post, [201, 202], from).catch(() => undefined) : undefined;
      if (mounted?.status === 201) return skip(`mounted from ${from}`);
      const upload = locationOf(mounted ?? (await this.brief('blobs/uploads/', post, [202])));
      upload.search += `${upload.search ? '&' : ''}digest=${encodeURIComponent(digest)}`;
      const headers = { 'content-type': 'application/octet-stream', 'content-length': String(size) };
      const body = () => this.showing('Pushing', digest, size, createReadStream(blob.path));
      await this.brief(upload, { method: 'PUT', headers, body }, [201, 204]);
    });
  }

  async pushManifest(tagOrDigest: string, { mediaType, size, path, digest }: Blob): Promise<void> {
    const headers = { 'content-type': mediaType, 'content-length': String(size) };
    const request = { method: 'PUT', headers, body: () => createReadStream(path) };
    const response = await this.attempt(() => this.brief(`manifests/${tagOrDigest}`, request, [200, 201]));
    const stored = response.headers['docker-content-digest'];
    if (isDigest(stored)) this.verify(digest, String(stored));
  }

  private async attempt<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.connect();
    return retrying(this.network, work);
  }

  private async brief(...args: Parameters<Repository['call']>): Promise<Response> {
    const response = await this.call(...args);
    await readAll(response);
    return response;
  }

  private async call(path: string | URL, request: Request, expected: number[], alsoRead?: string): Promise<Response> {
    const url = new URL(path, `${this.origin.origin}/v2/${this.reference.repository}/`);
    const authorized = () => {
      const authorization = this.authorization ? { origin: this.origin.origin, value: this.authorization } : undefined;
      return send(this.network, url, { ...request, authorization });
    };
    let response = await authorized();
    if (this.isChallenge(response)) {
      // A token has expired, or lacks a scope.
      await readAll(response);
      await this.logIn(response, alsoRead);
      response = await authorized();
    }
    if (expected.includes(response.status)) return response;

    const action = this.access === 'pull' ? 'pull' : 'push';
    const wanted = typeof path === 'string' && path.startsWith('manifests/') ? ` (${path.slice(10)})` : '';
    const problem = `${response.url.host} answered ${await describe(response)}`;
    const refused = [401, 403].includes(response.status) && response.url.origin === this.origin.origin;
    throw new UserError(
      `Cannot ${action} ${this.reference.name}${wanted}: ${problem}.${refused ? await this.hint() : ''}`,
    );
  }

  /** Only the registry itself may ask us to log in, never a host that it sent us to. */
  private isChallenge({ status, url }: Response): boolean {
    return status === 401 && url.origin === this.origin.origin;
  }

  private async logIn(response: Response, alsoRead?: string): Promise<void> {
    if (!this.isChallenge(response)) return;
    this.login ??= findLogin(this.reference, this.network.env).catch((error) => {
      if (this.access !== 'pull') throw error;
      // A public base needs no credentials, so a broken helper matters only if we are then refused.
      this.credentialsProblem = messageOf(error);
      return undefined;
    });
    const scopes = [`repository:${this.reference.repository}:${this.access}`];
    if (alsoRead) scopes.push(`repository:${alsoRead}:pull`);
    const challenge = response.headers['www-authenticate'] ?? '';
    const credentials = (await this.login)?.credentials;
    this.authorization = await answerChallenge(this.network, this.origin, challenge, scopes, credentials);
  }

  private async hint(): Promise<string> {
    if (this.credentialsProblem) return ` ${this.credentialsProblem}`;
    const login = await this.login;
    if (login) return ` The credentials that ${login.file} gives for it are wrong, or do not allow this.`;
    const files = authFiles(this.network.env).join(', ');
    return ` None of ${files} has credentials for it: log in with "docker login", "podman login" or "crane auth login".`;
  }

  private verify(expected: string, actual: string): void {
    if (expected === actual) return;
    throw new UserError(`${this.reference.name}: the registry's content has the digest ${actual}, not ${expected}.`);
  }

  private async *showing(doing: string, digest: string, size: number, chunks: Chunks): AsyncGenerator<Buffer> {
    const label = `${doing} ${hexOf(digest).slice(0, 12)}`;
    const total = size < 1e5 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
    this.network.report(`${label} (${total})`);
    let [done, shown] = [0, Date.now()];
    for await (const chunk of chunks) {
      done += chunk.length;
      if (done > size) throw new UserError(`${this.reference.name}: ${digest} is longer than its manifest says.`);
      if (Date.now() - shown > 2000) {
        this.network.report(`${label}: ${Math.floor((done / size) * 100)}% of ${total}`);
        shown = Date.now();
      }
      yield chunk;
    }
    if (done < size) throw new Unreachable(`${label} stopped after ${done} of ${size} bytes`);
  }
}
