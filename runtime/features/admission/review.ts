import { messageOf, messageWithCauses, UserError } from '../../common/errors.js';
import { clone, equal, isObject, type JsonObject } from '../../diff/json.js';
import { valueAt } from '../../diff/path.js';
import { roundingWarner } from '../../diff/unsafe-integers.js';
import { matchesMetadata, matchesObject, matchesWhen } from '../../handlers/filter.js';
import type { Host } from '../../handlers/host.js';
import { fieldManagersFor } from '../../handlers/names.js';
import { isRequeue } from '../../handlers/returned.js';
import { SecretValues } from '../../handlers/secret-values.js';
import { type Api, createApi, resourceOf } from '../../kube/api.js';
import { resourceName } from '../../kube/kind.js';
import { type KubeObject, keyOf, type MetaInput } from '../../kube/object.js';
import { withoutUrlPasswords } from '../../kube/redaction.js';
import { type Logger, logHiding } from '../../telemetry/log.js';
import { namespaceScope } from '../../watch/namespaces.js';
import { toBase64 } from './certificates.js';
import { type Convertible, converterOf } from './convert.js';
import { type Deadline, OutOfTime } from './deadline.js';
import { refuseRounded } from './exact-json.js';
import { type Call, Refusal, type Route } from './http.js';
import { jsonPatch } from './json-patch.js';
import { convertedCrds } from './manifests.js';
import { AdmissionError, type Operation, type Request, type ReviewHandler, type ReviewTools } from './on.js';
import { scaled } from './scaling.js';

/** Two objects of the 3 MiB that the API server takes, with room for JSON's escapes. */
const MAX_BYTES = 16 * 2 ** 20;

export const allowAll: Route = {
  name: 'unknown',
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  maxBytes: MAX_BYTES,
  answer: async () => ({ allowed: true }),
};

type Reviewed = JsonObject & { metadata?: MetaInput & { managedFields?: unknown } };

interface View extends Request {
  readonly operation: Operation;
  readonly object: Reviewed | undefined;
  readonly old: Reviewed | undefined;
}

function viewOf(handler: ReviewHandler, request: JsonObject): View {
  const { name, namespace, userInfo } = request;
  const operation = request.operation as Operation;
  const carried = (value: unknown, isExpected: boolean): Reviewed | undefined => {
    if (!isExpected) return undefined;
    if (!isObject(value) || (handler.carriesWholeObject && !isObject(value.metadata)))
      throw new Refusal(400, 'The review lacks an object that its operation needs');
    if (isObject(value.metadata)) delete value.metadata.managedFields;
    return value;
  };
  const object = carried(request.object, operation !== 'DELETE');
  const old = carried(request.oldObject, operation === 'UPDATE' || operation === 'DELETE');
  const textOf = (value: unknown): string | undefined => (typeof value === 'string' && value) || undefined;
  return {
    operation,
    object,
    old,
    // The deletion of a collection names none of its objects.
    name: textOf(name) ?? textOf((object ?? old)?.metadata?.name),
    namespace: handler.kind.namespaced === false ? undefined : textOf(namespace),
    user: { username: '', groups: [], ...(isObject(userInfo) && userInfo) },
    dryRun: request.dryRun === true,
  };
}

/** Filters test the object as it would be stored, or the one being deleted. A bare `field` must change in an update. */
function passesFilters({ filter }: ReviewHandler, view: View): boolean {
  const subject = view.object ?? view.old;
  // With `generateName`, the server adds five characters only after the mutating webhooks.
  const name = view.name ?? (subject?.metadata?.generateName && `${subject.metadata.generateName}xxxxx`);
  const metadata = { ...subject?.metadata, name };
  const { field } = filter;
  const passesObject =
    field && filter.value === undefined && view.operation === 'UPDATE'
      ? matchesMetadata(filter, metadata) && !equal(valueAt(view.old, field), valueAt(view.object, field))
      : matchesObject(filter, { ...subject, metadata });
  return passesObject && matchesWhen(filter, view);
}

