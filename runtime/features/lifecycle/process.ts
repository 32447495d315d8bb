import { sharedAbort } from '../../common/async.js';
import { messageOf, messageWithCauses, UserError } from '../../common/errors.js';
import { formatDuration, sleep } from '../../common/time.js';
import type { ProcessContext } from '../../handlers/context.js';
import { retryDelay } from '../../handlers/failure.js';
import type { BaseHandler } from '../../handlers/handler.js';
import type { Host } from '../../handlers/host.js';
import { fieldManagersFor } from '../../handlers/names.js';
import { nextRunOf } from '../../handlers/returned.js';
import { SecretValues } from '../../handlers/secret-values.js';
import { createApi } from '../../kube/api.js';
import { withoutUrlPasswords } from '../../kube/redaction.js';
import { logHiding } from '../../telemetry/log.js';

/** One call of a startup, cleanup or probe handler. */
export async function callProcessHandler(
  { client, definition, settings, log, trace, within, readsFor }: Host,
  handler: BaseHandler,
  stopping: AbortSignal,
): Promise<unknown> {
  const { id, type, fn, policy } = handler;
  const abort = sharedAbort();
  const onStop = (): void => abort.abort(stopping.reason);
  stopping.addEventListener('abort', onStop);
  const { timeout = 0 } = policy;
  const onTimeout = (): void => abort.abort(new Error(`It took longer than its timeout of ${formatDuration(timeout)}`));
  const timer = timeout > 0 ? setTimeout(onTimeout, timeout) : undefined;
  const api = createApi(client, {
    ...fieldManagersFor(definition, settings.prefix, handler),
    writes: { signal: abort.signal },
    reads: readsFor(handler),
  });
  const secrets = new SecretValues();
  const hide = (text: string): string => secrets.hide(text);
  const context: ProcessContext = {
    log: logHiding(log, hide, { handler: id }),
    api: secrets.followApi(api),
    signal: abort.signal,
    settings,
  };
  try {
    const result = await trace({ type: 'handler', id, cause: type }, () => within(() => fn(context as never)));
    abort.signal.throwIfAborted();
    return result;
  } catch (error) {
    // The callers log it, and show a probe's on /healthz.
    if (error instanceof Error)
      for (const [key, text] of Object.entries({ stack: error.stack ?? '', message: messageWithCauses(error) }))
        Reflect.set(error, key, withoutUrlPasswords(hide(text)));
    throw error;
  } finally {
    clearTimeout(timer);
    // What a startup handler sets going stops by the same signal.
    if (type !== 'startup') stopping.removeEventListener('abort', onStop);
  }
}

/** Runs a startup or cleanup handler until it is done, and throws if it gives up. */
export async function runProcessHandler(host: Host, handler: BaseHandler, stopping: AbortSignal): Promise<void> {
  let said: string | undefined;
  for (let attempt = 1; !stopping.aborted; attempt++) {
    try {
      const value = await callProcessHandler(host, handler, stopping);
      const { waiting, requeueIn = 0 } = nextRunOf(handler, value, host.clock.now());
      if (waiting === undefined) return;
      if (waiting !== said) host.log.info(`Waiting: ${waiting}`, { handler: handler.id });
      [said, attempt] = [waiting, 0];
      await sleep(requeueIn, stopping);
    } catch (error) {
      if (stopping.aborted) return;
      const retryIn = retryDelay(handler.policy, error, attempt);
      host.log.error(`Attempt ${attempt} failed: ${messageOf(error)}`, {
        handler: handler.id,
        stack: error instanceof Error ? error.stack : undefined,
      });
      if (retryIn === undefined)
        throw new UserError(`The ${handler.type} handler ${handler.id} failed: ${messageOf(error)}`, { cause: error });
      await sleep(retryIn, stopping);
    }
  }
}
