import { deferred } from '../../common/async.js';
import { resourceName } from '../../kube/kind.js';
import type { Core, Parts, Service } from '../../seams.js';
import { convertedCrds } from './manifests.js';
import { serveAdmission, type Webhooks } from './serve.js';
import { withOwnConversion } from './startup.js';
import { withConvertedForms } from './stored-forms.js';

export function plug({ host, stopping }: Core): Parts {
  const converted = convertedCrds(host.definition);
  const startedUp = deferred();
  let serving: Promise<Webhooks> | undefined;
  let webhooks: Webhooks | undefined;
  let isReady = false;
  /** `converting`: a startup handler needs a conversion that no ready replica gives. */
  let startup: 'running' | 'converting' | 'done' = 'running';

  function serve(): Promise<Webhooks> {
    // Only conversion may come before the startup handlers have ended.
    serving ??= serveAdmission({ ...host, indexed: startedUp.promise.then(() => host.indexed) }).then((served) => {
      webhooks = served;
      void served.ready.then(() => (isReady = true));
      return served;
    });
    return serving;
  }

  function volunteer(): void {
    if (startup === 'running') startup = 'converting';
  }

  const service: Service = {
    get ports() {
      return { webhook: webhooks?.port };
    },
    get awaited() {
      return [
        ...(startup === 'running' && serving ? ['the startup handlers'] : []),
        ...(isReady ? [] : ['the webhooks']),
      ];
    },
    // A kind that this operator converts cannot be listed until some replica is ready to convert it.
    isReadyWithout: (kind) => startup === 'converting' || converted.includes(resourceName(kind)),
    // Until the CRDs name this replica's URL, a list that needs conversion is bound to fail.
    get beforeWatching() {
      return host.settings.webhookUrl && converted.length > 0 ? webhooks?.ready : undefined;
    },
    forStartup: (given) => withOwnConversion(given, stopping, { serve: async () => (await serve()).ready, volunteer }),
    async start() {
      startup = 'done';
      startedUp.resolve();
      await serve();
    },
    async close() {
      await serving?.catch(() => {});
      await webhooks?.close();
    },
  };

  return {
    service,
    forKind({ config: { kind } }) {
      const crd = resourceName(kind);
      return converted.includes(crd)
        ? { convertState: (...given) => withConvertedForms(host, crd, ...given) }
        : undefined;
    },
  };
}
