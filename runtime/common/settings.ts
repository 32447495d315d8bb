import { parseArgs } from 'node:util';
import { messageOf, rejectUnknown, UserError } from './errors.js';
import { parseSelector } from './label-selector.js';
import { parseDuration } from './time.js';

export interface Settings {
  /** The operator's name, which its state, finalizer and Lease carry. */
  readonly name: string;
  /** The domain of its finalizer and annotations. `NAME.opgen.dev` by default. */
  readonly prefix: string;
  /** The namespaces to serve, or globs with `*`, `?` and a leading `!`. All by default. */
  readonly namespaces: readonly string[];
  /** Serves only the namespaces with these labels, such as `'team=a'`. */
  readonly namespaceSelector: string | undefined;
  /** Holds its Lease, certificate and external state. `NAME-system` by default. */
  readonly homeNamespace: string;
  /** The replica with the highest is the active one. 0 by default. */
  readonly priority: number;
  /** Handles objects without taking the Lease, so only one replica may run. */
  readonly standalone: boolean;
  /** Divides the objects among all replicas. */
  readonly sharding: boolean;
  /** How many objects of a kind are handled at once. 16 by default. */
  readonly concurrency: number;
  /** Serves `/healthz`, `/livez`, `/readyz` and `/metrics`. 8080 in a Pod, and off elsewhere. */
  readonly healthPort: number | undefined;
  /** Serves the webhooks. */
  readonly webhookPort: number | undefined;
  /** Where the API server reaches this process, if that runs outside the cluster. */
  readonly webhookUrl: string | undefined;
  /** A folder with the `tls.crt` and `tls.key` to serve, in place of the operator's own. */
  readonly webhookCertDir: string | undefined;
  /** The least level to log. `'info'` by default. */
  readonly logLevel: 'debug' | 'info' | 'warn' | 'error' | 'silent';
  /** `'json'` in a Pod, and `'pretty'` elsewhere. */
  readonly logFormat: 'json' | 'pretty';
  /** The path of a kubeconfig. By default `KUBECONFIG`, the Pod's ServiceAccount, or `~/.kube/config`. */
  readonly kubeconfig: string | undefined;
  /** The kubeconfig's context. Its current one by default. */
  readonly context: string | undefined;
  /** How long a silent leader keeps its Lease. `'15s'` by default. */
  readonly leaseDuration: string;
  /** How long running handlers may finish before they are aborted. `'3s'` by default. */
  readonly shutdownGrace: string;
  /** The deadline of an API request, or the longest silence in a list. `'30s'` by default. */
  readonly requestTimeout: string;
  /** How often a watch is renewed, which is how a dead one is found. `'1m'` by default. */
  readonly watchTimeout: string;
}

export type SettingsInput = { readonly [Name in keyof Settings]?: Settings[Name] | undefined };
type Environment = Readonly<Record<string, string | undefined>>;

interface Rule {
  readonly type: 'string' | 'integer' | 'boolean' | 'list';
  readonly expected: string;
  accepts(value: unknown): boolean;
}
type Setting = Rule & { readonly name: string; readonly flag: string; readonly help: string };
type SettingTable = Readonly<Record<keyof Settings, Setting>>;

const matching = (pattern: RegExp, expected: string): Rule => ({
  type: 'string',
  expected,
  accepts: (value) => typeof value === 'string' && pattern.test(value),
});
const integer = (min: number, max: number): Rule => ({
  type: 'integer',
  expected: `a whole number from ${min} to ${max}`,
  accepts: (value) => Number.isInteger(value) && Number(value) >= min && Number(value) <= max,
});
const duration = (least: string): Rule => ({
  type: 'string',
  expected: `a duration with a unit, such as '30s', from ${least} to 1d`,
  accepts(value) {
    try {
      const ms = parseDuration(value, '');
      return ms >= parseDuration(least, '') && ms <= parseDuration('1d', '');
    } catch {
      return false;
    }
  },
});
const oneOf = (...values: string[]): Rule =>
  matching(new RegExp(`^(${values.join('|')})$`), `one of ${values.join(', ')}`);
