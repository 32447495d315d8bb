// One run of a command. Both protocols here are those that the API server and the kubelet pass through, so the result
// is the container runtime's own.
import { text } from 'node:stream/consumers';
import { messageOf, UserError } from '../../common/errors.js';
import { formatDuration } from '../../common/time.js';
import { apiErrorOf, objectIn } from '../../kube/api-error.js';
import type { ExecResult } from '../../kube/call-options.js';
import { ConnectionError, type Route } from '../../kube/client.js';
import type { Connection, Listener, Stream } from './exec-connection.js';
import { openSpdy } from './exec-spdy.js';
import { openWebSocket } from './exec-websocket.js';

/** Pings keep a load balancer from closing a quiet connection, and their answers tell that from a dead one. */
const CHECKS_PER_TIMEOUT = 6;

interface Run {
  /** For messages. */
  readonly pod: string;
  readonly stdin: Buffer | undefined;
  readonly maxBytes: number;
}

export const tooMuchOutput = ({ pod, maxBytes }: Run): Error =>
  new UserError(`The command in the Pod ${pod} wrote more than ${maxBytes} bytes. Raise maxBytes if that is expected`);

/** Gives a result only once the runtime has sent one, so that output which was cut off does not pass. */
export async function runCommand(route: Route, run: Run, signal: AbortSignal): Promise<ExecResult<Buffer>> {
  const received: Record<Stream, Buffer[]> = { stdout: [], stderr: [], error: [] };
  let hasInputLeft = false;
  let connection: Connection | undefined;
  let checks: NodeJS.Timeout | undefined;
  const why = await new Promise((end, reject) => {
    let [size, silentChecks] = [0, 0];
    const listener: Listener = {
      onUpgrade: () => route.onResponse(101),
      onRefusal(request, response) {
        // The API server closes this connection without saying so, which would fail the next request to take it.
        request.shouldKeepAlive = false;
        const code = response.statusCode ?? 0;
        route.onResponse(code);
        text(response).then((body) => reject(apiErrorOf(code, body)), end);
      },
      onProgress() {
        silentChecks = 0;
      },
      onData(stream, bytes) {
        if (stream !== 'error') size += bytes.length;
        if (size > run.maxBytes) reject(tooMuchOutput(run));
        else received[stream].push(bytes);
      },
      onInputLeft() {
        hasInputLeft = true;
      },
      onEnd: (why = 'the connection was closed') => end(why),
    };
    connection = run.stdin ? openSpdy(route, run.stdin, listener) : openWebSocket(route, listener);
    const interval = route.timeout / CHECKS_PER_TIMEOUT;
    let lastCheck = performance.now();
    checks = setInterval(() => {
      const wasBusy = performance.now() - lastCheck > 2 * interval;
      lastCheck = performance.now();
      // What came while this process was busy has yet to be read.
      if (wasBusy) return;
      if (silentChecks === CHECKS_PER_TIMEOUT) end(`no answer in ${formatDuration(route.timeout)}`);
      // Only in silence: a server that has closed its end answers with a reset, and drops the output that it has yet to send.
      else if (silentChecks++ > 0) connection?.ping();
    }, interval);
    signal.addEventListener('abort', () => reject(signal.reason));
  }).finally(() => {
    clearInterval(checks);
    connection?.close();
  });

  const bytesOf = (stream: Stream): Buffer => Buffer.concat(received[stream]);
  const result = bytesOf('error').toString();
  if (!objectIn(result).status)
    throw new ConnectionError(
      `No result of the command in the Pod ${run.pod}, which may have run or still be running: ${messageOf(why)}`,
    );
  const exitCode = exitCodeIn(result);
  if (exitCode === 0 && hasInputLeft)
    throw new UserError(
      `The command in the Pod ${run.pod} ended before it had all of stdin. It must read to the end, and keep stdout and stderr open until then, as in sh -c 'cat >file; exit'`,
    );
  return { stdout: bytesOf('stdout'), stderr: bytesOf('stderr').toString(), exitCode };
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
