// Reviews a second of a built operator, beside a bare Node HTTPS server that parses the same request and allows it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { createAuthority, issue } from '../lib/runtime/admission/x509.js';
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from '../lib/runtime/k8s/index.js';
import { resourceOf } from '../lib/runtime/kube/api.js';
import { connect } from '../lib/runtime/kube/client.js';
import { applyManifests, readManifests } from '../lib/runtime/kube/manifests.js';
import { startControlPlane } from '../lib/runtime/testing/index.js';
import { temporaryFolder } from '../lib/runtime/testing/leash.js';
import { buildOperator, median } from './support.js';

const handlers = `
import { AdmissionError, on } from 'opgen';
import { Deployment } from 'opgen/k8s';

export const check = on.validate(Deployment, ({ object }) => {
  if ((object.spec?.replicas ?? 1) > 10) throw new AdmissionError('too many replicas');
});

export const inject = on.mutate(Deployment, ({ object }) => {
  object.spec?.template.spec?.containers.push({ name: 'proxy', image: 'proxy:1' });
});
`;

const bareServer = `
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const server = createServer({ cert: readFileSync('tls.crt'), key: readFileSync('tls.key') }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => {
    const { apiVersion, kind, request: { uid } } = JSON.parse(Buffer.concat(chunks));
    response.setHeader('Content-Type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true } }));
  });
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
`;

const labels = { app: 'shop', tier: 'web' };
const env = Array.from({ length: 20 }, (_, n) => ({ name: `SETTING_${n}`, value: `value-${n}` }));
const container = { name: 'app', image: 'shop:1', env, ports: [{ containerPort: 8080, protocol: 'TCP' }] };
const review = JSON.stringify({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: '7f0b2891-916f-4ed6-b7cd-27bff1815a8c',
    operation: 'CREATE',
    name: 'shop',
    namespace: 'default',
    userInfo: { username: 'admin', groups: ['system:authenticated'] },
    object: {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'shop', namespace: 'default', labels },
      spec: {
        replicas: 3,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    },
  },
});

/** Keeps each connection busy with one request at a time. Raw sockets leave the processor to the server. */
async function load({ url, expected }, ca, seconds, connections) {
  const { port, pathname } = new URL(url);
  const head = `POST ${pathname}?timeout=10s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json`;
  const request = Buffer.from(`${head}\r\nContent-Length: ${review.length}\r\n\r\n${review}`);
  const started = performance.now();
  let answered = 0;
  const drive = () =>
    new Promise((resolve, reject) => {
      const socket = connectTls({ host: '127.0.0.1', port, ca }, () => socket.write(request));
      let text = '';
      socket.setTimeout(10_000, () => socket.destroy(new Error(`No whole answer from ${url}: ${text}`)));
      socket.on('error', reject).on('close', () => reject(new Error(`${url} hung up: ${text}`)));
      socket.on('data', (chunk) => {
        text += chunk;
        if (!text.endsWith('}}')) return;
        if (!text.includes(expected)) return socket.destroy(new Error(`A wrong answer from ${url}: ${text}`));
        text = '';
        answered++;
        if (performance.now() - started < seconds * 1000) socket.write(request);
        else resolve(socket.end());
      });
    });
  await Promise.all(Array.from({ length: connections }, drive));
  return answered / ((performance.now() - started) / 1000);
}

async function webhookUrl(client, kind, operator) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline && operator.exitCode === null; await sleep(100)) {
    const [configuration] = await resourceOf(client, kind).list();
    if (configuration) return configuration.webhooks[0].clientConfig.url;
  }
  throw new Error(`The operator made no ${kind.kind}`);
}

/** Medians of rounds in which the servers take turns. Each ratio is to the bare server in the same round. */
export async function benchAdmission({ rounds = 5, seconds = 1, connections = 16 } = {}) {
  const folder = temporaryFolder('bench');
  const cleanUps = [folder.remove];
  const start = (...args) => {
    const child = spawn(process.execPath, args, { cwd: folder.path, stdio: ['ignore', 'pipe', 'inherit'] });
    cleanUps.push(() => child.kill('SIGKILL'));
    return child;
  };
  try {
    await buildOperator(folder.path, { 'src/handlers/widget.ts': handlers });
    const authority = await createAuthority('bench', 3_600_000);
    const { cert, key } = await issue(authority, '127.0.0.1');
    for (const [name, text] of Object.entries({
      'tls.crt': cert,
      'tls.key': key,
      'ca.crt': authority.cert,
      'bare.mjs': bareServer,
    }))
      writeFileSync(join(folder.path, name), text);

    const plane = await startControlPlane();
    const client = await connect({ kubeconfig: plane.kubeconfig });
    cleanUps.push(plane.stop, () => client.close());
    await applyManifests(client, readManifests(join(folder.path, 'deploy/setup')));
    const flags = ['--webhook-url=https://127.0.0.1:0', '--webhook-cert-dir=.', '--health-port=0', '--log-level=warn'];
    const operator = start('dist/operator.mjs', '--kubeconfig', plane.kubeconfig, ...flags);
    const [barePort] = await once(start('bare.mjs').stdout, 'data', { signal: AbortSignal.timeout(60_000) });
    const targets = {
      bare: { url: `https://127.0.0.1:${Number(barePort)}/`, expected: '"allowed":true' },
      validate: { url: await webhookUrl(client, ValidatingWebhookConfiguration, operator), expected: '"allowed":true' },
      mutate: { url: await webhookUrl(client, MutatingWebhookConfiguration, operator), expected: '"JSONPatch"' },
    };

    const results = [];
    for (let round = 0; round <= rounds; round++) {
      const rates = {};
      for (const [name, target] of Object.entries(targets))
        rates[name] = await load(target, authority.cert, seconds, connections);
      // The first round warms up.
      if (round > 0) results.push(rates);
    }
    const figuresOf = (name) => ({
      reviewsPerSecond: Math.round(median(results.map((rates) => rates[name]))),
      ratioToBare: Number(median(results.map((rates) => rates[name] / rates.bare)).toFixed(2)),
    });
    return Object.fromEntries(Object.keys(targets).map((name) => [name, figuresOf(name)]));
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.table(await benchAdmission());
