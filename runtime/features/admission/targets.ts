// The objects that tell the API server where the webhooks are, and what each should hold. No I/O.
import { UserError } from '../../common/errors.js';
import { digest } from '../../common/names.js';
import { clone } from '../../diff/json.js';
import { valueAt, withValueAt } from '../../diff/path.js';
import type { Definition } from '../../handlers/definition.js';
import { CustomResourceDefinition } from '../../k8s/apiextensions.js';
import type { SomeKind } from '../../kube/kind.js';
import type { MetaInput } from '../../kube/object.js';
import { fromBase64, toBase64 } from './certificates.js';
import type { Identity } from './exemptions.js';
import { configurationKinds, conversionStanzas, convertersOf, webhookConfigurations } from './manifests.js';
import type { ConvertHandler } from './on.js';

/** Set by a replica with a URL of its own: that URL, and a digest of its webhooks. */
const CLAIM = ['metadata', 'annotations', 'opgen.dev/webhooks-at'];
/** What deploy/ had put there, for the pods to put back. */
const DISPLACED = ['metadata', 'annotations', 'opgen.dev/webhooks-displaced'];

export interface Target {
  readonly kind: SomeKind;
  readonly name: string;
  /** Where in the object the webhooks are. */
  readonly path: readonly string[];
  /** What belongs there, without a `caBundle`. */
  readonly value: unknown;
  /** Undefined behind the Service. */
  readonly claim: string | undefined;
  /** For a CRD: the handlers that convert between its versions. */
  readonly conversions?: readonly ConvertHandler[];
}

type Held = { metadata: MetaInput };
type ClientConfig = { caBundle?: string | undefined; service?: object };
type Caller = { clientConfig?: ClientConfig };

export function targetsOf(definition: Definition, identity: Identity, url: string | undefined): Target[] {
  const target = (kind: SomeKind, name: string, path: string[], value: unknown): Target => {
    const claim = url && `${url} ${digest(JSON.stringify(value ?? null))}`;
    return { kind, name, path, value, claim };
  };
  const configurations = webhookConfigurations(definition, identity, url);
  const webhooksOf = ({ kind }: SomeKind) => configurations.find((made) => made.kind === kind)?.webhooks;
  return [
    ...Object.values(configurationKinds)
      .filter((kind) => url || webhooksOf(kind))
      .map((kind) => target(kind, identity.prefix, ['webhooks'], webhooksOf(kind))),
    ...[...conversionStanzas(definition, identity, url)].map(([crd, stanza]) => ({
      ...target(CustomResourceDefinition, crd, ['spec', 'conversion'], stanza),
      conversions: convertersOf(definition, crd),
    })),
  ];
}

function clientConfigsIn(value: unknown): ClientConfig[] {
  const callers = Array.isArray(value) ? value : [(value as { webhook?: Caller } | undefined)?.webhook];
  return callers.flatMap((caller?: Caller) => caller?.clientConfig ?? []);
}

/** The webhooks of this version that the shipped configuration does not have. */
export function missingWebhooks({ path, value, claim }: Target, live: Held | undefined): string[] {
  const namesIn = (list: unknown): string[] => (Array.isArray(list) ? list.map(({ name }) => name) : []);
  const present = namesIn(valueAt(live, path));
  return claim || valueAt(live, CLAIM) ? [] : namesIn(value).filter((name) => !present.includes(name));
}

/** The object is not as deploy/ leaves it, and the runtime cannot make it so. */
export class NotInstalled extends UserError {}

/**
 * Throws if the CRD is that of an earlier release, as when its apply has failed. The replica is then not ready, so the
 * rollout stops. A later release's CRD, which has only lost old versions and their conversion, passes.
 */
export function checkCrdIsApplied({ conversions, path, claim }: Target, live: Held | undefined): void {
  if (claim || !live || !conversions) return;
  const versions = (valueAt(live, ['spec', 'versions']) as { name: string; served: boolean }[]).flatMap(
    ({ name, served }) => (served ? [name] : []),
  );
  const older = conversions.map((pair) => pair.older.version);
  const newer = conversions.map((pair) => pair.kind.version);
  const lacking = newer.find((name) => !older.includes(name) && !versions.includes(name));
  const isUnconverted =
    clientConfigsIn(valueAt(live, path)).length === 0 && older.some((name) => versions.includes(name));
  if (!lacking && !isUnconverted) return;
  throw new UserError(
    `it has no ${lacking ? `version ${lacking}` : 'conversion webhook'}, so this replica is not ready. Apply deploy/setup with --server-side --force-conflicts`,
  );
}

/**
 * The object as this replica wants it; undefined if there is to be none. What another replica has pointed at itself
 * is left alone, unless this one has `precedence`.
 */
export function desiredForm(
  { kind, name, path, value, claim }: Target,
  live: Held | undefined,
  precedence: boolean,
  bundleFor: (present: string) => string,
): Held | undefined {
  const isCrd = kind === CustomResourceDefinition;
  const base = isCrd ? 'deploy/setup' : 'deploy/operator';
  if (!live && (isCrd || !claim)) throw new NotInstalled(`it is missing. Apply ${base}`);
  if (!live && !value) return undefined;
  const present = valueAt(live, path);
  const presentClaim = valueAt(live, CLAIM);
  if (presentClaim !== undefined && presentClaim !== claim && !precedence) return live;

  let wanted: unknown = live ?? { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name } };
  const set = (at: readonly string[], to: unknown): void => {
    wanted = withValueAt(wanted, at, to);
  };
  let webhooks = clone(present);
  if (claim) {
    if (!presentClaim && clientConfigsIn(present).some(({ service }) => service))
      set(DISPLACED, JSON.stringify(present));
    set(CLAIM, claim);
    webhooks = clone(value);
    // A bundle that someone else provides must outlast the rewrite.
    const caBundle = clientConfigsIn(present).find(({ service }) => !service)?.caBundle;
    for (const config of clientConfigsIn(webhooks)) config.caBundle = caBundle;
  } else if (presentClaim !== undefined) {
    const displaced = valueAt(live, DISPLACED);
    webhooks = displaced ? JSON.parse(String(displaced)) : clone(value);
    set(CLAIM, undefined);
    set(DISPLACED, undefined);
  }

  const configs = clientConfigsIn(webhooks);
  if (configs.length === 0 && !claim) throw new NotInstalled(`it names no webhook. Apply ${base}`);
  const isInjected = Object.keys(live?.metadata.annotations ?? {}).some((key) =>
    key.startsWith('cert-manager.io/inject-'),
  );
  for (const config of isInjected && !claim ? [] : configs)
    config.caBundle = toBase64(bundleFor(fromBase64(config.caBundle))) || undefined;
  set(path, webhooks);
  return clone(wanted) as Held;
}
