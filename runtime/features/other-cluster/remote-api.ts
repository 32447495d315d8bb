import { rejectUnknown } from '../../common/errors.js';
import { clientFor } from '../../connect.js';
import { type Api, type ApiScope, createApi } from '../../kube/api.js';
import { ApiError, RemoteApiError } from '../../kube/api-error.js';
import { ConnectionError } from '../../kube/client.js';
import { redact, spellingsOf } from '../../kube/redaction.js';
import type { Target } from '../../kube/target.js';
import { views } from '../shared/feature.js';
import { untrustedTarget } from './untrusted.js';

/** The `api` of another cluster. Its calls add nothing to the operator's RBAC rules. */
export interface RemoteApi extends Api {
  /** Ends its connections. Calls that are under way fail, and so do later ones. */
  close(): void;
}

export interface ConnectOptions {
  /** The kubeconfig's `current-context` by default. */
  readonly context?: string | undefined;
  /** Who holds the fields that it applies. `'opgen'` by default. */
  readonly fieldManager?: string | undefined;
  /** Once it is aborted, nothing more is written. Give it the handler's, unless the `api` comes by `use`. */
  readonly signal?: AbortSignal | undefined;
}

export function remoteApi(kubeconfig: string, options: ConnectOptions): RemoteApi {
  rejectUnknown(options, ['context', 'fieldManager', 'signal'], 'connect');
  const target = untrustedTarget(kubeconfig, options.context, process.env);
  const client = clientFor(target);
  const scope = { fieldManager: options.fieldManager ?? 'opgen', namespace: target.namespace ?? 'default' };
  const apiWith = (writes: NonNullable<ApiScope['writes']>): RemoteApi => {
    const calls = Object.entries(createApi(client, { ...scope, writes })).map(([name, call]) => [
      name,
      (...given: unknown[]) => call(...given).catch((error: unknown) => Promise.reject(retold(error, target))),
    ]);
    return { ...(Object.fromEntries(calls) as Api), close: () => client.close() };
  };
  const remote = apiWith({ signal: options.signal });
  // A run that has lost its Lease may write there no more than here.
  views.set(remote, ({ writes, secrets }) => secrets.followApi(apiWith(writes)));
  return remote;
}

/** The error without what the kubeconfig says, and such that nobody takes it for one of the operator's own cluster. */
function retold(error: unknown, { server, serverName, proxy, token, basic, key, impersonate }: Target): unknown {
  const addresses = [server, proxy].flatMap((url) => (url ? [url, new URL(url).host, new URL(url).hostname] : []));
  const texts = [
    ...addresses,
    serverName,
    token,
    basic,
    basic?.slice(basic.indexOf(':') + 1),
    basic?.split(':', 1)[0],
    key?.data,
    ...Object.values(impersonate ?? {}).flat(),
  ];
  const spellings = texts.flatMap((text) => (text ? spellingsOf(text) : []));
  const hide = (text: string): string => redact(text, spellings);

  if (error instanceof ConnectionError) {
    // Node's messages name addresses and certificates, and its codes do not.
    const { code } = Object(error.cause) as { code?: unknown };
    const why = typeof code === 'string' ? code : hide(error.message.replace(/^Cannot reach .*?: /, ''));
    return new ConnectionError(`Cannot reach the other cluster: ${why}`);
  }
  if (error instanceof ApiError) {
    const said = error.message
      // What is no API server may be anything that only the operator can reach, and its answer is not for the user.
      .replace(/^(HTTP \d+) .*/s, '$1')
      .replace(/\. The missing RBAC rule is .*/s, '')
      .replace(/User ".*?" cannot/, "the kubeconfig's user cannot");
    const causes = error.causes.map((cause) => ({ ...cause, field: hide(cause.field), message: hide(cause.message) }));
    const message = `The other cluster answers: ${hide(said)}`;
    return new RemoteApiError(message, error.code, hide(error.reason), error.retryAfter, causes);
  }
  return error instanceof Error && hide(error.message) !== error.message ? new Error(hide(error.message)) : error;
}
