import type { ConnectOptions, RemoteApi } from './remote-api.js';

export type { RemoteApi };

/**
 * Gives the `api` of the cluster in a kubeconfig's text, and makes no request. The text may be a user's, so it must hold
 * its own credentials: one that names a program or a file is refused.
 */
export async function connect(kubeconfig: string, options: ConnectOptions = {}): Promise<RemoteApi> {
  // Only now, since the parser takes time and memory.
  const { remoteApi } = await import('./remote-api.js');
  return remoteApi(kubeconfig, options);
}
