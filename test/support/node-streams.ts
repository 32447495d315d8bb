// What the API server dials for the logs and commands of a Pod on a node: an HTTPS server on loopback. Commands run as
// children of the test. The API server passes a WebSocket of version 4 through to it, and turns version 5 into SPDY.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { type WebSocket, WebSocketServer } from 'ws';
import { createAuthority, issue } from '../../runtime/admission/x509.js';

const [SYN_STREAM, SYN_REPLY, PING, FIN, CONTROL] = [1, 2, 6, 1, 0x8003_0000];
const ZLIB_START = Buffer.of(0x78, 1);
/** A count of zero in a stored block, and a flush. */
const NO_HEADERS = Buffer.of(0, 4, 0, 0xfb, 0xff, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff);

type Start = (command: string[], pod: { namespace: string; name: string }) => ChildProcess;

export async function serveNodeStreams(
  logOf: (url: URL) => string,
  start: Start = ([program, ...args]) => spawn(program, args),
) {
  const urlOf = (request) => new URL(request.url, 'https://127.0.0.1');
  const server = createServer(
    await issue(await createAuthority('node', 86_400_000), '127.0.0.1'),
    (request, response) => {
      const url = urlOf(request);
      response.end(Buffer.from(logOf(url)).subarray(0, Number(url.searchParams.get('limitBytes') ?? Infinity)));
    },
  );
  const [sockets, said] = [new Set(), []];
  const webSockets = new WebSocketServer({ noServer: true });
  server.on('upgrade', (request, socket, head) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    socket.on('end', () => socket.destroy());
    const { pathname, searchParams } = urlOf(request);
    const [, , namespace, name] = pathname.split('/');
    const run = (send, end) => {
      const child = start(searchParams.getAll('command'), { namespace, name });
      child.stdout.once('data', (chunk) => said.push(String(chunk)));
      socket.on('close', () => child.kill());
      relay(child, send, end);
      return child;
    };
    if (request.headers.upgrade !== 'websocket') speakSpdy(socket, searchParams, run);
    else webSockets.handleUpgrade(request, socket, head, (webSocket) => speakWebSocket(webSocket, run));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const hangUp = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    port: server.address().port,
    sockets,
    /** The start of each command's output. */
    said,
    hangUp,
    close() {
      hangUp();
      server.close().closeAllConnections();
    },
  };
}

/** Sends a command's output and then its result, each on the stream of that name. */
function relay(child: ChildProcess, send: (name: string, chunk: Buffer) => void, end: () => void): void {
  let failure;
  child.on('error', ({ message }) => {
    failure = { status: 'Failure', reason: 'InternalError', code: 500, message };
  });
  child.stdin.on('error', () => {});
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => send(name, chunk));
  child.on('close', (code) => {
    const causes = [{ reason: 'ExitCode', message: String(code ?? 137) }];
    const exit = { status: 'Failure', reason: 'NonZeroExitCode', details: { causes } };
    send('result', Buffer.from(JSON.stringify(failure ?? (code === 0 ? { status: 'Success' } : exit))));
    end();
  });
}

function speakWebSocket(webSocket: WebSocket, run): void {
  const channels = { stdout: 1, stderr: 2, result: 3 };
  const send = (name, chunk) => webSocket.send(Buffer.concat([Buffer.of(channels[name]), chunk]));
  // A container runtime opens with an empty frame.
  send('stdout', Buffer.of());
  run(send, () => webSocket.close()).stdin.end();
}

function speakSpdy(socket, query, run) {
  socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n');
  socket.write('X-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n');
  // The API server opens its streams in this order.
  const names = ['result', ...(query.has('input') ? ['stdin'] : []), 'stdout', 'stderr'];
  const ids = {};
  let child;
  const send = (word, body, flags = 0) => {
    const head = Buffer.alloc(8);
    head.writeUInt32BE(word);
    head.writeUInt32BE(flags * 2 ** 24 + body.length, 4);
    socket.write(Buffer.concat([head, body]));
  };

  function start() {
    const end = () => {
      for (const id of Object.values(ids)) send(id, Buffer.of(), FIN);
    };
    child = run((name, chunk) => send(ids[name], chunk), end);
    if (!ids.stdin) child.stdin.end();
  }

  function receive(word, flags, body) {
    if (word === CONTROL + PING) send(word, body);
    else if (word === CONTROL + SYN_STREAM) {
      const opening = ids.result ? [] : [ZLIB_START];
      ids[names.shift()] = body.readUInt32BE();
      send(CONTROL + SYN_REPLY, Buffer.concat([body.subarray(0, 4), ...opening, NO_HEADERS]));
      if (names.length === 0) start();
    } else if (word === ids.stdin) child.stdin[flags & FIN ? 'end' : 'write'](body);
  }

  let pending = Buffer.of();
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 8 && pending.length >= 8 + pending.readUIntBE(5, 3)) {
      const end = 8 + pending.readUIntBE(5, 3);
      receive(pending.readUInt32BE(), pending[4], pending.subarray(8, end));
      pending = pending.subarray(end);
    }
  });
}
