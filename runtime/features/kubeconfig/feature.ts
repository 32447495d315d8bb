import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { newClusters, newContexts, newUsers } from '@kubernetes/client-node/dist/config_types.js';
import { messageOf, UserError } from '../../common/errors.js';
import { isObject, type JsonObject } from '../../diff/json.js';
import type { Target, TargetOptions } from '../../kube/target.js';
import { checkProxy, proxyFor, TunnelAgent } from '../../tooling/proxy/proxy.js';
import { documentsIn } from '../../tooling/yaml/documents.js';
import { credentialPlugin } from './exec-plugin.js';

interface ConfigFile {
  readonly path: string;
  readonly content: JsonObject;
}

export function readTarget({ kubeconfig, context }: TargetOptions, env: NodeJS.ProcessEnv): Target {
  const paths = kubeconfig ? [kubeconfig] : (env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
  const present = paths.filter((path) => path && existsSync(path));
  if (present.length === 0) {
    throw new UserError(
      `No kubeconfig at ${paths.join(' or ')}. Pass --kubeconfig, set KUBECONFIG, or use \`opgen dev\``,
    );
  }
  const files = present.map(readConfig);
  let target: Target;
  try {
    target = targetIn(files, context);
  } catch (error) {
    throw new UserError(`The kubeconfig ${present.join(' + ')} is not usable: ${messageOf(error)}`);
  }
  return withProxy(target, env);
}

export function withProxy(target: Target, env: NodeJS.ProcessEnv): Target {
  const proxy = target.proxy ?? proxyFor(new URL(target.server), env);
  return { ...target, proxy, tunnel: proxy ? (options) => new TunnelAgent(proxy, options) : undefined };
}

function readConfig(path: string): ConfigFile {
  try {
    // As with kubectl, only the first document counts.
    const [first] = documentsIn(path, readFileSync(path));
    return { path, content: isObject(first?.value) ? first.value : {} };
  } catch (error) {
    const cause = error instanceof UserError ? error.message : `${path}: ${messageOf(error)}`;
    throw new UserError(`The kubeconfig is not usable: ${cause}`);
  }
}

/** As with kubectl, the first file that has the name wins, and paths in it are relative to it. */
function lookUp<T>(
  files: readonly ConfigFile[],
  section: 'context' | 'cluster' | 'user',
  name: string,
  parse: (entries: unknown) => T[],
) {
  for (const { path, content } of files) {
    const entries = content[`${section}s`];
    const entry: unknown = Array.isArray(entries) && entries.find((candidate) => candidate?.name === name);
    const [parsed] = entry ? parse([entry]) : [];
    if (!parsed || !isObject(entry)) continue;
    const file = (relative: unknown): string | undefined =>
      typeof relative === 'string' && relative ? resolve(dirname(path), relative) : undefined;
    return { ...parsed, file, raw: isObject(entry[section]) ? entry[section] : {} };
  }
  throw new Error(`it has no ${section} "${name}"`);
}

export function targetIn(files: readonly ConfigFile[], wanted: string | undefined): Target {
  const name = wanted ?? files.map(({ content }) => content['current-context']).find(Boolean);
  if (typeof name !== 'string') throw new Error('it has no current-context; pass --context');
  const context = lookUp(files, 'context', name, newContexts);
  const cluster = lookUp(files, 'cluster', context.cluster, newClusters);
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server))
    throw new Error(`"${cluster.server}" is no URL`);
  const server: Target = {
    server: cluster.server,
    namespace: context.namespace,
    ca: { data: cluster.caData, file: cluster.file(cluster.caFile) },
    insecure: cluster.skipTLSVerify,
    serverName: cluster.tlsServerName,
    proxy: cluster.proxyUrl ? checkProxy(cluster.proxyUrl, 'its proxy-url') : undefined,
  };
  if (!context.user) return server;

  const user = lookUp(files, 'user', context.user, newUsers);
  if (user.authProvider) throw new Error(`the user "${user.name}" has an auth-provider; use an exec credential plugin`);
  // As with kubectl, any other credential comes before the plugin.
  const hasCertificate = (user.certData || user.certFile) && (user.keyData || user.keyFile);
  const exec = user.token || user.raw.tokenFile || user.username || hasCertificate ? undefined : user.exec;
  const impersonate = Object.entries({ User: user.raw.as, Uid: user.raw['as-uid'], Group: user.raw['as-groups'] });
  return {
    ...server,
    cert: { data: user.certData, file: user.file(user.certFile) },
    key: { data: user.keyData, file: user.file(user.keyFile) },
    token: user.token,
    tokenFile: user.file(user.raw.tokenFile),
    basic: user.username ? `${user.username}:${user.password}` : undefined,
    exec:
      exec &&
      credentialPlugin({
        ...exec,
        command: exec.command?.includes('/') ? user.file(exec.command) : exec.command,
        cluster: exec.provideClusterInfo ? clusterInfo(cluster.raw) : undefined,
      }),
    impersonate: Object.fromEntries(
      impersonate
        .filter(([, value]) => value)
        .map(([key, value]) => [`Impersonate-${key}`, value as string | string[]]),
    ),
  };
}

/** The fields of a kubeconfig's cluster that an ExecCredential has. */
function clusterInfo({ extensions, ...cluster }: JsonObject): JsonObject {
  const names = ['server', 'tls-server-name', 'insecure-skip-tls-verify', 'proxy-url', 'disable-compression'];
  const own =
    Array.isArray(extensions) && extensions.find((entry) => entry?.name === 'client.authentication.k8s.io/exec');
  return {
    ...Object.fromEntries(names.map((name) => [name, cluster[name] || undefined])),
    config: own?.extension ?? null,
  };
}
