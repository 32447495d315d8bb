import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import https from 'node:https';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import * as x509 from '@peculiar/x509';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { sourcesAt } from '../../generator/crd/sources.js';
import { clientFor, findTarget } from '../../runtime/connect.js';
import { createAuthority, issue } from '../../runtime/features/admission/x509.js';
import { findBinaries } from '../../runtime/testing/binaries.js';
import { readManifests } from '../../runtime/tooling/manifests.js';
import { proxyFor } from '../../runtime/tooling/proxy/proxy.js';
import { connectProxy, withoutDns } from '../support/connect-proxy.js';
import { scratch } from '../support/scratch.js';

const HOUR = 3_600_000;
const authority = await createAuthority('test', HOUR);
const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');

async function serveTls(keyPair, listener = (_, response) => response.end('{"reached":true}'), address = '127.0.0.1') {
  const server = https.createServer(keyPair, listener);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, address), 'listening');
  return server.address().port;
}

async function reach(cluster, env = {}, ca = authority.cert) {
  withoutDns();
  const config = {
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a' } }],
    clusters: [{ name: 'a', cluster: { 'certificate-authority-data': btoa(ca), ...cluster } }],
  };
  const client = clientFor(await findTarget({ kubeconfig: join(scratch({ config }), 'config') }, env));
  onTestFinished(() => client.close());
  return (await client.request({ path: '/version' })).reached;
}

describe('a kubeconfig', () => {
  const configWith = (token: string) => `current-context: a
contexts: [{ name: a, context: { cluster: a, user: a } }]
clusters:
  - name: a
    cluster:
      server: https://127.0.0.1:1
      insecure-skip-tls-verify: yes
users:
  - name: a
    user:
      token: ${token}
`;
  const config = configWith('hunter2');
  function saved(content: string | Buffer) {
    const kubeconfig = join(scratch({}), 'config');
    writeFileSync(kubeconfig, content);
    return kubeconfig;
  }

  test.each([
    ['with yes for true', config],
    ['between separators', `---\n${config}---\n`],
    ['before other documents', `${config}---\ncurrent-context: b\n---\n[`],
    ['in UTF-16', Buffer.from(`\ufeff${config.replaceAll('\n', '\r\n')}`, 'utf16le')],
    ['in big-endian UTF-16', Buffer.from(`\ufeff${config}`, 'utf16le').swap16()],
    ['with a repeated key', `current-context: b\n${config}`],
    ['with a merged map', config.replace('token: hunter2', '<<: { token: hunter2 }')],
  ])('is read as kubectl reads it %s', async (_, content) => {
    expect(await findTarget({ kubeconfig: saved(content) }, {})).toMatchObject({ insecure: true, token: 'hunter2' });
  });

  test.each([
    '*hunter2',
    '!hunter2 a',
    '!hunter2! a',
    '!<hunter2 a',
    '!!hunter2 a',
    'hunter2: a',
    '@hunter2',
    '{{hunter2}}',
  ])('and a manifest are refused with the line, and without the token %s', async (token) => {
    const kubeconfig = saved(configWith(token));
    const asManifest = async () => readManifests(kubeconfig);
    for (const message of [await findTarget({ kubeconfig }, {}).catch(String), await asManifest().catch(String)]) {
      expect(message).toMatch(/config:1[12]:\d+: cannot read/);
      expect(message).not.toContain('hunter2');
    }
  });
});

test('an intermediate CA is trusted, and its siblings are not', async () => {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const newKeys = () => webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const root = await newKeys();
  async function intermediate(name) {
    const { publicKey, privateKey } = await newKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      subject: `CN=${name}`,
      issuer: 'CN=root',
      publicKey,
      signingKey: root.privateKey,
      signingAlgorithm: algorithm,
      extensions: [new x509.BasicConstraintsExtension(true)],
    });
    const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
    return { cert: certificate.toString('pem'), key };
  }
  const [ours, sibling] = [await intermediate('ours'), await intermediate('sibling')];
  const server = `https://127.0.0.1:${await serveTls(await issue(ours, '127.0.0.1'))}`;
  expect(await reach({ server }, {}, ours.cert)).toBe(true);
  await expect(reach({ server }, {}, sibling.cert)).rejects.toThrow('unable to get local issuer');
});

test.runIf(hasIpv6)('a server and a proxy may have IPv6 addresses', async () => {
  const keyPair = await issue(authority, '::1');
  expect(await reach({ server: `https://[::1]:${await serveTls(keyPair, undefined, '::1')}` })).toBe(true);
  const port = await serveTls(keyPair);
  const proxy = await connectProxy(port, '::1');
  expect(await reach({ server: `https://[::1]:${port}`, 'proxy-url': `http://${proxy.host}` })).toBe(true);
});

