import { rejectUnknown, UserError } from '../../common/errors.js';
import { parseDuration } from '../../common/time.js';
import { ServiceAccount } from '../../k8s/core.js';
import { uidIn } from '../../kube/api.js';
import type { Token, TokenOptions } from '../../kube/call-options.js';
import type { ObjectRef } from '../../kube/object.js';
import { type CallScope, pathOf } from './scope.js';

export async function token(
  scope: CallScope,
  account: ObjectRef & { uid?: string },
  options: TokenOptions = {},
): Promise<Token> {
  rejectUnknown(options, ['audiences', 'duration', 'boundTo'], 'api.token');
  const { audiences, duration = '1h', boundTo } = options;
  if (boundTo && !boundTo.metadata) throw new UserError('boundTo in api.token must be a whole Pod, Secret or Node');
  const spec = {
    audiences,
    expirationSeconds: Math.ceil(parseDuration(duration, 'The duration of api.token') / 1000),
    boundObjectRef: boundTo && {
      apiVersion: boundTo.apiVersion,
      kind: boundTo.kind,
      name: boundTo.metadata.name,
      uid: boundTo.metadata.uid,
    },
  };
  const { status } = await scope.client.request<{ status: { token: string; expirationTimestamp: string } }>({
    ...scope.writes,
    method: 'POST',
    path: await pathOf(scope, ServiceAccount, account, 'token'),
    body: {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenRequest',
      metadata: { uid: uidIn(account, ServiceAccount, scope) },
      spec,
    },
  });
  return { token: status.token, expiresAt: new Date(status.expirationTimestamp) };
}
