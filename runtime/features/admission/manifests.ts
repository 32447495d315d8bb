// What the cluster must hold for an operator's webhooks. The generator and the runtime both build it here.
import { digest } from '../../common/names.js';
import { type Definition, handlersOf, type Permission, type Verb } from '../../handlers/definition.js';
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from '../../k8s/admissionregistration.js';
import { CustomResourceDefinition } from '../../k8s/apiextensions.js';
import { Pod, Secret } from '../../k8s/core.js';
import { resourceName } from '../../kube/kind.js';
import { type Identity, labelRequirements, matchConditions, namespaceRequirements } from './exemptions.js';
import type { ConvertHandler, ReviewHandler } from './on.js';
import { reviewers } from './scaling.js';

type Handlers = Pick<Definition, 'handlers'>;

/** The port that a pod listens on, unless `webhookPort` is set. */
export const WEBHOOK_PORT = 9443;
export const WEBHOOK_PORT_NAME = 'webhooks';

/** On a Pod: the paths of its webhooks, with spaces between. */
export const SERVED_ANNOTATION = 'opgen.dev/webhooks';
/** On a configuration: the `rules` of one webhook as JSON, for the Pods to put in force. */
export const rulesAnnotation = (webhookName: string): string => `rules.opgen.dev/${webhookName.split('.')[0]}`;

export const configurationKinds = { mutate: MutatingWebhookConfiguration, validate: ValidatingWebhookConfiguration };

export const hasWebhooks = ({ handlers }: Handlers): boolean =>
  handlersOf(handlers, 'validate', 'mutate', 'convert').length > 0;

/** The names of the CRDs that the operator converts. */
export const convertedCrds = ({ handlers }: Handlers): string[] => [
  ...new Set(handlersOf<ConvertHandler>(handlers, 'convert').map(({ kind }) => resourceName(kind))),
];

export const convertersOf = ({ handlers }: Handlers, crd: string): ConvertHandler[] =>
  handlersOf<ConvertHandler>(handlers, 'convert').filter(({ kind }) => resourceName(kind) === crd);

/** The Service in front of the pods. Its name must start with a letter. */
export const webhookService = ({ name, homeNamespace }: Identity) => ({
  name: /^\d/.test(name) ? `webhook-${name}` : `${name}-webhook`,
  namespace: homeNamespace,
  port: 443,
});

export const certificateSecretName = ({ name }: Identity): string => `${name}-webhook-ca`;

/** Names and paths must be domain names. A digest keeps apart what would otherwise be spelt the same. */
function labelOf({ id, kind }: ReviewHandler): string {
  const words = id.replace(/([a-z0-9])([A-Z])/g, '$1-$2').toLowerCase();
  const slug = words.slice(0, 50).match(/[a-z0-9]+/g) ?? [];
  return [...slug, digest(`${resourceName(kind)} ${id}`, 6)].join('-');
}

export const reviewPath = (handler: ReviewHandler): string => `/${handler.type}/${labelOf(handler)}`;

export const conversionPath = (crd: string): string => `/convert/${crd}`;

export const servedPaths = (definition: Handlers): string[] => [
  ...reviewers(definition.handlers, 'validate', 'mutate').map(reviewPath),
  ...convertedCrds(definition).map(conversionPath),
];

const clientConfig = (identity: Identity, path: string, url: string | undefined): object =>
  url ? { url: url.replace(/\/+$/, '') + path } : { service: { ...webhookService(identity), path } };

const selector = (matchExpressions: object[]): object => (matchExpressions.length > 0 ? { matchExpressions } : {});

export const ruleOf = ({ kind, subresource, operations }: ReviewHandler) => ({
  apiGroups: [kind.group],
  apiVersions: [kind.version],
  resources: [subresource ? `${kind.plural}/${subresource}` : kind.plural],
  operations: [...operations],
  scope: '*',
});

export interface WebhookConfiguration {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { name: string };
  readonly webhooks: ReturnType<typeof webhookOf>[];
}

/** Every default is spelt out, so that what the server holds can be compared with it. */
function webhookOf(handler: ReviewHandler, identity: Identity, url: string | undefined) {
  const conditions = matchConditions(handler, identity);
  return {
    name: `${labelOf(handler)}.${identity.prefix}`,
    admissionReviewVersions: ['v1'],
    clientConfig: clientConfig(identity, reviewPath(handler), url),
    rules: [ruleOf(handler)],
    matchPolicy: 'Equivalent',
    namespaceSelector: selector(namespaceRequirements(handler, identity)),
    objectSelector: selector(labelRequirements(handler)),
    ...(conditions.length > 0 && { matchConditions: conditions }),
    failurePolicy: handler.failurePolicy,
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: handler.timeoutSeconds,
    ...(handler.type === 'mutate' && { reinvocationPolicy: handler.reinvoke ? 'IfNeeded' : 'Never' }),
  };
}

/** Up to two objects, without a `caBundle`. They call the Service, or `url` if that is given. */
export function webhookConfigurations(
  { handlers }: Handlers,
  identity: Identity,
  url?: string,
): WebhookConfiguration[] {
  return Object.entries(configurationKinds)
    .map(([type, { apiVersion, kind = '' }]) => ({
      apiVersion,
      kind,
      metadata: { name: identity.prefix },
      webhooks: reviewers(handlers, type).map((handler) => webhookOf(handler, identity, url)),
    }))
    .filter(({ webhooks }) => webhooks.length > 0);
}

/** `spec.conversion` by the name of its CRD, without a `caBundle`. */
export function conversionStanzas(definition: Handlers, identity: Identity, url?: string): Map<string, object> {
  const stanzaOf = (crd: string): object => ({
    strategy: 'Webhook',
    webhook: { conversionReviewVersions: ['v1'], clientConfig: clientConfig(identity, conversionPath(crd), url) },
  });
  return new Map(convertedCrds(definition).map((crd) => [crd, stanzaOf(crd)]));
}

const KEEP: Verb[] = ['get', 'list', 'watch', 'patch'];
// Objects are made by server-side apply, for which even this verb can be granted by name.
const MAKE: Verb[] = [...KEEP, 'create'];

type PermissionSettings = Identity & { readonly webhookCertDir?: string | undefined };

const commonPermissions = (settings: PermissionSettings, crds: readonly string[]): Permission[] => [
  ...(crds.length > 0 ? [{ kind: CustomResourceDefinition, verbs: KEEP, names: crds }] : []),
  ...(settings.webhookCertDir
    ? []
    : [{ kind: Secret, verbs: MAKE, names: [certificateSecretName(settings)], namespaces: [settings.homeNamespace] }]),
];

/** What the runtime needs behind the Service. */
export function servicePermissions(definition: Handlers, settings: PermissionSettings): Permission[] {
  if (!hasWebhooks(definition)) return [];
  const used = Object.entries(configurationKinds).filter(([type]) => handlersOf(definition.handlers, type).length > 0);
  const pods: Permission = { kind: Pod, verbs: ['list', 'watch'], namespaces: [settings.homeNamespace] };
  return [
    ...used.map(([, kind]) => ({ kind, verbs: KEEP, names: [settings.prefix] })),
    ...(used.length > 0 ? [pods] : []),
    ...commonPermissions(settings, convertedCrds(definition)),
  ];
}

/** What it needs under `webhookUrl`, where it also makes its configurations and empties one that it no longer uses. */
export const urlPermissions = (settings: PermissionSettings, crds: readonly string[]): Permission[] => [
  ...Object.values(configurationKinds).map((kind) => ({ kind, verbs: MAKE, names: [settings.prefix] })),
  ...commonPermissions(settings, crds),
];
