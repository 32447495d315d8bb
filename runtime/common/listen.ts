import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { messageOf, UserError } from './errors.js';
import { bindAddress } from './settings.js';

/** Starts a server and gives the port that it got. `flag` is the one that chooses another. */
export async function listen(server: Server, port: number, flag: string): Promise<number> {
  await once(server.listen(port, bindAddress()), 'listening').catch((error) => {
    throw new UserError(`Cannot listen on port ${port} (${flag}): ${messageOf(error)}`);
  });
  return (server.address() as AddressInfo).port;
}
