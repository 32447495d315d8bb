import { UserError } from '../common/errors.js';
import type { Host } from '../handlers/host.js';

export interface Webhooks {
  /** Undefined if this process serves none. */
  readonly port: number | undefined;
  /** It has a certificate, and the API server has been told to trust it. */
  readonly ready: Promise<void>;
  /** Finishes the requests in flight. */
  close(): Promise<void>;
}

export async function serveAdmission(host: Host): Promise<Webhooks> {
  throw new UserError(`${host.settings.name} has webhooks, which cannot be served yet`);
}
