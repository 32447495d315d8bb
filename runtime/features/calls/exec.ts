import { rejectUnknown, UserError } from '../../common/errors.js';
import { Pod } from '../../k8s/core.js';
import { hasCode } from '../../kube/api-error.js';
import type { ExecOptions, ExecResult } from '../../kube/call-options.js';
import { keyOf, type ObjectRef } from '../../kube/object.js';
import { containerOptionNames, maxBytesOf, underSignals } from './container.js';
import { runCommand, tooMuchOutput } from './exec-run.js';
import { type CallScope, located, pathOf } from './scope.js';

export async function exec(
  scope: CallScope,
  pod: ObjectRef,
  command: readonly string[],
  options: ExecOptions & { readonly encoding?: 'utf8' | 'buffer' | undefined } = {},
): Promise<ExecResult<string | Buffer>> {
  rejectUnknown(options, [...containerOptionNames, 'stdin', 'encoding'], 'api.exec');
  // No message quotes the command, which may hold a password.
  if (!Array.isArray(command) || !command[0] || command.some((word) => typeof word !== 'string'))
    throw new UserError("api.exec takes the program and its arguments as a list of strings, such as ['ls', '-l']");
  const { container, encoding = 'utf8' } = options;
  if (encoding !== 'utf8' && encoding !== 'buffer')
    throw new UserError(`encoding of api.exec must be 'utf8' or 'buffer', not ${JSON.stringify(encoding)}`);
  const [{ client, writes }, ref] = [scope, located(scope, pod)];
  const stdin = options.stdin === undefined ? undefined : Buffer.from(options.stdin);
  const run = { pod: keyOf(ref), stdin, maxBytes: maxBytesOf(options, 'api.exec') };

  const path = await pathOf(scope, Pod, pod, 'exec');
  const query = { stdout: true, stderr: true, stdin: stdin !== undefined, container, command };

  const outcome = await underSignals([writes?.signal, options.signal], async (signal) => {
    try {
      // A kubelet answers 406 to a request that accepts only JSON.
      return await client.handOver({ path, query, accept: '*/*', signal, guard: writes?.guard }, (route) =>
        underSignals([signal, route.closing], (either) => runCommand(route, run, either)),
      );
    } catch (error) {
      const standIn = client.standIns?.exec;
      if (!standIn || !hasCode(error, 400) || !error.message.includes('does not have a host assigned')) throw error;
      const { stdout = '', stderr = '', exitCode = 0 } = await standIn(ref, command, { ...options, signal });
      if (Buffer.byteLength(stdout) + Buffer.byteLength(stderr) > run.maxBytes) throw tooMuchOutput(run);
      return { stdout: Buffer.from(stdout), stderr, exitCode };
    }
  });
  return encoding === 'buffer' ? outcome : { ...outcome, stdout: outcome.stdout.toString() };
}
