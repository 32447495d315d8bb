// Requests to hosts other than the API server. Node's own fetch takes no proxy.
import http from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream/promises';
import { messageOf, UserError } from '../common/errors.js';
import { proxyFor, TunnelAgent } from './proxy/proxy.js';

/** A failure that trying again may cure: no connection, a broken one, or a server that is busy. */
export class Unreachable extends UserError {
  constructor(
    message: string,
    readonly retryAfter?: number,
  ) {
    super(message);
  }
}

export interface HttpOptions {
  env: NodeJS.ProcessEnv;
  /** Milliseconds without a byte after which a request has failed. */
  patience?: number;
}

export interface Request {
  method?: string;
  headers?: Record<string, string>;
  /** A function, since a redirect or a challenge needs the body again. */
  body?: () => Iterable<Buffer> | AsyncIterable<Buffer>;
  /** Sent to this origin and to no other. */
  authorization?: { origin: string; value: string };
  /** For a body that holds a secret. */
  sameOriginOnly?: boolean;
  signal?: AbortSignal;
}

export interface Response {
  /** Where the answer came from, after redirects. */
  url: URL;
  status: number;
  headers: http.IncomingHttpHeaders;
  body: AsyncIterable<Buffer>;
}

/** Follows redirects. The caller must read the body, with `readAll` if it is small. */
export async function follow(options: HttpOptions, start: URL, request: Request = {}): Promise<Response> {
  for (let [url, hops] = [start, 0]; hops < 10; hops++) {
    const response = await sendOnce(options, url, request);
    if (![301, 302, 303, 307, 308].includes(response.status) || !response.headers.location) return response;
    await readAll(response);
    url = locationOf(response);
    if (request.sameOriginOnly && url.origin !== start.origin) {
      throw new UserError(`${start.host} redirected a request with credentials to ${url.host}, which is not followed.`);
    }
  }
  throw new UserError(`${start.host} redirects without end.`);
}

/** A GET whose answer must be 200. */
export async function download(options: HttpOptions, url: URL, signal?: AbortSignal): Promise<Response> {
  const response = await follow(options, url, { signal });
  if (response.status === 200) return response;
  await readAll(response);
  throw new UserError(`the server answered ${response.status}`);
}

export function locationOf({ url, headers: { location } }: Response): URL {
  const target = location && URL.canParse(location, url.href) ? new URL(location, url) : undefined;
  if (!target) throw new UserError(`${url.host} gave no usable Location.`);
  if (target.protocol !== 'https:' && target.protocol !== url.protocol) {
    throw new UserError(`${url.host} points to ${target.protocol}//${target.host}, which is not HTTPS.`);
  }
  return target;
}

function sendOnce(
  options: HttpOptions,
  url: URL,
  { method, headers, body, authorization, signal }: Request,
): Promise<Response> {
  const { patience = 30_000, env } = options;
  const proxy = proxyFor(url, env);
  // Never the path or query: a signed URL is a secret.
  const broken = (error: unknown) => {
    const untrusted = /CERT|UNABLE_TO_VERIFY/.test((error as NodeJS.ErrnoException).code ?? '');
    const message = `Cannot reach ${url.host}: ${messageOf(signal?.aborted ? signal.reason : error).trim()}`;
    return new Unreachable(untrusted ? `${message} (NODE_EXTRA_CA_CERTS names further roots to trust)` : message);
  };
  return new Promise((resolve, reject) => {
    const outgoing = (url.protocol === 'https:' ? https : http).request(url, {
      method,
      signal,
      timeout: patience,
      agent: proxy ? new TunnelAgent(proxy) : false,
      headers: {
        'user-agent': 'opgen',
        ...headers,
        ...(authorization?.origin === url.origin && { authorization: authorization.value }),
      },
    });
    outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer in ${patience / 1000} s`)));
    outgoing.on('error', (error) => reject(broken(error)));
    outgoing.on('response', (incoming) => {
      async function* read(): AsyncGenerator<Buffer> {
        try {
          yield* incoming;
        } catch (error) {
          throw broken(error);
        } finally {
          outgoing.destroy();
        }
      }
      resolve({ url, status: incoming.statusCode ?? 0, headers: incoming.headers, body: read() });
    });
    if (body) pipeline(body(), outgoing).catch((error) => reject(broken(error)));
    else outgoing.end();
  });
}

export async function readAll({ url, body }: Response): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > 2 ** 23) throw new UserError(`${url.host} sent more than 8 MiB where a short answer was due.`);
  }
  return Buffer.concat(chunks);
}
