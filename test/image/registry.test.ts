import { sign } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { createAuthority, issue } from '../../runtime/features/admission/x509.js';
import { scratch, serve } from '../support/scratch.js';
import { lacks } from '../support/tools.js';
import { basicAuth, inFrontOf, login, machine, startRegistry } from './docker-registry.js';

const missing = lacks('docker-registry', 'htpasswd', 'crane', 'skopeo');
const isBlob = (url = '') => url.includes('/blobs/sha256');

async function openRegistry() {
  const [registry, user] = [await startRegistry(), machine()];
  return { registry, user, base: await user.publishBase(`${registry}/base:1`) };
}

/** A registry that takes tokens from a server of ours, which lets anyone pull. */
async function tokenRegistry() {
  const authority = await createAuthority('tokens', 3_600_000);
  const { cert, key } = await issue(authority, 'signer');
  const x5c = [cert.replace(/-----.*?-----|\s/g, '')];
  const state = { issued: 0, expiredTokens: 0 };
  const realm = await serve(async (request, response) => {
    const query = new URLSearchParams(request.method === 'POST' ? await text(request) : request.url?.split('?')[1]);
    const known = request.headers.authorization === `Basic ${basicAuth}` || query.get('refresh_token') === 'refresh';
    if (!known && request.headers.authorization) return response.writeHead(401).end();
    const access = query
      .getAll('scope')
      .flatMap((scopes) => scopes.split(' '))
      .map((scope) => scope.split(':'))
      .map(([type, name, actions]) => ({ type, name, actions: known ? actions.split(',') : ['pull'] }));
    const exp = Math.floor(Date.now() / 1000) + (state.expiredTokens-- > 0 ? -3600 : 3600);
    const claims = { iss: 'test', aud: query.get('service'), exp, access };
    const signed = [{ alg: 'ES256', x5c }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    const token = `${signed}.${sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' }).toString('base64url')}`;
    state.issued++;
    response.end(JSON.stringify(request.method === 'POST' ? { access_token: token } : { token }));
  });
  const rootcertbundle = join(scratch({ 'root.pem': authority.cert }), 'root.pem');
  const token = { realm: `http://${realm}/token`, service: 'registry', issuer: 'test', rootcertbundle };
  return { registry: await startRegistry({ token }), state };
}

describe.skipIf(missing)('with a registry', () => {
  test('pushes a valid image for both usual platforms, and uploads nothing twice', async () => {
    const { registry, user, base } = await openRegistry();
    const image = `${registry}/acme/widgets:v1`;
    user.env.SOURCE_DATE_EPOCH = '1700000000';
    const digest = await user.build({ base, image, push: true });
    expect(await user.run('crane', 'digest', image)).toBe(digest);
    expect(await user.run('crane', 'validate', '--remote', image)).toContain('PASS');
    expect(JSON.parse(await user.run('crane', 'config', '--platform', 'linux/arm64', image))).toMatchObject({
      architecture: 'arm64',
      created: '2023-11-14T22:13:20.000Z',
      config: {
        User: '65532:65532',
        Entrypoint: ['/nodejs/bin/node', '--max-semi-space-size=8', '/app/operator.mjs'],
        Env: ['FROM=base', 'NODE_ENV=production'],
      },
    });
    expect(user.said.filter((line) => line.endsWith('mounted from base'))).toHaveLength(2);
    await user.run('skopeo', 'copy', '--all', `oci-archive:${user.archive}`, `dir:${scratch()}`);
    await user.run('skopeo', 'copy', `docker-archive:${user.archive}`, `dir:${scratch()}`);

    user.said.length = 0;
    expect(await user.build({ base, image, push: true })).toBe(digest);
    expect(user.said.filter((line) => /^(Pushing|Pulling)/.test(line))).toEqual([]);
  });

  test('builds for the platform asked, and names those on offer', async () => {
    const { user, base } = await openRegistry();
    await user.build({ base, platform: ['linux/arm64/v8'] });
    expect(await user.run('skopeo', 'inspect', '--format={{.Architecture}}', `oci-archive:${user.archive}`)).toBe(
      'arm64',
    );
    await expect(user.build({ base, platform: ['linux/amd64,linux/s390x'] })).rejects.toThrow(
      'has no linux/s390x. For --platform it offers: linux/amd64, linux/arm64.',
    );
    await expect(user.build({ base: `${base}-amd64`, platform: ['linux/arm64'] })).rejects.toThrow(
      'has no linux/arm64',
    );
    await expect(user.build({}, `${base}-typo`)).rejects.toThrow(
      /Cannot pull .*base \(1-typo\).*404.*manifest unknown/,
    );
  });

  test('follows a tag that moves, mends a damaged cache, and works from the cache offline', async () => {
    const { registry, user, base } = await openRegistry();
    let online = true;
    const front = await inFrontOf(registry, (request) => !online && Boolean(request.socket.destroy()));
    user.env.OPGEN_BASE = `${front}/base:1`;
    const first = await user.build({});
    await user.publishBase(base, 'newer node');
    const second = await user.build({});
    expect(second).not.toBe(first);

    const blobs = join(user.home, 'opgen/images/blobs');
    for (const name of readdirSync(blobs)) writeFileSync(join(blobs, name), 'damaged');
    expect(await user.build({})).toBe(second);

    online = false;
    expect(await user.build({ base: `${front}/base@${await user.run('crane', 'digest', base)}` })).toBe(second);
    expect(user.said.join()).not.toContain('Warning');
    expect(await user.build({})).toBe(second);
    expect(user.said.join()).toContain('Using the cached copy');
  });

  test.each([
    ['blob', isBlob],
    ['manifest', (url = '') => url.includes('/manifests/sha256')],
  ])('refuses a %s that does not match its digest', async (_, strikes) => {
    const { registry, user } = await openRegistry();
    const front = await inFrontOf(registry, ({ url, headers: { accept = '' } }, response) => {
      if (!strikes(url)) return false;
      fetch(`http://${registry}${url}`, { headers: { accept } })
        .then((answer) => answer.text())
        .then((body) => response.end(body.replace('{', '[')));
      return true;
    });
    await expect(user.build({ base: `${front}/base:1` })).rejects.toThrow(/has the digest sha256:\w+, not sha256:/);
  });

  test('outlasts busy answers, silence and broken connections', async () => {
    const { registry, user } = await openRegistry();
    const struck = new Set<string>();
    const once = (fault: string) => !struck.has(fault) && Boolean(struck.add(fault));
    const front = await inFrontOf(registry, ({ method, url, socket }, response) => {
      if (url?.includes('/manifests/') && once('429')) response.writeHead(429, { 'retry-after': '0' }).end();
      else if (method === 'GET' && isBlob(url) && once('cut'))
        response.writeHead(200, { 'content-length': 99 }).write('{', () => socket.destroy());
      else if (method === 'PUT' && once('reset')) socket.destroy();
      else if (method === 'POST' && once('503')) response.writeHead(503).end('<html>');
      else return method === 'HEAD' && once('silence');
      return true;
    });
    user.network.patience = 2000;
    await user.build({ base: `${front}/base:1`, image: `${front}/widgets`, push: true });
    expect(struck.size).toBe(5);
    expect(user.said.join('\n')).toContain('429 Too Many Requests; trying again in 0.0 s');
    expect(await user.run('crane', 'validate', '--remote', `${registry}/widgets`)).toContain('PASS');
  });

  test('logs in with basic auth, from the file or a helper, and says what is wrong otherwise', async () => {
    const registry = await startRegistry('basic');
    const owner = machine({
      auths: { [`https://${registry}/v1/`]: { auth: basicAuth }, [registry]: { auth: basicAuth } },
    });
    const flags = { base: await owner.publishBase(`${registry}/base:1`), image: `${registry}/widgets`, push: true };
    const digest = await owner.build(flags);
    expect(await owner.run('crane', 'digest', flags.image)).toBe(digest);

    const answer = JSON.stringify({ Username: login.username, Secret: login.password });
    const helpers = scratch(
      { 'docker-credential-vault': `#!/bin/sh\nread host; [ "$1 $host" = "get ${registry}" ] && echo '${answer}'` },
      0o755,
    );
    for (const config of [{ credHelpers: { [registry]: 'vault' }, credsStore: 'absent' }, { credsStore: 'vault' }]) {
      const user = machine(config);
      user.env.PATH = helpers;
      expect(await user.build(flags)).toBe(digest);
    }

    await expect(machine().build(flags)).rejects.toThrow(/401.*None of .*auth.json has credentials .*docker login/);
    const podman = machine();
    const password = ['--username', login.username, '--password', login.password];
    for (const path of [flags.image, `${registry}/base`])
      await podman.run('skopeo', 'login', '--tls-verify=false', ...password, path);
    expect(await podman.build(flags)).toBe(digest);
    await expect(podman.build({ ...flags, image: `${flags.image}-other` })).rejects.toThrow(/401.*None of/);
    await expect(machine({ credsStore: 'absent' }).build(flags)).rejects.toThrow(
      /docker-credential-absent, .* not on PATH/,
    );
    const wrong = machine({ auths: { [registry]: { username: 'builder', password: 'hunter2' } } });
    const message = await wrong.build(flags).catch(String);
    expect(message).toMatch(/401.*are wrong/);
    expect(message + wrong.said.join()).not.toContain('hunter2');
  });

  test('gets bearer tokens by password, by identity token and anonymously, and renews an expired one', async () => {
    const [{ registry, state }, open] = [await tokenRegistry(), await openRegistry()];
    const owner = machine({ auths: { [registry]: { auth: basicAuth } } });
    state.expiredTokens = 1;
    await owner.build({ base: open.base, image: `${registry}/one`, push: true });
    expect(state.issued).toBe(2);

    const cloud = machine({ auths: { [registry]: { identitytoken: 'refresh' } } });
    await cloud.build({ base: `${registry}/one`, image: `${registry}/two`, push: true });
    expect(cloud.said.join()).toContain('mounted from one');

    // crane refuses a token server on loopback, so it checks what has come through to the open registry.
    const stranger = machine({ credsStore: 'absent' });
    await stranger.build({ base: `${registry}/two`, image: `${open.registry}/three`, push: true });
    expect(await owner.run('crane', 'validate', '--remote', `${open.registry}/three`)).toContain('PASS');
    const anonymous = machine().build({ base: open.base, image: `${registry}/four`, push: true });
    await expect(anonymous).rejects.toThrow(/Cannot push .*401/);
  });

  test('keeps its credentials from hosts that it is sent to', async () => {
    const { registry } = await openRegistry();
    const seen: string[] = [];
    let challenging = false;
    const storage = await inFrontOf(registry, ({ method, url, headers }, response) => {
      seen.push(`${method} ${url === '/token' ? url : ''}${headers.authorization ?? ''}`.trim());
      if (challenging) response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${storage}/token"` }).end();
      return challenging;
    });
    const front = await inFrontOf(registry, ({ method, url, headers }, response) => {
      if (headers.authorization !== `Basic ${basicAuth}`)
        response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
      else if (method === 'GET' && isBlob(url)) response.writeHead(307, { location: `http://${storage}${url}` }).end();
      else {
        // The registry then names the other host as the place to upload to.
        headers.host = storage;
        return false;
      }
      return true;
    });
    const flags = { base: `${front}/base:1`, image: `${front}/widgets`, push: true };
    const config = { auths: { [front]: { auth: basicAuth } } };
    await machine(config).build(flags);
    challenging = true;
    await expect(machine(config).build(flags)).rejects.toThrow(`${storage} answered 401`);
    expect(new Set(seen)).toEqual(new Set(['GET', 'PUT']));
  });
});
