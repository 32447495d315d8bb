import { UserError } from './common/errors.js';
import { sleep } from './common/time.js';
import { usesExternalState } from './handlers/definition.js';
import type { Host } from './handlers/host.js';
import { ApiError, hasCode } from './kube/api-error.js';
import { ConnectionError } from './kube/client.js';

const TRIES = 3;

/** Stops a start that can only go wrong: no server, no credentials, or no home namespace. Later trouble is retried. */
export async function preflight({ client, settings, definition }: Host, signal: AbortSignal): Promise<void> {
  const { homeNamespace, standalone } = settings;
  const needsHome = !standalone || usesExternalState(definition);
  for (let tries = 1; ; tries++) {
    try {
      await client.request({
        path: needsHome ? `/api/v1/namespaces/${homeNamespace}` : '/version',
        signal,
        timeout: 5000,
        urgent: true,
      });
      return;
    } catch (error) {
      if (hasCode(error, 401))
        throw new UserError(`The API server at ${client.target.server} does not accept the credentials`);
      if (hasCode(error, 404)) {
        throw new UserError(
          `The home namespace "${homeNamespace}" does not exist at ${client.target.server}. \`opgen run --install\` or \`kubectl apply -k deploy/setup\` makes it`,
        );
      }
      // The server is there. It need not let the operator read its Namespace.
      if (error instanceof ApiError) return;
      if (!(error instanceof ConnectionError) || tries === TRIES) throw error;
      await sleep(200 * tries, signal);
    }
  }
}
