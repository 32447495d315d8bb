import { rejectUnknown, UserError } from '../../common/errors.js';
import { parseDuration } from '../../common/time.js';
import { Pod } from '../../k8s/core.js';
import type { LogsOptions } from '../../kube/call-options.js';
import { keyOf, type ObjectRef } from '../../kube/object.js';
import { containerOptionNames, maxBytesOf, underSignals } from './container.js';
import { type CallScope, located, pathOf } from './scope.js';

/** The server may stop a little short of `limitBytes`, and a log that it has cut must not pass for a whole one. */
const MARGIN = 4096;

export async function logs(scope: CallScope, pod: ObjectRef, options: LogsOptions = {}): Promise<string> {
  rejectUnknown(options, [...containerOptionNames, 'previous', 'tailLines', 'since', 'timestamps'], 'api.logs');
  const { container, previous, tailLines, since, timestamps } = options;
  const maxBytes = maxBytesOf(options, 'api.logs');
  const sinceSeconds = since === undefined ? undefined : Math.ceil(parseDuration(since, 'since of api.logs') / 1000);
  const query = { container, previous, tailLines, sinceSeconds, timestamps, limitBytes: maxBytes + MARGIN };
  const [{ client }, ref] = [scope, located(scope, pod)];
  const path = await pathOf(scope, Pod, pod, 'log');
  const text = await underSignals(
    [scope.writes?.signal, options.signal],
    async (signal) =>
      (await client.text({ path, query, signal })) || client.standIns?.logs?.(ref, { ...options, signal }) || '',
  );
  if (Buffer.byteLength(text) > maxBytes)
    throw new UserError(
      `The log of the Pod ${keyOf(ref)} has more than ${maxBytes} bytes. Ask for less with tailLines or since, or raise maxBytes`,
    );
  return text;
}