const label = (length: number): Rule =>
  matching(
    new RegExp(`^[a-z0-9]([-a-z0-9]{0,${length - 2}}[a-z0-9])?$`),
    `up to ${length} lower-case letters, digits and inner hyphens`,
  );
const text = matching(/./, 'a text that is not empty');
const httpsUrl = matching(/^https:\/\/[^\s?#@]+$/, 'an https URL');
const domain = matching(
  /^(?=.{1,90}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$/,
  'a domain name of up to 90 characters',
);
const onOff: Rule = { type: 'boolean', expected: 'true or false', accepts: (value) => typeof value === 'boolean' };
const globs: Rule = {
  type: 'list',
  expected: 'a list of namespaces, or globs with *, ? and a leading !',
  accepts: (value) =>
    Array.isArray(value) && value.every((item) => typeof item === 'string' && /^!?[-a-z0-9*?]+$/.test(item)),
};
const labelSelector: Rule = {
  type: 'string',
  expected: "a label selector, such as 'team=a' or 'tier in (web, db),!frozen'",
  accepts: (value) => typeof value === 'string' && Boolean(parseSelector(value)?.length),
};
const port = integer(0, 65535);

const rules: Record<keyof Settings, Omit<Setting, 'name' | 'flag'>> = {
  name: { help: "the operator's name, which its state, finalizer and Lease carry", ...label(52) },
  prefix: { help: 'the domain of its finalizer and annotations', ...domain },
  namespaces: { help: 'a namespace or glob to serve; repeatable; all by default', ...globs },
  namespaceSelector: { help: 'serve only the namespaces with these labels', ...labelSelector },
  homeNamespace: { help: 'holds its Lease, certificate and external state', ...label(63) },
  priority: { help: 'the replica with the highest is the active one', ...integer(-1e9, 1e9) },
  standalone: { help: 'handle objects without taking the Lease', ...onOff },
  sharding: { help: 'divide the objects among all replicas', ...onOff },
  concurrency: { help: 'how many objects of a kind are handled at once', ...integer(1, 10_000) },
  healthPort: { help: 'serves /healthz, /livez, /readyz and /metrics', ...port },
  webhookPort: { help: 'serves the webhooks', ...port },
  webhookUrl: { help: 'where the API server reaches this process', ...httpsUrl },
  webhookCertDir: { help: 'a folder with tls.crt and tls.key to serve', ...text },
  logLevel: { help: 'the least level to log', ...oneOf('debug', 'info', 'warn', 'error', 'silent') },
  logFormat: { help: 'json in a pod, pretty elsewhere', ...oneOf('json', 'pretty') },
  kubeconfig: { help: 'the kubeconfig file', ...text },
  context: { help: 'the kubeconfig context', ...text },
  leaseDuration: { help: 'how long a silent leader keeps its Lease', ...duration('1s') },
  shutdownGrace: { help: 'how long running handlers may finish before they are aborted', ...duration('0s') },
  requestTimeout: { help: 'the deadline of an API request, or the longest silence in a list', ...duration('100ms') },
  watchTimeout: { help: 'how often a watch is renewed, which is how a dead one is found', ...duration('1s') },
};

/** `homeNamespace` has the flag `--home-namespace` and the variable `OPGEN_HOME_NAMESPACE`. */
const flagOf = (name: string): string =>
  name === 'namespaces' ? 'namespace' : name.replace(/[A-Z]/g, '-$&').toLowerCase();
const variableOf = ({ flag }: Setting): string => `OPGEN_${flag.toUpperCase().replaceAll('-', '_')}`;

const settingList = Object.entries(rules).map(([name, rule]): Setting => ({ name, flag: flagOf(name), ...rule }));
export const settingTable = Object.fromEntries(settingList.map((setting) => [setting.name, setting])) as SettingTable;

/** Read by the command line and `opgen/testing`, not by an operator. */
const toolVariables = ['OPGEN_BASE'];

export const inPod = (env: Environment = process.env): boolean => Boolean(env.KUBERNETES_SERVICE_HOST);

/** Outside a pod, servers take no connection from another machine. */
export const bindAddress = (): string | undefined => (inPod() ? undefined : '127.0.0.1');

function checked(setting: Setting, value: unknown, place: string): unknown {
  if (setting.accepts(value)) return value;
  throw new UserError(`${place} must be ${setting.expected}, not ${JSON.stringify(value)}`);
}

/** A text that is not of the type stays as it is, to be refused. */
function typed({ type }: Setting, text: string): unknown {
  if (type === 'list') return text.split(',').map((item) => item.trim());
  if (type === 'integer' && /^-?\d+$/.test(text)) return Number(text);
  return type === 'boolean' && /^(true|false|1|0)$/.test(text) ? text === 'true' || text === '1' : text;
}

const fromText = (setting: Setting, text: string, place: string): unknown =>
  checked(setting, typed(setting, text), place);

export function checkSettings(input: SettingsInput, place: string): SettingsInput {
  rejectUnknown(input, Object.keys(settingTable), place);
  const given = Object.entries(input).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) checked(settingTable[name as keyof Settings], value, `${name} in ${place}`);
  return Object.fromEntries(given);
}

export function settingsFromFlags(args: readonly string[]): SettingsInput {
  const options = Object.fromEntries(
    settingList.map(({ flag, type }) => [
      flag,
      { type: type === 'boolean' ? type : 'string', multiple: type === 'list' } as const,
    ]),
  );
  let values: Record<string, unknown>;
  try {
    ({ values } = parseArgs({ args: [...args], options }));
  } catch (error) {
    throw new UserError(`${messageOf(error)}. --help lists the flags`);
  }
  const given = settingList.filter(({ flag }) => values[flag] !== undefined);
  return Object.fromEntries(
    given.map((setting) => [setting.name, fromText(setting, String(values[setting.flag]), `--${setting.flag}`)]),
  );
}

function settingsFromVariables(env: Environment): SettingsInput {
  const found: Record<string, unknown> = {};
  for (const [variable, value] of Object.entries(env)) {
    if (!variable.startsWith('OPGEN_') || !value || toolVariables.includes(variable)) continue;
    // Kubernetes sets these in pods for any Service whose name starts with "opgen-".
    if (/_SERVICE_(HOST|PORT)|_PORT_\d+_/.test(variable) || /^(tcp|udp|sctp):\/\//.test(value)) continue;
    const setting = settingList.find((candidate) => variableOf(candidate) === variable);
    if (!setting)
      throw new UserError(`${variable} is no setting. There are: ${settingList.map(variableOf).join(', ')}`);
    found[setting.name] = fromText(setting, value, variable);
  }
  return found;
}

/** Flags beat variables, which beat code. The result is frozen. */
export function resolveSettings(
  code: SettingsInput & { name: string },
  env: Environment = {},
  flags: SettingsInput = {},
): Settings {
  const overrides = { ...settingsFromVariables(env), ...flags };
  const name = overrides.name ?? code.name;
  // One program started under two names must not share a finalizer between them.
  const prefix = code.prefix && name === code.name ? code.prefix : `${name}.${code.prefix ?? 'opgen.dev'}`;
  const defaults: Settings = {
    name,
    prefix,
    namespaces: [],
    namespaceSelector: undefined,
    homeNamespace: `${code.name}-system`,
    priority: 0,
    standalone: false,
    sharding: false,
    concurrency: 16,
    healthPort: inPod(env) ? 8080 : undefined,
    webhookPort: undefined,
    webhookUrl: undefined,
    webhookCertDir: undefined,
    logLevel: 'info',
    logFormat: inPod(env) ? 'json' : 'pretty',
    kubeconfig: undefined,
    context: undefined,
    leaseDuration: '15s',
    shutdownGrace: '3s',
    requestTimeout: '30s',
    watchTimeout: '1m',
  };
  const settings = { ...defaults, ...code, prefix, ...overrides } as Settings;
  return Object.freeze({ ...settings, namespaces: Object.freeze([...settings.namespaces]) });
}

/** How long each `on.cleanup` may take. They run one after another. */
export const CLEANUP_LIMIT = 60_000;

type DurationSetting = 'leaseDuration' | 'shutdownGrace' | 'requestTimeout' | 'watchTimeout';

export const millisecondsOf = (settings: Settings, name: DurationSetting): number =>
  parseDuration(settings[name], name);
