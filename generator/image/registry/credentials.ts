import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { messageOf, UserError } from '../../../runtime/common/errors.js';

export type Credentials = { username: string; password: string } | { identityToken: string } | { bearerToken: string };

interface DockerConfig {
  auths?: Record<string, Partial<Record<'auth' | 'username' | 'password' | 'identitytoken' | 'registrytoken', string>>>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

export const dockerConfigPath = (env: NodeJS.ProcessEnv): string =>
  join(env.DOCKER_CONFIG || join(homedir(), '.docker'), 'config.json');

const hostOf = (key: string) =>
  key
    .replace(/^https?:\/\//, '')
    .split('/')[0]
    ?.replace(/^index\.docker\.io$/, 'docker.io');

/** What `docker login` stored for a registry: with its own helper, the general one, or in the file. */
export async function findCredentials(registry: string, env: NodeJS.ProcessEnv): Promise<Credentials | undefined> {
  const config = await readConfig(dockerConfigPath(env));
  const lookUp = <Value>(table?: Record<string, Value>) =>
    Object.entries(table ?? {}).find(([key]) => hostOf(key) === registry)?.[1];
  const helper = lookUp(config.credHelpers) ?? config.credsStore;
  const stored = helper ? await askHelper(helper, registry, env) : undefined;
  if (stored) return stored;

  const { auth, username, password, identitytoken, registrytoken } = lookUp(config.auths) ?? {};
  if (registrytoken) return { bearerToken: registrytoken };
  if (identitytoken) return { identityToken: identitytoken };
  if (!auth) return username && password ? { username, password } : undefined;
  const [user = '', ...rest] = Buffer.from(auth, 'base64').toString().split(':');
  return { username: user, password: rest.join(':') };
}

async function readConfig(path: string): Promise<DockerConfig> {
  try {
    return JSON.parse((await readFile(path, 'utf8')).trim() || '{}') ?? {};
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
    // The parser's own message would quote the file's secrets.
    throw new UserError(`Cannot read ${path}: ${error instanceof SyntaxError ? 'it is not JSON' : messageOf(error)}`);
  }
}

function askHelper(helper: string, registry: string, env: NodeJS.ProcessEnv): Promise<Credentials | undefined> {
  const program = `docker-credential-${helper}`;
  return new Promise((resolve, reject) => {
    const fail = (why: string) => reject(new UserError(`${program}, named in ${dockerConfigPath(env)}, ${why}`));
    const child = execFile(program, ['get'], { env, timeout: 120_000 }, (error, stdout, stderr) => {
      if (error?.code === 'ENOENT') return fail('is not on PATH.');
      if (error && /credentials not found/i.test(stdout + stderr)) return resolve(undefined);
      if (error) return fail(`failed for ${registry}: ${(stderr || stdout).trim() || messageOf(error)}`);
      try {
        const { Username: username, Secret: secret } = JSON.parse(stdout);
        resolve(
          !secret ? undefined : username === '<token>' ? { identityToken: secret } : { username, password: secret },
        );
      } catch {
        fail('did not answer in JSON.');
      }
    });
    child.stdin?.on('error', () => {}).end(registry === 'docker.io' ? 'https://index.docker.io/v1/' : registry);
  });
}
