import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, connect } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { messageOf, UserError } from '../../common/errors.js';

export const isLoopback = (url: URL): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);

/** An IPv6 address loses its brackets. */
const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** An entry of NO_PROXY is `*`, a CIDR, or an address or domain with an optional port. */
function covers(entry: string, url: URL): boolean {
  const host = hostOf(url);
  const [, name = entry, port] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || '443')) return false;
  const [address = '', bits] = name.split('/');
  if (!isIP(address)) return name === '*' || `.${host}`.endsWith(`.${name.replace(/^\*?\./, '')}`);
  const allBits = isIP(address) === 6 ? 128 : 32;
  if (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= allBits)) return false;
  const range = new BlockList();
  range.addSubnet(address, Number(bits ?? allBits), familyOf(address));
  return isIP(host) > 0 && range.check(host, familyOf(host));
}

/** `place` names the setting. The text is never quoted, since it may hold a password. */
export function checkProxy(text: string, place: string): string {
  try {
    const url = new URL(text);
    // This throws if the password is wrongly escaped.
    urlToHttpOptions(url);
    if (/^https?:$/.test(url.protocol)) return text;
  } catch {}
  throw new UserError(`${place} must be an http or https URL`);
}

/** The proxy that HTTPS_PROXY and NO_PROXY give for a URL. As with kubectl, loopback has none. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  if (!proxy || url.protocol !== 'https:' || isLoopback(url)) return undefined;
  const exemptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().match(/[^\s,]+/g);
  if (exemptions?.some((entry) => covers(entry, url))) return undefined;
  return checkProxy(proxy.includes('://') ? proxy : `http://${proxy}`, 'HTTPS_PROXY');
}

/** Reaches HTTPS servers through a proxy's CONNECT. */
export class TunnelAgent extends https.Agent {
  /** Private, so that no print of an agent shows the password. */
  readonly #proxy: URL;

  constructor(proxy: string, options?: https.AgentOptions) {
    super(options);
    this.#proxy = new URL(proxy);
  }

  override createConnection(options: https.RequestOptions, done: (error: Error | null, socket: Duplex) => void) {
    const { hostname, port, auth, protocol } = urlToHttpOptions(this.#proxy);
    const target = `${options.host?.includes(':') ? `[${options.host}]` : options.host}:${options.port}`;
    const fail = (why: unknown): void =>
      done(new Error(`the proxy ${this.#proxy.host} failed: ${messageOf(why)}`), undefined as never);
    const request = (protocol === 'https:' ? https : http).request({
      method: 'CONNECT',
      hostname,
      port,
      path: target,
      // Node would otherwise check the proxy's certificate against the Host header.
      servername: isIP(hostname ?? '') ? '' : (hostname ?? ''),
      headers: {
        host: target,
        ...(auth && { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` }),
      },
      agent: false,
      timeout: options.timeout,
    });
    request.on('timeout', () => request.destroy(new Error('it does not answer')));
    request.on('error', fail);
    request.on('connect', ({ statusCode = 0 }, socket) => {
      socket.setTimeout(0);
      if (statusCode === 200) return done(null, connect({ ...(options as ConnectionOptions), socket }));
      socket.destroy();
      fail(`it answered ${statusCode} ${http.STATUS_CODES[statusCode] ?? ''}`.trim());
    });
    request.end();
    return undefined;
  }
}