test.each([
  ['https://r.example', '', true],
  ['https://a.r.example', 'other, .r.example', false],
  ['https://a.r.example', '*.R.Example', false],
  ['https://our.example', 'r.example', true],
  ['https://r.example', '*', false],
  ['https://r.example', 'r.example:443', false],
  ['https://r.example:6443', 'r.example:443', true],
  ['https://10.96.0.1', 'a,10.96.0.0/12', false],
  ['https://10.112.0.1', '10.96.0.0/12', true],
  ['https://10.96.0.1', '10.96.0.0/99,10.0.0.0/,10.0.0.0/x,::/0x', true],
  ['https://10.96.0.1:6443', '10.96.0.1:6443', false],
  ['https://r.example', '0.0.0.0/0', true],
  ['https://[fd00::1]', 'fd00::/8', false],
  ['https://[fd00::1]', 'FD00:0::1', false],
  ['https://[fd00::1]:6443', '[fd00::1]:6443', false],
  ['https://[fd00::1]', '[fd00::1]:6443,fe00::/8,10.0.0.0/8', true],
  ['https://localhost:5000', '', false],
  ['https://[::1]', '', false],
  ['http://r.example', '', false],
])('%s with NO_PROXY="%s" goes through the proxy: %s', (url, no_proxy, isProxied) => {
  expect(proxyFor(new URL(url), { https_proxy: 'proxy:1', no_proxy })).toBe(isProxied ? 'http://proxy:1' : undefined);
});

describe('through a proxy', () => {
  test.each([
    ['127.0.0.2', '127.0.0.2', '127.0.0.3'],
    ['[::1]', '::1', '::2'],
    ['api.test', 'api.test', 'other.test'],
  ])("the certificate must be %s's own", async (host, right, wrong) => {
    async function reachOneFor(name) {
      const proxy = await connectProxy(await serveTls(await issue(authority, name)));
      await reach({ server: `https://${host}:6443`, 'proxy-url': `http://${proxy.host}` });
      return proxy.asked;
    }
    expect(await reachOneFor(right)).toEqual([{ target: `${host}:6443` }]);
    await expect(reachOneFor(wrong)).rejects.toThrow("does not match certificate's altnames");
  });

  test("goes what HTTPS_PROXY covers, unless the kubeconfig has its own proxy or it is the Pod's cluster", async () => {
    const port = await serveTls(await issue(authority, 'api.test'));
    const [general, own] = [await connectProxy(port), await connectProxy(port)];
    const [server, env] = ['https://api.test', { HTTPS_PROXY: `me:p%40ss@${general.host}` }];
    await reach({ server }, env);
    await reach({ server, 'proxy-url': `http://${own.host}` }, { ...env, NO_PROXY: '*' });
    await expect(reach({ server }, { ...env, NO_PROXY: '.test' })).rejects.toThrow('api.test was looked up');
    expect([general.asked, own.asked]).toEqual([
      [{ target: 'api.test:443', authorization: `Basic ${btoa('me:p@ss')}` }],
      [{ target: 'api.test:443' }],
    ]);
    expect((await findTarget({}, { ...env, KUBERNETES_SERVICE_HOST: 'api.test' })).proxy).toBeUndefined();
  });

  test('a failure names the proxy, and never its password', async () => {
    const { host } = await connectProxy();
    const failureWith = (HTTPS_PROXY) => reach({ server: 'https://api.test' }, { HTTPS_PROXY }).catch(String);
    const messages = [];
    for (const proxy of [
      `http://me:hunter2@${host}`,
      `socks5://me:hunter2@${host}`,
      'http://me:hunter2@[',
      `me:hunter2%@${host}`,
    ])
      messages.push(await failureWith(proxy));
    expect(messages.join()).not.toContain('hunter2');
    expect(messages).toEqual([
      expect.stringMatching(`https://api.test: the proxy ${host} failed: .*407`),
      ...Array(3).fill(expect.stringContaining('HTTPS_PROXY must be an http or https URL')),
    ]);
  });

  test('go the downloads of a CRD and of the control plane, after a redirect too', async () => {
    withoutDns();
    const port = await serveTls(await issue(authority, 'files.test'), ({ url }, response) =>
      url === '/moved' ? response.writeHead(302, { location: 'https://files.test:8443/' }).end() : response.end('a: 1'),
    );
    const proxy = await connectProxy(port);
    const env = { HTTPS_PROXY: proxy.host, NO_PROXY: 'other.test', XDG_CACHE_HOME: scratch() };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    // NODE_EXTRA_CA_CERTS is read only when a process starts.
    const { request } = https;
    const trusting = vi
      .spyOn(https, 'request')
      .mockImplementation((url, options) => request(url, { ...options, ca: authority.cert }));
    onTestFinished(() => void [vi.unstubAllEnvs(), trusting.mockRestore()]);

    const envtestIndex = 'https://files.test/moved';
    expect(await sourcesAt(envtestIndex, '.')).toMatchObject([{ text: 'a: 1' }]);
    await expect(findBinaries(['etcd'], { env, envtestIndex })).rejects.toThrow('lists no Kubernetes');
    expect(proxy.asked.map(({ target }) => target.split(':')[1])).toEqual(['443', '8443', '443', '8443']);
  });
});