/** Of a request for `status`, the server may keep the status alone, and mutating webhooks see it before that. */
const isWanted = (handler: ReviewHandler, view: View): boolean =>
  passesFilters(handler, view) ||
  (handler.subresource === 'status' &&
    passesFilters(handler, { ...view, object: { ...view.old, status: view.object?.status } }));

/** These mistakes would otherwise let the request through as it came. */
function checkResult({ type }: ReviewHandler, result: unknown, object: unknown): void {
  if (result === false || result instanceof Error)
    throw new UserError('it returned a refusal. To deny a request, throw AdmissionError');
  if (result !== object && isRequeue(result))
    throw new UserError('it asked to be run again, and a webhook cannot wait. To deny a request, throw AdmissionError');
  if (type === 'mutate' && isObject(result) && result !== object && ('metadata' in result || 'spec' in result))
    throw new UserError('it returned an object. Edit `object` in place');
}

export function reviewRoute(host: Host, handler: ReviewHandler): Route {
  const { kind, id, type } = handler;
  const scope = namespaceScope(host.settings.namespaces);
  const isForSecrets = resourceName(kind) === 'secrets';
  const warnOfRounding = roundingWarner();
  const isConverted = handler.carriesWholeObject && convertedCrds(host.definition).includes(resourceName(kind));
  const convert = isConverted ? converterOf(host, resourceName(kind)) : undefined;
  let isIndexed = false;
  void host.indexed.then(() => (isIndexed = true));

  const logFor = ({ name = '(unnamed)', namespace }: View, hide = (text: string) => text): Logger =>
    logHiding(host.log, hide, { kind: kind.kind ?? kind.plural, object: keyOf({ name, namespace }), handler: id });

  function apiFor({ namespace, dryRun }: View, signal: AbortSignal): Api {
    const guard = (): void => {
      if (dryRun) throw new UserError('api cannot write in a dry run. Test dryRun first');
    };
    return createApi(host.client, {
      ...fieldManagersFor(host.definition, host.settings.prefix, handler),
      namespace,
      writes: { guard, signal },
      reads: host.readsFor(handler),
    });
  }

  function contextOf(view: View, deadline: Deadline, warnings: string[], secrets: SecretValues): View & ReviewTools {
    return {
      ...view,
      settings: host.settings,
      now: () => new Date(host.clock.now()),
      // The API server drops a warning that has a control character.
      warn: (message) => void warnings.push(String(message).replace(/\p{Cc}+/gu, ' ')),
      get log() {
        return logFor(view, (text) => hidden(text, view, secrets));
      },
      get api() {
        return secrets.followApi(apiFor(view, deadline.signal));
      },
      get signal() {
        return deadline.signal;
      },
    };
  }

  /** If the object changes before the Scale is written, the API server asks again. */
  async function withScaledObject(view: View, signal: AbortSignal): Promise<View> {
    const { name = '', namespace } = view;
    const old = await resourceOf<KubeObject & Reviewed>(host.client, kind).get(
      { name, namespace },
      { signal, urgent: true },
    );
    if (!old) throw new AdmissionError(`${name} is gone`, { code: 404 });
    return { ...view, old, object: scaled(handler, clone(old), view.object) };
  }

  /** A handler may have changed `object` in place since it was last looked at. */
  function hidden(text: string, view: View, secrets: SecretValues): string {
    if (isForSecrets) for (const secret of [view.object, view.old]) secrets.add(secret);
    return secrets.hide(text);
  }

  function verdictOn(error: unknown, view: View, secrets: SecretValues, warnings: string[]): object {
    const safe = (text: string): string => withoutUrlPasswords(hidden(text, view, secrets));
    // The message of a denial is what its author has chosen to tell the client.
    const cause = safe(error instanceof AdmissionError ? messageOf(error) : messageWithCauses(error));
    if (error instanceof AdmissionError) {
      const causes = error.causes.map(({ field, message, reason }) => ({
        reason: reason || 'FieldValueInvalid',
        field: safe(field),
        message: safe(message),
      }));
      // Most clients show only the message, so it names the fields too, as the API server's own do.
      const fields = causes.map(({ field, message }) => `${field}: ${message}`).join('; ');
      const message = fields ? `${cause} (${fields})` : cause;
      logFor(view).info(`Denied ${view.operation} by ${view.user.username}: ${message}`);
      // kubectl lists them only under that reason.
      const reason = error.code === 422 ? 'Invalid' : undefined;
      const details = causes.length > 0 && { reason, details: { name: view.name, kind: kind.kind, causes } };
      return { allowed: false, status: { code: error.code, message, ...details }, warnings };
    }
    const isLate = error instanceof OutOfTime;
    const hasStack = error instanceof Error && !isLate && !(error instanceof UserError);
    logFor(view).error(`Failed on ${view.operation}: ${cause}`, hasStack ? { stack: safe(error.stack ?? '') } : {});
    const message = `the handler ${id} of ${host.settings.name} failed: ${cause}`;
    if (handler.failurePolicy === 'Fail')
      return { allowed: false, status: { code: isLate ? 503 : 500, message }, warnings };
    return { allowed: true, warnings: [...warnings, message.replace(/\p{Cc}+/gu, ' ')] };
  }

  async function answer({ request, deadline, standIns, stringify }: Call): Promise<object> {
    if (typeof request.operation !== 'string') throw new Refusal(400, 'The review has no operation');
    // During an upgrade the configuration may be of another version than this replica.
    if (!handler.operations.includes(request.operation as Operation)) return { allowed: true };
    if ((request.subResource ?? '') !== (handler.subresource ?? '')) return { allowed: true };
    let view = viewOf(handler, request);
    if (view.namespace && !scope.includes(view.namespace)) return { allowed: true };

    const count = (outcome: 'success' | 'failure'): void =>
      host.metrics.handlerRan(resourceName(kind), id, outcome, deadline.elapsed / 1000);
    const sent = type === 'mutate' ? clone(view.object) : undefined;
    let before = sent;
    const warnings: string[] = [];
    const secrets = new SecretValues();
    if (isForSecrets) secrets.add(sent);
    // While a release moves a webhook to another version of its kind, the old replicas are sent that version.
    const inVersion = async (object: Reviewed | undefined, apiVersion: unknown) =>
      convert && object ? convert(object as Convertible, String(apiVersion), { deadline, standIns }) : object;
    try {
      if (!isIndexed) await deadline.bound(host.indexed, 'its indexes were not complete');
      if (convert && (view.object ?? view.old)?.apiVersion !== kind.apiVersion) {
        const [object, old] = await Promise.all([view.object, view.old].map((one) => inVersion(one, kind.apiVersion)));
        view = { ...view, object, old };
        before = sent && clone(object);
      }
      if (handler.readsScaledObject)
        view = (await deadline.bound(withScaledObject(view, deadline.signal), 'the object was not read')) as View;
      if (!host.within(() => isWanted(handler, view))) return { allowed: true };
      if (standIns.size > 0) for (const given of [view.object, view.old]) warnOfRounding(id, given, logFor(view));
      const running = host.within(() => handler.fn(contextOf(view, deadline, warnings, secrets) as never));
      checkResult(handler, await deadline.bound(running, 'it did not finish'), view.object);
      let patch = before ? jsonPatch(before, view.object) : [];
      if (patch.length > 0 && before !== sent) patch = jsonPatch(sent, await inVersion(view.object, sent?.apiVersion));
      const edits = patch.length > 0 && { patchType: 'JSONPatch', patch: toBase64(stringify(patch)) };
      if (edits) refuseRounded(view.object, standIns);
      count('success');
      return { allowed: true, warnings, ...edits };
    } catch (error) {
      count(error instanceof AdmissionError ? 'success' : 'failure');
      return verdictOn(error, view, secrets, warnings);
    }
  }

  return { ...allowAll, name: `${type} ${resourceName(kind)} ${id}`, answer };
}
