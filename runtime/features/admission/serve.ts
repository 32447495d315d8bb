import { deferred, sharedAbort } from '../../common/async.js';
import { UserError } from '../../common/errors.js';
import { inPod, type Settings } from '../../common/settings.js';
import { sleep } from '../../common/time.js';
import { handlersOf } from '../../handlers/definition.js';
import type { Host } from '../../handlers/host.js';
import { certificateFiles } from './certificate-files.js';
import { webhookServer } from './http.js';
import { WEBHOOK_PORT, webhookService } from './manifests.js';
import type { ReviewHandler } from './on.js';
import { type Registration, registrationOf } from './registration.js';
import { Replicas } from './replicas.js';
import { routerOf } from './routes.js';
import { sharedAuthority } from './shared-authority.js';
import { targetsOf } from './targets.js';

export interface Webhooks {
  /** Undefined if this process serves none. */
  readonly port: number | undefined;
  /** It has a certificate, and the API server has been told to trust it. */
  readonly ready: Promise<void>;
  /** Finishes the requests in flight. */
  close(): Promise<void>;
}

/** How long a Service may go on sending requests to a pod that has been told to stop. */
const DRAIN = 3000;

function urlOf({ webhookUrl }: Settings): URL | undefined {
  if (webhookUrl === undefined) return undefined;
  if (URL.canParse(webhookUrl)) return new URL(webhookUrl);
  throw new UserError(`--webhook-url must be an https URL, not ${JSON.stringify(webhookUrl)}`);
}

function warnOfSparedHome({ definition, settings, log }: Host): void {
  const spared = handlersOf<ReviewHandler>(definition.handlers, 'validate', 'mutate').filter(
    ({ kind }) => !kind.own && kind.namespaced !== false,
  );
  if (spared.length === 0 || !settings.namespaces.includes(settings.homeNamespace)) return;
  const ids = spared.map(({ id }) => id).join(', ');
  log.warn(`${ids} will get no request from ${settings.homeNamespace}: it is the home namespace, which is exempt`);
}

async function onActivation({ isLeader, signal }: Host, listener: () => void): Promise<void> {
  for (let was = false; !signal.aborted; await sleep(100, signal)) {
    const is = isLeader();
    if (is && !was) listener();
    was = is;
  }
}

export async function serveAdmission(operator: Host): Promise<Webhooks> {
  const { settings, definition, log } = operator;
  const url = urlOf(settings);
  if (!url && !inPod() && settings.webhookPort === undefined) {
    log.warn(
      'This process serves no webhooks, since the API server has no way to reach it. Deployed replicas go on answering; to answer here, give --webhook-url',
    );
    return { port: undefined, ready: Promise.resolve(), close: async () => {} };
  }
  warnOfSparedHome(operator);

  const stopping = sharedAbort();
  const host: Host = { ...operator, signal: stopping.signal };
  const registrations: Registration[] = [];
  const configurationOf = (kind: string | undefined) =>
    registrations.map(({ keeper }) => keeper.object).find((object) => object?.kind === kind);
  const server = webhookServer(routerOf(operator, url ? undefined : configurationOf), operator);
  const port = await server.listen(settings.webhookPort ?? (inPod() ? WEBHOOK_PORT : Number(url?.port)));
  if (url?.port === '0') url.port = String(port);
  const service = webhookService(settings);
  const hostName = url?.hostname.replace(/^\[|\]$/g, '') ?? `${service.name}.${service.namespace}.svc`;
  log.info(`Serving webhooks on port ${port}, as ${url?.href ?? hostName}`);

  const source = settings.webhookCertDir
    ? certificateFiles(host, hostName, settings.webhookCertDir)
    : sharedAuthority(host, hostName);
  const targets = targetsOf(definition, settings, url?.href);
  const replicas = !url && targets.some(({ conversions }) => !conversions) ? new Replicas(host) : undefined;
  for (const target of targets)
    registrations.push(registrationOf(host, target, source, target.conversions ? undefined : replicas));
  const ready = deferred();
  const running = Promise.all([
    replicas?.watching,
    ...registrations.map((registration) => registration.run()),
    source.run({
      serve: server.use,
      publish: () =>
        Promise.all(registrations.map((registration) => registration.publish())).then(() => ready.resolve()),
    }),
    onActivation(host, () => {
      for (const { keeper } of registrations) keeper.nudge();
    }),
  ]);

  return {
    port,
    ready: ready.promise,
    async close() {
      // A replica on its way out must not take the configurations back from the one that follows it.
      stopping.abort();
      await Promise.all([running, server.close(inPod() || !url ? DRAIN : 0)]);
    },
  };
}
