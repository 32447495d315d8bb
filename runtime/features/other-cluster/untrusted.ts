// Reads a kubeconfig that a user has written. No error quotes it.
import { messageOf, UserError } from '../../common/errors.js';
import { isObject, type JsonObject, own } from '../../diff/json.js';
import type { Target } from '../../kube/target.js';
import { documentsIn } from '../../tooling/yaml/documents.js';
import { targetIn, withProxy } from '../kubeconfig/feature.js';

/** The fields that are read, and their types. Nothing else gets to the reader, which would open files. */
const ALLOWED = {
  context: { cluster: 'string', user: 'string', namespace: 'string' },
  cluster: {
    server: 'string',
    'certificate-authority-data': 'string',
    'insecure-skip-tls-verify': 'boolean',
    'tls-server-name': 'string',
    'proxy-url': 'string',
  },
  user: {
    token: 'string',
    'client-certificate-data': 'string',
    'client-key-data': 'string',
    username: 'string',
    password: 'string',
    as: 'string',
    'as-uid': 'string',
    'as-groups': 'list of strings',
  },
};

const RUNS = 'would run a program here. Use token, or client-certificate-data and client-key-data';
const reads = (instead: string): string => `would read a file here. Use ${instead}`;

/** To pass these over would connect in another way than the text says. */
const REFUSED: Readonly<Record<string, string>> = {
  exec: RUNS,
  'auth-provider': RUNS,
  tokenFile: reads('token'),
  'token-file': reads('token'),
  'certificate-authority': reads('certificate-authority-data'),
  'client-certificate': reads('client-certificate-data'),
  'client-key': reads('client-key-data'),
};

export function untrustedTarget(text: unknown, context: string | undefined, env: NodeJS.ProcessEnv): Target {
  if (typeof text !== 'string' || text.trim() === '')
    throw new UserError('connect takes the text of a kubeconfig, and was given none');
  try {
    const content = inlineOnly(parse(text), context);
    return withProxy(targetIn([{ path: '', content }], 'it'), env);
  } catch (error) {
    throw new UserError(`The kubeconfig of the other cluster is not usable: ${messageOf(error)}`);
  }
}

function parse(text: string): JsonObject {
  let value: unknown;
  try {
    value = documentsIn('line', text).next().value?.value;
  } catch (error) {
    throw new Error(`line ${/^line:(\d+)/.exec(messageOf(error))?.[1] ?? 1} is no YAML`);
  }
  if (!isObject(value)) throw new Error('it has no clusters. Give the text itself, and not its path or base64');
  return value;
}

/** A kubeconfig of the one context with its cluster and user, each named "it". */
function inlineOnly(config: JsonObject, wanted: string | undefined): JsonObject {
  const name = wanted ?? config['current-context'];
  if (!name) throw new Error('it has no current-context');
  const context = partOf(config, 'context', name, wanted ? 'the option context' : 'current-context');
  const cluster = partOf(config, 'cluster', context.cluster, 'its context');
  const user = context.user ? partOf(config, 'user', context.user, 'its context') : {};
  const url = URL.canParse(String(cluster.server)) ? new URL(String(cluster.server)) : undefined;
  if (url?.protocol !== 'https:' || url.username || url.password || url.search || url.hash)
    throw new Error("its cluster's server must be an https URL, with no password or query");
  return {
    contexts: [{ name: 'it', context: { ...context, cluster: 'it', user: 'it' } }],
    clusters: [{ name: 'it', cluster: { ...cluster, server: url.href } }],
    users: [{ name: 'it', user }],
  };
}

function partOf(config: JsonObject, section: keyof typeof ALLOWED, name: unknown, namedBy: string): JsonObject {
  const entries = config[`${section}s`];
  const entry: unknown = name && Array.isArray(entries) && entries.find((candidate) => candidate?.name === name);
  if (!isObject(entry)) throw new Error(`it lacks the ${section} that ${namedBy} names`);
  const given = Object.entries(isObject(entry[section]) ? entry[section] : {});
  const part: JsonObject = {};
  for (const [field, value] of given.filter(([, value]) => value !== null && value !== '')) {
    const [refusal, type] = [own(REFUSED, field), own<string>(ALLOWED[section], field)];
    if (refusal) throw new Error(`its ${section}'s ${field} ${refusal}`);
    if (!type) continue;
    const isList = Array.isArray(value) && value.every((item) => typeof item === 'string');
    if (type !== (isList ? 'list of strings' : typeof value))
      throw new Error(`its ${section}'s ${field} must be a ${type}`);
    part[field] = value;
  }
  return part;
}
