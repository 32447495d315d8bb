import * as http from 'node:http';
import * as https from 'node:https';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { HttpsProxyAgent } from 'hpagent';
import { messageOf, UserError } from '../../../runtime/common/errors.js';
import type { Report } from '../../crd/read.js';
import type { Chunks } from '../store.js';

/** A failure that trying again may cure: no connection, a broken one, or a server that is busy. */
export class Unreachable extends UserError {
  constructor(
    message: string,
    readonly retryAfter?: number,
  ) {
    super(message);
  }
}

export interface Network {
  env: NodeJS.ProcessEnv;
  report: Report;
  /** Milliseconds without a byte after which a request has failed. */
  patience?: number;
}

export interface Request {
  method?: string;
  headers?: Record<string, string>;
  /** A function, since a redirect or a challenge needs the body again. */
  body?: () => Chunks;
  /** Sent to this origin and to no other. */
  authorization?: { origin: string; value: string };
  /** For a body that holds a secret. */
  sameOriginOnly?: boolean;
}

export interface Response {
  /** Where the answer came from, after redirects. */
  url: URL;
  status: number;
  headers: http.IncomingHttpHeaders;
  body: AsyncIterable<Buffer>;
}

export const isLoopback = (url: URL): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);

export async function retrying<Result>(
  network: Network,
  attempt: () => Promise<Result>,
  attempts = 5,
): Promise<Result> {
  for (let number = 1; ; number++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Unreachable) || number >= attempts) throw error;
      const delay = Math.min(error.retryAfter ?? 250 * 3 ** (number - 1) * (0.75 + Math.random() / 2), 60_000);
      network.report(`${error.message}; trying again in ${(delay / 1000).toFixed(1)} s`);
      await sleep(delay);
    }
  }
}

/** Follows redirects. The caller must read the body, with `readAll` if it is small. */
export async function send(network: Network, start: URL, request: Request): Promise<Response> {
  for (let [url, hops] = [start, 0]; hops < 10; hops++) {
    const response = await sendOnce(network, url, request);
    const { status, headers } = response;
    if ([408, 429, 500, 502, 503, 504].includes(status)) {
      const seconds = Number(headers['retry-after']);
      throw new Unreachable(
        `${url.host} answered ${await describe(response)}`,
        seconds >= 0 ? seconds * 1000 : undefined,
      );
    }
    if (![301, 302, 303, 307, 308].includes(status) || !headers.location) return response;
    await readAll(response);
    url = locationOf(response);
    if (request.sameOriginOnly && url.origin !== start.origin) {
      throw new UserError(`${start.host} redirected a request with credentials to ${url.host}, which is not followed.`);
    }
  }
  throw new UserError(`${start.host} redirects without end.`);
}

export function locationOf({ url, headers: { location } }: Response): URL {
  const target = location && URL.canParse(location, url.href) ? new URL(location, url) : undefined;
  if (!target) throw new UserError(`${url.host} gave no usable Location.`);
  if (target.protocol !== 'https:' && target.protocol !== url.protocol) {
    throw new UserError(`${url.host} points to ${target.protocol}//${target.host}, which is not HTTPS.`);
  }
  return target;
}

function sendOnce(network: Network, url: URL, { method, headers, body, authorization }: Request): Promise<Response> {
  const { patience = 30_000, env } = network;
  const proxy = proxyFor(url, env);
  // Never the path or query: a signed URL is a secret.
  const broken = (error: unknown) => {
    const untrusted = /CERT|UNABLE_TO_VERIFY/.test((error as NodeJS.ErrnoException).code ?? '');
    const message = `Cannot reach ${url.host}: ${messageOf(error).trim()}`;
    return new Unreachable(untrusted ? `${message} (NODE_EXTRA_CA_CERTS names further roots to trust)` : message);
  };
  return new Promise((resolve, reject) => {
    const outgoing = (url.protocol === 'https:' ? https : http).request(url, {
      method,
      timeout: patience,
      agent: proxy ? new HttpsProxyAgent({ proxy }) : false,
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

export function proxyFor(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  const exempt = (env.NO_PROXY || env.no_proxy || '')
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ''))
    .some((entry) => entry === '*' || [url.hostname, url.host].some((host) => `.${host}`.endsWith(`.${entry}`)));
  if (!proxy || exempt || url.protocol !== 'https:' || isLoopback(url)) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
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

/** The status, with the registry's own words if it gave any. */
export async function describe(response: Response): Promise<string> {
  const status = `${response.status} ${http.STATUS_CODES[response.status] ?? ''}`.trim();
  try {
    const { errors } = JSON.parse((await readAll(response)).toString());
    return `${status} (${errors.map(({ message, code }: Record<string, string>) => message || code).join('; ')})`;
  } catch {
    return status;
  }
}
