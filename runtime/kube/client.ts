import http from 'node:http';
import https from 'node:https';
import { createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { createGunzip } from 'node:zlib';
import { listenersOf, sharedAbort } from '../common/async.js';
import { messageOf, UserError } from '../common/errors.js';
import { backoff, formatDuration, settlesWithin, sleep, stopwatch } from '../common/time.js';
import { type Ending, type Trace, untraced } from '../common/trace.js';
import { equal } from '../diff/json.js';
import { ApiError, apiErrorOf, budgetCause, hasCode, objectIn, retryAfter } from './api-error.js';
import { encodeBody } from './body.js';
import type { Calls, StandIns } from './call-options.js';
import { type Credential, Credentials } from './credentials.js';
import { ListSplitter } from './list-splitter.js';
import type { Target } from './target.js';
import { type OnWarning, warningReporter } from './warnings.js';

/** Idle sockets go before the server or a load balancer drops them under a request. */
const IDLE_SOCKET_LIMIT = 25_000;

export interface Request {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | readonly string[] | number | boolean | undefined>>;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal | undefined;
  readonly timeout?: number;
  /** Called before each try; it throws to stop the request. */
  readonly guard?: (() => void) | undefined;
  /** Never waits for a socket behind the handlers' requests. */
  readonly urgent?: boolean;
}

export interface ClientOptions {
  readonly userAgent?: string;
  readonly timeout?: number;
  onResponse?(method: string, code: number, seconds: number): void;
  readonly trace?: Trace;
  readonly onWarning?: OnWarning;
  readonly standIns?: StandIns | undefined;
}

/** All that another library needs to make one request as this client would. */
export interface Route {
  readonly url: string;
  readonly agent: http.Agent;
  readonly headers: http.OutgoingHttpHeaders;
  readonly timeout: number;
  /** Aborted when the client is closed. */
  readonly closing: AbortSignal;
  onResponse(code: number): void;
}

/** No answer came from the API server, so a write may or may not have been made. */
export class ConnectionError extends UserError {
  override readonly name: string = 'ConnectionError';
}

interface Sending extends Request {
  /** A list may be compressed, and take any time as long as it keeps coming. */
  readonly isList?: true;
  readonly stream?: { readonly lifetime: number; onOpen(): void };
}

export interface List<Item> {
  readonly items: Item[];
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
}

interface Agents {
  readonly tls: Credential['tls'];
  readonly bounded: http.Agent;
  readonly urgent: http.Agent;
}

const MOST_TRIES = 6;

const secondsSince = (time: number): number => (performance.now() - time) / 1000;
const endingOf = (result: unknown): Ending => ({ outcome: typeof result === 'number' ? result : 'success' });

/** As in client-go: the server has asked for another try, or a read has lost its connection. */
function isWorthRepeating(error: unknown, { method = 'GET' }: Request): boolean {
  if (error instanceof ConnectionError)
    return (
      method === 'GET' && /^(ECONNRESET|EPIPE)$/.test((error.cause as NodeJS.ErrnoException | undefined)?.code ?? '')
    );
  if (!(error instanceof ApiError) || budgetCause(error)) return false;
  // That one says that the server's history has gone back, which the caller must hear at once.
  if (/too large resource version/i.test(error.message)) return false;
  return error.code === 429 || (error.code >= 500 && error.retryAfter !== undefined);
}

/** A keep-alive HTTP client for one API server. It speaks wire JSON and knows no kinds. */
export class Client {
  /** Private, so that no print of what holds a client shows its token or key. */
  readonly #target: Target;
  readonly #credentials: Credentials;
  readonly #server: { transport: typeof http | typeof https; hostname: string; port: string; root: string };
  readonly #closing = sharedAbort();
  readonly #open = new Set<http.ClientRequest>();
  readonly #reportWarnings: ReturnType<typeof warningReporter> | undefined;
  #agents: Agents | undefined;
  #sinceLastUse = stopwatch();

  constructor(
    target: Target,
    private readonly options: ClientOptions,
    readonly loadCalls: () => Promise<Calls>,
  ) {
    this.#target = target;
    this.#credentials = new Credentials(target, this.#closing.signal);
    this.#reportWarnings = options.onWarning && warningReporter(options.onWarning);
    const url = new URL(target.server);
    this.#server = {
      transport: url.protocol === 'http:' ? http : https,
      hostname: urlToHttpOptions(url).hostname ?? '',
      port: url.port,
      root: url.pathname.replace(/\/$/, ''),
    };
  }

  get target(): Target {
    return this.#target;
  }

  get standIns(): StandIns | undefined {
    return this.options.standIns;
  }

  async request<T>(request: Request): Promise<T> {
    return this.#parse(await this.text(request));
  }

  text(request: Request): Promise<string> {
    return this.#repeated(request, async () => {
      let text = '';
      await this.#send(request, (chunk) => (text += chunk));
      return text;
    });
  }

  /** Holds only what `pack` makes of each item, however large the answer is. */
  list<T, Item>(request: Request, pack: (item: T) => Item | undefined): Promise<List<Item>> {
    return this.#repeated(request, async () => {
      const items: Item[] = [];
      const splitter = new ListSplitter((json) => {
        const item = pack(this.#parse(json));
        if (item !== undefined) items.push(item);
      });
      await this.#send({ ...request, isList: true }, (chunk) => splitter.add(chunk));
      return { items, metadata: this.#parse<List<T>>(splitter.rest).metadata };
    });
  }

  async #repeated<T>(request: Request, send: () => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await send();
      } catch (error) {
        if (!isWorthRepeating(error, request) || tries === MOST_TRIES || request.urgent) throw error;
        await sleep(
          retryAfter(error) + backoff(tries, { min: 100, max: 2000 }),
          request.signal ?? this.#closing.signal,
        );
      }
    }
  }

  /** Calls `onItem` for each line of JSON until the server ends the stream or `lifetime` is over. */
  stream<T>(
    request: Request,
    lifetime: number,
    onOpen: () => void,
    onItem: (item: T) => void,
    takesUnparsed?: (line: string) => boolean,
  ): Promise<unknown> {
    let rest = '';
    const onChunk = (chunk: string): void => {
      const lines = chunk.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) if (line && !takesUnparsed?.(line)) onItem(this.#parse(line));
    };
    return this.#send({ ...request, urgent: true, stream: { lifetime, onOpen } }, onChunk);
  }

  /** A client like this one, with connections of its own. */
  another(): Client {
    return new Client(this.#target, this.options, this.loadCalls);
  }

  /** For a request that changes to another protocol. It is repeated only if the credentials were refused. */
  handOver<T>(request: Request, use: (route: Route) => Promise<T>): Promise<T> {
    return this.#authenticated(request, (credential) => {
      request.guard?.();
      const began = performance.now();
      return use({
        url: new URL(this.target.server).origin + this.#server.root + request.path + queryOf(request),
        agent: this.#agentsFor(credential).urgent,
        headers: this.#headersOf(request, credential, undefined),
        timeout: this.#timeoutOf(request),
        closing: this.#closing.signal,
        onResponse: (code) => this.options.onResponse?.('GET', code, secondsSince(began)),
      });
    });
  }

  close(): void {
    this.#closing.abort(new Error('The connection to the API server has been closed'));
    for (const request of this.#open) request.destroy(this.#closing.signal.reason);
    this.#agents?.bounded.destroy();
    this.#agents?.urgent.destroy();
  }

  #parse<T>(text: string): T {
    try {
      return JSON.parse(text);
    } catch {
      // The parser's message would quote the text, which may be a Secret.
      throw new ConnectionError(`The answer from ${this.target.server} is not JSON`);
    }
  }

  #send(request: Sending, onChunk: (chunk: string) => void): Promise<unknown> {
    return this.#authenticated(request, (credential) => this.#exchange(request, credential, onChunk));
  }

  async #authenticated<T>(request: Request, send: (credential: Credential) => Promise<T>): Promise<T> {
    const { method = 'GET', path, query } = request;
    const { trace = untraced } = this.options;
    const traced = (credential: Credential) =>
      trace({ type: 'request', method, path, isWatch: Boolean(query?.watch) }, () => send(credential), endingOf);
    const credential = await this.#credentialFor(request);
    try {
      return await traced(credential);
    } catch (error) {
      if (!hasCode(error, 401)) throw error;
      this.#credentials.reject(credential);
      return traced(await this.#credentialFor(request));
    }
  }

  /** A plugin may hang, or wait for a person. It is left to finish, but only the first login may outlast a deadline. */
  async #credentialFor(request: Request): Promise<Credential> {
    const credential = this.#credentials.get();
    if (!(credential instanceof Promise)) return credential;
    const timeout = this.#credentials.isFirstLogin
      ? Infinity
      : Math.max(this.#timeoutOf(request), this.options.timeout ?? 0);
    if (await settlesWithin(credential, timeout, request.signal ?? this.#closing.signal)) return credential;
    request.signal?.throwIfAborted();
    throw new ConnectionError(
      `No credentials from ${this.target.exec?.command ?? 'the kubeconfig'} in ${formatDuration(timeout)}`,
    );
  }

  /** Gives the status of the answer. */
  #exchange(request: Sending, credential: Credential, onChunk: (chunk: string) => void): Promise<number> {
    const { method = 'GET', signal, stream } = request;
    this.#closing.signal.throwIfAborted();
    signal?.throwIfAborted();
    request.guard?.();
    const body = request.body === undefined ? undefined : encodeBody(request.body, request.contentType);
    const { transport, hostname, port, root } = this.#server;
    const began = performance.now();
    const outgoing = transport.request({
      method,
      hostname,
      port,
      path: root + request.path + queryOf(request),
      agent: this.#agentsFor(credential)[request.urgent ? 'urgent' : 'bounded'],
      headers: this.#headersOf(request, credential, body),
    });

    return new Promise((resolve, reject) => {
      const abortListeners = signal && listenersOf(signal);
      let deadline: NodeJS.Timeout | undefined;
      let code = 0;
      const finish = (error?: unknown): void => {
        if (!this.#open.delete(outgoing)) return;
        clearTimeout(deadline);
        abortListeners?.delete(drop);
        if (error === undefined) resolve(code);
        else reject(error);
      };
      const drop = (error: unknown): void => {
        if (!this.#open.has(outgoing)) return;
        finish(error);
        outgoing.destroy();
      };
      const broken = (error: unknown): void => {
        if (this.#open.has(outgoing)) this.options.onResponse?.(method, 0, secondsSince(began));
        drop(
          new ConnectionError(`Cannot reach the API server at ${this.target.server}: ${messageOf(error)}`, {
            cause: error,
          }),
        );
      };
      const allow = (ms: number): void => {
        clearTimeout(deadline);
        if (this.#open.has(outgoing)) deadline = setTimeout(() => broken(`no answer in ${formatDuration(ms)}`), ms);
      };

      this.#open.add(outgoing);
      abortListeners?.add(drop);
      // Time spent waiting for one of our own sockets is not the server's fault, but a proxy's silence is.
      if (this.target.tunnel) allow(this.#timeoutOf(request));
      outgoing.on('socket', () => allow(this.#timeoutOf(request)));
      outgoing.on('error', broken);
      outgoing.on('response', (response) => {
        code = response.statusCode ?? 0;
        const ok = code >= 200 && code < 300;
        const { warning, 'retry-after': wait } = response.headers;
        // The body of a refusal, or of a Secret whose values a warning may quote.
        let kept = '';
        const keeps = !ok || (warning && !stream && !request.isList && isForSecrets(request));
        const warn = (): void => {
          if (warning) this.#reportWarnings?.(warning, `${method} ${request.path}`, secretsIn(request, kept));
        };
        this.options.onResponse?.(method, code, secondsSince(began));
        if (ok && stream) {
          allow(stream.lifetime);
          warn();
          stream.onOpen();
        }
        const text =
          response.headers['content-encoding'] === 'gzip'
            ? response.pipe(createGunzip({ chunkSize: 256 * 1024 }))
            : response;
        text.setEncoding('utf8');
        response.on('error', broken);
        if (text !== response) text.on('error', broken);
        text.on('data', (chunk: string) => {
          try {
            if (request.isList && this.#open.has(outgoing)) deadline?.refresh();
            if (keeps) kept += chunk;
            if (ok && this.#open.has(outgoing)) onChunk(chunk);
          } catch (error) {
            drop(error);
          }
        });
        text.on('end', () => {
          warn();
          finish(ok ? undefined : apiErrorOf(code, kept, { path: request.path, secret: sentSecret(request), wait }));
        });
      });
      outgoing.end(body);
    });
  }

  #headersOf(request: Sending, { authorization }: Credential, body: string | undefined): http.OutgoingHttpHeaders {
    const headers: http.OutgoingHttpHeaders = {
      Accept: request.accept ?? 'application/json',
      'User-Agent': this.options.userAgent ?? 'opgen',
      ...this.target.impersonate,
    };
    if (request.isList) headers['Accept-Encoding'] = 'gzip';
    if (authorization) headers.Authorization = authorization;
    if (body) {
      headers['Content-Type'] = request.contentType ?? 'application/json';
      headers['Content-Length'] = Buffer.byteLength(body);
    }
    return headers;
  }

  #timeoutOf(request: Request): number {
    return request.timeout ?? this.options.timeout ?? 30_000;
  }

  /** A rotated certificate needs new connections. The old ones close as they fall idle. */
  #agentsFor({ tls }: Credential): Agents {
    // The timer of an idle socket cannot fire while the process stands still, as at a breakpoint or on a laptop asleep.
    if (this.#agents && this.#sinceLastUse() > IDLE_SOCKET_LIMIT)
      for (const { freeSockets } of [this.#agents.bounded, this.#agents.urgent])
        for (const socket of Object.values(freeSockets).flat()) socket?.destroy();
    this.#sinceLastUse = stopwatch();
    if (this.#agents && equal(this.#agents.tls, tls)) return this.#agents;
    const { insecure, serverName, tunnel } = this.target;
    const secure = {
      secureContext: secureContextOf(tls),
      rejectUnauthorized: !insecure,
      ...(serverName && { servername: serverName }),
    };
    const agent = (maxSockets: number): http.Agent => {
      const options = { keepAlive: true, timeout: IDLE_SOCKET_LIMIT, maxSockets };
      if (this.#server.transport === http) return new http.Agent(options);
      return tunnel?.({ ...options, ...secure }) ?? new https.Agent({ ...options, ...secure });
    };
    // Each has one server and one set of options, so Node need not work out a pool's name for every request.
    const pool = (maxSockets: number): http.Agent => Object.assign(agent(maxSockets), { getName: () => 'server' });
    this.#agents = { tls, bounded: pool(64), urgent: pool(Infinity) };
    return this.#agents;
  }
}

function secureContextOf(tls: Credential['tls']): ReturnType<typeof createSecureContext> {
  try {
    // As with kubectl, the CA may be an intermediate one.
    return createSecureContext({ ...tls, allowPartialTrustChain: true });
  } catch (error) {
    throw new UserError(`The certificate or key for the API server is not usable: ${messageOf(error)}`);
  }
}

const isForSecrets = ({ path }: Request): boolean => /\/secrets(\/|$)/.test(path);

const sentSecret = (request: Request): unknown => (isForSecrets(request) ? request.body : undefined);

/** The Secret as it was sent, and as the server has it. */
const secretsIn = (request: Request, answer: string): unknown[] => [sentSecret(request), objectIn(answer)];

function queryOf({ query = {} }: Request): string {
  const given = Object.entries(query)
    .filter(([, value]) => value !== undefined && value !== '')
    .flatMap(([key, value]) => [value].flat().map((each) => `${key}=${encodeURIComponent(String(each))}`));
  return given.length === 0 ? '' : `?${given.join('&')}`;
}
