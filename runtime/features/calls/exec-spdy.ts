// A command with input: the few frames of SPDY/3.1 that this takes. Over a WebSocket only v5.channel.k8s.io can end the
// input. The API server translates that itself, reports success if it loses the node, and answers no ping while input waits.
import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { constants, deflateRawSync, deflateSync } from 'node:zlib';
import type { Route } from '../../kube/client.js';
import { type Connection, type Listener, REMOTE_COMMAND, type Stream } from './exec-connection.js';

/** A frame starts with one of these, or with the id of the stream whose data it has. */
const [SYN_STREAM, RST_STREAM, PING] = [0x8003_0001, 0x8003_0003, 0x8003_0006];
const FIN = 1;
const HEAD_LENGTH = 8;
const STDIN = 1;
const OUTPUTS = new Map<number, Stream>([
  [3, 'stdout'],
  [5, 'stderr'],
  [7, 'error'],
]);
/** The runtime queues 50 frames of any size. While the input fits in those, it reads on, and so answers pings. */
const LARGEST_FRAME = 2 ** 24 - 1;
/** The runtime's workers take pings in turn. One of so many waits behind the input, and its answer is a receipt for that. */
const WORKERS = 5;
/** The ids of pings. A client's are odd. */
const [KEEP_ALIVE, RECEIPT] = [1, 3];
const PIPE_CAPACITY = 2 ** 16;

function words(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

const headOf = (type: number, length: number, flags = 0): Buffer => words(type, flags * 2 ** 24 + length);
const frameOf = (type: number, body: Buffer): Buffer => Buffer.concat([headOf(type, body.length), body]);

/** The headers of all streams are parts of one zlib stream, which those of stdin begin. */
function synStream(id: number, type: string): Buffer {
  const texts = ['streamtype', type].flatMap((text) => [words(text.length), Buffer.from(text)]);
  const deflate = id === STDIN ? deflateSync : deflateRawSync;
  const headers = deflate(Buffer.concat([words(1), ...texts]), { finishFlush: constants.Z_SYNC_FLUSH });
  const priorityAndSlot = Buffer.alloc(2);
  return frameOf(SYN_STREAM, Buffer.concat([words(id, 0), priorityAndSlot, headers]));
}

/** Gives a function that takes a connection's bytes in any pieces. */
function frameSplitter(onFrame: (type: number, flags: number, body: Buffer) => void): (bytes: Buffer) => void {
  let rest: Buffer = Buffer.alloc(0);
  return (bytes) => {
    rest = Buffer.concat([rest, bytes]);
    while (rest.length >= HEAD_LENGTH) {
      const end = HEAD_LENGTH + rest.readUIntBE(5, 3);
      if (rest.length < end) return;
      onFrame(rest.readUInt32BE(0), rest.readUInt8(4), rest.subarray(HEAD_LENGTH, end));
      rest = rest.subarray(end);
    }
  };
}

export function openSpdy({ url, agent, headers, timeout }: Route, stdin: Buffer, listener: Listener): Connection {
  const request = (url.startsWith('http:') ? http : https).get(url, {
    agent,
    headers: { ...headers, Connection: 'Upgrade', Upgrade: 'SPDY/3.1', 'X-Stream-Protocol-Version': REMOTE_COMMAND },
  });
  let upgraded: Connection | undefined;
  request.on('error', listener.onEnd);
  request.on('response', (response) => listener.onRefusal(request, response));
  request.on('upgrade', (_, socket, first) => {
    listener.onUpgrade();
    socket.unshift(first);
    upgraded = speak(socket, stdin, timeout, listener);
  });
  return { ping: () => upgraded?.ping(), close: () => (upgraded ? upgraded.close() : request.destroy()) };
}

function speak(socket: Socket, stdin: Buffer, timeout: number, listener: Listener): Connection {
  const open = new Set(OUTPUTS.keys());
  /** containerd drops what is left of the input once the command closes an output, and tells no one. */
  const isChecked = stdin.length > PIPE_CAPACITY;
  let receiptsDue = isChecked ? WORKERS : 0;
  let isSending = true;
  let lastWait: NodeJS.Timeout | undefined;
  const endInput = () => socket.write(headOf(STDIN, 0, FIN));

  /** It fails if the command ends without reading all. */
  async function sendInput(): Promise<void> {
    // The runtime takes a frame only when it has passed on the one before. So the last is as small as can be.
    const frames = isChecked ? [...piecesOf(stdin.subarray(0, -1), LARGEST_FRAME), stdin.subarray(-1)] : [stdin];
    for (const frame of frames) {
      socket.write(headOf(STDIN, frame.length));
      for (const piece of piecesOf(frame, PIPE_CAPACITY)) {
        await new Promise<void>((resolve, reject) =>
          socket.write(piece, (error) => (error ? reject(error) : resolve())),
        );
        listener.onProgress();
      }
    }
    isSending = false;
    if (isChecked) socket.write(Buffer.concat(Array(WORKERS).fill(frameOf(PING, words(RECEIPT)))));
    else endInput();
  }

  function onFrame(type: number, flags: number, body: Buffer): void {
    const stream = OUTPUTS.get(type);
    if (stream === 'error' && receiptsDue > 0) listener.onInputLeft();
    if (stream) listener.onData(stream, body);
    if (stream && flags & FIN) open.delete(type);
    if (type === RST_STREAM) open.delete(body.readUInt32BE());
    if (type === PING && body.readUInt32BE() === RECEIPT && --receiptsDue === 0) endInput();
    if (open.size === 0) listener.onEnd();
    // containerd may wait for ever to pass on input to a command that has ended.
    else if (open.size === 1 && receiptsDue > 0)
      lastWait ??= setTimeout(listener.onEnd, timeout, 'it closed its output before it had read all of stdin');
  }

  socket.setTimeout(0).setNoDelay();
  socket.on('data', listener.onProgress).on('data', frameSplitter(onFrame));
  socket.on('error', listener.onEnd).on('end', listener.onEnd);
  socket.write(Buffer.concat([synStream(STDIN, 'stdin'), ...[...OUTPUTS].map(([id, type]) => synStream(id, type))]));
  sendInput().catch(() => {});
  return {
    // A ping must not land inside a frame of input.
    ping: () => isSending || socket.write(frameOf(PING, words(KEEP_ALIVE))),
    close() {
      clearTimeout(lastWait);
      socket.destroy();
    },
  };
}

function* piecesOf(bytes: Buffer, length: number): Generator<Buffer> {
  for (let start = 0; start < bytes.length; start += length) yield bytes.subarray(start, start + length);
}
