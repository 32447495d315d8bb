import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { Socket } from 'node:net';
import { deferred } from '../../common/async.js';
import { messageOf } from '../../common/errors.js';
import { listen } from '../../common/listen.js';
import { settlesWithin, sleep } from '../../common/time.js';
import { isObject, type JsonObject } from '../../diff/json.js';
import type { Host } from '../../handlers/host.js';
import type { KeyPair } from './certificates.js';
import { Deadline } from './deadline.js';
import { type ExactJson, parseExactly } from './exact-json.js';

/** The `request` of a review, and the time by which to answer it. */
export interface Call extends Omit<ExactJson, 'value'> {
  readonly request: JsonObject;
  readonly deadline: Deadline;
}

export interface Route {
  /** Names it in metrics and spans. */
  readonly name: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly maxBytes: number;
  /** Gives the `response` of the review. */
  answer(call: Call): Promise<object>;
}

/** The request is not one that an API server would send. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

const LONGEST_CALL = 30_000;
/** Longer than the API server keeps an idle connection: it does not repeat a POST that a close cuts off. */
const LONGEST_SILENCE = 120_000;

function bodyOf(request: IncomingMessage, maxBytes: number): Promise<string> {
  return new Promise((resolve, reject) => {
    const refuse = (): void => reject(new Refusal(413, `The body is over ${maxBytes} bytes`));
    if (Number(request.headers['content-length']) > maxBytes) return refuse();
    const chunks: Buffer[] = [];
    let bytes = 0;
    const late = setTimeout(() => reject(new Refusal(408, 'The body took too long')), LONGEST_CALL).unref();
    request.on('close', () => clearTimeout(late));
    request.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= maxBytes) chunks.push(chunk);
      else refuse();
    });
    request.on('end', () => resolve(Buffer.concat(chunks).toString()));
    request.on('error', () => reject(new Refusal(400, 'The body was cut short')));
  });
}

/** The API server says how long it waits, rounded up to a second. An answer a little sooner can say what went wrong. */
function timeAllowed(query: string | undefined): number {
  const seconds = Number(/\btimeout=(\d+)s/.exec(query ?? '')?.[1] || 10);
  const limit = Math.min(seconds * 1000, LONGEST_CALL);
  return limit - Math.min(limit / 4, 1000);
}

/** As the API server sees it: a fault that `failurePolicy: 'Ignore'` lets through is allowed. */
function outcomeOf(response: object): 'allowed' | 'denied' | 'failure' {
  const { allowed, status, result } = response as {
    allowed?: boolean;
    status?: { code: number };
    result?: { status: string };
  };
  if (allowed || result?.status === 'Success') return 'allowed';
  return status && status.code < 500 ? 'denied' : 'failure';
}

interface WebhookServer {
  listen(port: number): Promise<number>;
  /** For new connections. Open ones go on undisturbed. */
  use(pair: KeyPair): void;
  close(drain: number): Promise<void>;
}

/** Speaks the review protocol over HTTPS, and knows nothing of handlers. */
export function webhookServer(
  routeAt: (path: string) => Route | undefined,
  host: Pick<Host, 'log' | 'metrics' | 'trace'>,
): WebhookServer {
  const sockets = new Set<Socket>();
  let isClosing = false;
  let inFlight = 0;
  let onIdle: (() => void) | undefined;

  // Node's own limits on a request run from the handshake, and the API server opens connections ahead of need.
  const limits = { keepAliveTimeout: LONGEST_SILENCE, handshakeTimeout: 10_000, headersTimeout: 0, requestTimeout: 0 };
  const server = createServer(limits, (request, response) => void respond(request, response));
  server.setTimeout(LONGEST_SILENCE);
  server.on('connection', (socket: Socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });

  /** Goes on answering for `drain` milliseconds, while it sends its callers elsewhere, and then finishes what it has begun. */
  async function close(drain: number): Promise<void> {
    isClosing = true;
    await sleep(drain);
    server.close();
    const idle = deferred();
    onIdle = idle.resolve;
    if (inFlight > 0) await settlesWithin(idle.promise, LONGEST_CALL);
    for (const socket of sockets) socket.destroy();
  }

  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    inFlight++;
    response.on('close', () => --inFlight === 0 && onIdle?.());
    const send = (code: number, type: string, body: string): void => {
      if (isClosing || code !== 200) response.setHeader('Connection', 'close');
      response.writeHead(code, { 'Content-Type': type, 'Content-Length': Buffer.byteLength(body) }).end(body);
    };
    try {
      send(200, 'application/json', await answer(request));
    } catch (error) {
      const code = error instanceof Refusal ? error.code : 500;
      host.log[code === 500 ? 'error' : 'warn'](`Refused a webhook request: ${messageOf(error)}`);
      send(code, 'text/plain', `${messageOf(error)}\n`);
    }
  }

  async function answer(incoming: IncomingMessage): Promise<string> {
    const began = performance.now();
    const [fullPath = '', query] = (incoming.url ?? '').split('?');
    // A proxy in front may keep or drop the path of the webhook URL.
    const path = `/${fullPath.split('/').slice(-2).join('/')}`;
    const route = routeAt(path);
    if (!route) throw new Refusal(404, `This version of the operator has no webhook at ${path.slice(0, 200)}`);
    if (incoming.method !== 'POST') throw new Refusal(405, 'A webhook takes POST');
    if (!incoming.headers['content-type']?.startsWith('application/json'))
      throw new Refusal(415, 'A webhook takes application/json');

    const text = await bodyOf(incoming, route.maxBytes);
    let parsed: ExactJson;
    try {
      parsed = parseExactly(text);
    } catch {
      // The parser's message would quote the text, which may be a Secret.
      throw new Refusal(400, 'The body is not JSON');
    }
    const { value, standIns, stringify } = parsed;
    const { apiVersion, kind } = route;
    const request = isObject(value) && value.apiVersion === apiVersion && value.kind === kind && value.request;
    if (!isObject(request) || typeof request.uid !== 'string')
      throw new Refusal(400, `The body is no ${kind} of ${apiVersion} with a request`);
    const response = await host.trace(
      { type: 'review', webhook: route.name, request, headers: incoming.headers },
      () => route.answer({ request, deadline: new Deadline(timeAllowed(query)), standIns, stringify }),
      (response) => ({ outcome: outcomeOf(response) }),
    );
    host.metrics.reviewed(route.name, outcomeOf(response), (performance.now() - began) / 1000);
    return stringify({ apiVersion, kind, response: { uid: request.uid, ...response } });
  }

  return {
    listen: (port) => listen(server, port, '--webhook-port'),
    use: ({ cert, key }) => server.setSecureContext({ cert, key }),
    close,
  };
}
