// Kubernetes' remote command protocol: a WebSocket in whose frames the first byte is a channel.
import { text } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { messageOf, UserError } from '../../common/errors.js';
import { formatDuration } from '../../common/time.js';
import { apiErrorOf, objectIn } from '../api-error.js';
import { ConnectionError, type Route } from '../client.js';
import type { ExecResult } from './options.js';

const [STDIN, STDOUT, STDERR, RESULT, CLOSE] = [0, 1, 2, 3, 255];
const [V4, V5] = ['v4.channel.k8s.io', 'v5.channel.k8s.io'];
const STDIN_FRAME = 2 ** 15;
/** Pings keep a load balancer from closing a quiet connection, and their answers tell that from a dead one. */
const PINGS_PER_TIMEOUT = 6;

export type Outcome = ExecResult<Buffer>;

interface Run {
  /** For messages. */
  readonly pod: string;
  readonly stdin: Buffer | undefined;
  readonly maxBytes: number;
}

export const tooMuchOutput = ({ pod, maxBytes }: Run): Error =>
  new UserError(`The command in the Pod ${pod} wrote more than ${maxBytes} bytes. Raise maxBytes if that is expected`);

/** Gives a result only once the server has sent one, so that output which was cut off does not pass. */
export async function runCommand(route: Route, run: Run, signal: AbortSignal): Promise<Outcome> {
  const { url, agent, headers, timeout } = route;
  // Only v5 can tell the command that its input has ended. But the API server answers that itself, and reports success
  // if it loses the node. It passes v4 through, so there the result is the container runtime's own.
  const socket = new WebSocket(url, run.stdin ? V5 : V4, { agent, headers, perMessageDeflate: false });
  const received = new Map<number | undefined, Buffer[]>([STDOUT, STDERR, RESULT].map((channel) => [channel, []]));
  const bytesOf = (channel: number): Buffer => Buffer.concat(received.get(channel) ?? []);
  const lost = (why: string): Error =>
    new ConnectionError(
      `No result of the command in the Pod ${run.pod}, which may have run or still be running: ${why}`,
    );
  let silence: NodeJS.Timeout | undefined;
  const pings = setInterval(() => socket.readyState === socket.OPEN && socket.ping(), timeout / PINGS_PER_TIMEOUT);

  try {
    await new Promise((resolve, reject) => {
      let size = 0;
      const heard = (): void => void silence?.refresh();
      silence = setTimeout(() => reject(lost(`no answer in ${formatDuration(timeout)}`)), timeout);
      signal.addEventListener('abort', () => reject(signal.reason));
      socket.on('error', (error) => reject(lost(messageOf(error))));
      socket.on('close', resolve);
      socket.on('pong', heard);
      socket.on('upgrade', () => route.onResponse(101));
      socket.on('unexpected-response', (_, response) => {
        const code = response.statusCode ?? 0;
        route.onResponse(code);
        text(response).then(
          (body) => reject(apiErrorOf(code, body)),
          (error) => reject(lost(messageOf(error))),
        );
      });
      socket.on('open', () => run.stdin && sendInput(socket, run.stdin, heard).catch(() => {}));
      socket.on('message', (frame: Buffer) => {
        heard();
        if (frame[0] !== RESULT) size += frame.length - 1;
        if (size > run.maxBytes) reject(tooMuchOutput(run));
        else received.get(frame[0])?.push(frame.subarray(1));
      });
    });
  } finally {
    clearTimeout(silence);
    silence = undefined;
    clearInterval(pings);
    socket.terminate();
  }
  const result = bytesOf(RESULT).toString();
  if (!objectIn(result).status) throw lost('the connection was closed');
  return { stdout: bytesOf(STDOUT), stderr: bytesOf(STDERR).toString(), exitCode: exitCodeIn(result) };
}

/** A frame at a time, so that pings go in between. It fails if the command ends without reading all, which is no fault. */
async function sendInput(socket: WebSocket, input: Buffer, onProgress: () => void): Promise<void> {
  for (let start = 0; start < input.length; start += STDIN_FRAME) {
    const frame = Buffer.concat([Buffer.of(STDIN), input.subarray(start, start + STDIN_FRAME)]);
    await new Promise<void>((resolve, reject) => socket.send(frame, (error) => (error ? reject(error) : resolve())));
    onProgress();
  }
  socket.send(Buffer.of(CLOSE, STDIN));
}

/** Throws if the command could not be run. */
function exitCodeIn(result: string): number {
  const { status, code } = objectIn(result);
  if (status === 'Success') return 0;
  const error = apiErrorOf(typeof code === 'number' ? code : 500, result);
  const exitCode = Number(error.causes.find(({ reason }) => reason === 'ExitCode')?.message);
  if (Number.isInteger(exitCode)) return exitCode;
  throw error;
}
