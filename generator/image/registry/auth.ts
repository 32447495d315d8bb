import { UserError } from '../../../runtime/common/errors.js';
import { type Request, readAll } from '../../../runtime/tooling/http.js';
import { isLoopback } from '../../../runtime/tooling/proxy/proxy.js';
import type { Credentials } from './credentials.js';
import { describe, type Network, send } from './http.js';

const basic = ({ username, password }: { username: string; password: string }) =>
  `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;

/** The Authorization header that answers a registry's challenge, or nothing if we are refused or have none. */
export async function answerChallenge(
  network: Network,
  registry: URL,
  challenge: string,
  scopes: string[],
  credentials: Credentials | undefined,
): Promise<string | undefined> {
  if (credentials && 'bearerToken' in credentials) return `Bearer ${credentials.bearerToken}`;
  const bearer = /(?:^|,)\s*bearer\s(.*)/i.exec(challenge)?.[1];
  if (bearer === undefined) return credentials && 'password' in credentials ? basic(credentials) : undefined;

  const parameter = (name: string) =>
    new RegExp(`\\b${name}=(?:"([^"]*)"|([^,\\s]*))`, 'i').exec(bearer)?.slice(1).join('');
  const realm = parameter('realm') ?? '';
  const url = URL.canParse(realm) ? new URL(realm) : undefined;
  if (!url || (url.protocol !== 'https:' && !(url.protocol === 'http:' && isLoopback(url) && isLoopback(registry)))) {
    throw new UserError(`${registry.host} names "${realm}" as its token server, which is not an HTTPS address.`);
  }
  const service = parameter('service');
  const request: Request = {};
  if (credentials && 'identityToken' in credentials) {
    const form = new URLSearchParams({
      grant_type: 'refresh_token',
      refresh_token: credentials.identityToken,
      client_id: 'opgen',
      service: service ?? '',
      scope: scopes.join(' '),
    }).toString();
    request.method = 'POST';
    request.headers = { 'content-type': 'application/x-www-form-urlencoded', 'content-length': String(form.length) };
    request.body = () => [Buffer.from(form)];
    request.sameOriginOnly = true;
  } else {
    if (service) url.searchParams.set('service', service);
    for (const scope of scopes) url.searchParams.append('scope', scope);
    if (credentials) request.authorization = { origin: url.origin, value: basic(credentials) };
  }

  const response = await send(network, url, request);
  if (response.status !== 200) {
    const answer = await describe(response);
    if ([400, 401, 403].includes(response.status)) return undefined;
    throw new UserError(`The token server ${url.host} answered ${answer}.`);
  }
  const token = tokenIn(await readAll(response));
  if (!token) throw new UserError(`The token server ${url.host} sent no token.`);
  return `Bearer ${token}`;
}

function tokenIn(body: Buffer): string | undefined {
  try {
    const { token, access_token } = JSON.parse(body.toString());
    return token || access_token;
  } catch {
    return undefined;
  }
}
