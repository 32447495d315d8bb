import { writeFile } from 'node:fs/promises';

export interface Access {
  server: string;
  /** The PEM certificate that the server's is checked against. */
  ca: string;
  token?: string;
  namespace?: string;
}

export async function writeKubeconfig(path: string, { server, ca, token, namespace }: Access): Promise<void> {
  const name = 'opgen-local';
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  await writeFile(path, JSON.stringify(config, null, 2), { mode: 0o600 });
}
