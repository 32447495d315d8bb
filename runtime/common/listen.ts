import type { AddressInfo, Server } from 'node:net';
import { messageOf, UserError } from './errors.js';
import { bindAddress } from './settings.js';

/** Starts a server and gives the port that it got. `flag` is the one that chooses another. */
export function listen(server: Server, port: number, flag: string): Promise<number> {
  return new Promise((resolve, reject) => {
    server.once('error', (error) =>
      reject(new UserError(`Cannot listen on port ${port} (${flag}): ${messageOf(error)}`)),
    );
    server.listen(port, bindAddress(), () => resolve((server.address() as AddressInfo).port));
  });
}
