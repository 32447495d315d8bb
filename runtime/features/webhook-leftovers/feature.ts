import { messageOf } from '../../common/errors.js';
import { retried } from '../../common/time.js';
import { equal } from '../../diff/json.js';
import { handlersOf } from '../../handlers/definition.js';
import type { Host } from '../../handlers/host.js';
import { resourceOf } from '../../kube/api.js';
import { hasCode } from '../../kube/api-error.js';
import type { SomeKind } from '../../kube/kind.js';
import type { KubeObject } from '../../kube/object.js';
import type { Core, Parts } from '../../seams.js';
import { patchOfVersion } from '../admission/json-patch.js';
import { configurationKinds } from '../admission/manifests.js';
import { type Configuration, withRulesInForce } from '../admission/rollout.js';

export const plug = ({ host }: Core): Parts => ({
  service: {
    // A startup handler's writes may meet those webhooks.
    forStartup(given) {
      for (const [type, kind] of Object.entries(configurationKinds))
        if (handlersOf(host.definition.handlers, type).length === 0) void retire(host, kind);
      return given;
    },
  },
});

async function mayPatch({ client, settings, signal }: Host, { group, plural }: SomeKind): Promise<boolean> {
  const body = { spec: { resourceAttributes: { verb: 'patch', group, resource: plural, name: settings.prefix } } };
  const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
  return (await client.request<{ status: { allowed: boolean } }>({ method: 'POST', path, body, signal })).status
    .allowed;
}

/**
 * After `kubectl rollout undo`, the cluster may have webhooks of a type that this release lacks. The Pods of the undone
 * release take them out of force, unless they have crashed. Its rights are still there, so this one can do it too.
 */
async function retire(host: Host, kind: SomeKind): Promise<void> {
  const { client, settings, log, signal } = host;
  const resource = resourceOf<KubeObject & Configuration>(client, kind);
  const ref = { name: settings.prefix };
  const subject = `${kind.kind} ${ref.name}`;
  const attempt = async (): Promise<void> => {
    // As a rule there was no such release, and so there is no right to look.
    if (!(await mayPatch(host, kind))) return;
    const live = await resource.get(ref, { signal });
    const wanted = live && withRulesInForce(live, []);
    if (!live || equal(live, wanted)) return;
    await resource.patch(ref, patchOfVersion(live, wanted), {
      signal,
      type: 'json',
      query: { fieldManager: ref.name },
    });
    log.warn(`${subject}: taken out of force, since this release has no such webhook`);
  };
  const onFailure = (error: unknown): void => {
    if (!signal.aborted && !hasCode(error, 409))
      log.warn(`Cannot look for another release's webhooks in ${subject}: ${messageOf(error)}`);
  };
  const unlessForbidden = (error: unknown): unknown => hasCode(error, 403) || Promise.reject(error);
  await retried(() => attempt().catch(unlessForbidden), onFailure, { min: 200, max: 60_000 }, signal);
}
