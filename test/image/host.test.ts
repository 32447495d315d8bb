import { readFileSync, utimesSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { closedAddress, scratch } from '../support/scratch.js';
import { lacks } from '../support/tools.js';
import { machine } from './docker-registry.js';

describe.runIf(process.platform === 'linux')('on the base "host"', () => {
  test('an unreachable default gives way to it, plainly, and two builds are the same', async () => {
    const [first, second] = [machine(), machine()];
    utimesSync(second.app.get('operator.mjs'), 5, 5);
    const digests = await Promise.all([
      first.build({ base: 'host' }),
      second.build({}, `${await closedAddress()}/node:24`),
    ]);
    expect(second.said.join('\n')).toMatch(
      /Warning: Cannot reach 127.*\n.*--base host\) INSTEAD of 127.0.0.1:\d+\/node:24/,
    );
    expect(digests[1]).toBe(digests[0]);
    expect(readFileSync(first.archive).equals(readFileSync(second.archive))).toBe(true);

    if (lacks('skopeo')) return;
    const inspect = async (form: string) =>
      JSON.parse(await first.run('skopeo', 'inspect', '--config', `${form}:${first.archive}`));
    expect(await inspect('docker-archive')).toEqual(await inspect('oci-archive'));
    await first.run('skopeo', 'copy', `docker-archive:${first.archive}:widgets:latest`, `dir:${scratch()}`);
    expect(await first.run('skopeo', 'inspect', '--format={{.Digest}}', `oci-archive:${first.archive}:latest`)).toBe(
      digests[0],
    );
  });

  test('it does not stand in for a base that was chosen', async () => {
    const base = `${await closedAddress()}/node`;
    await expect(machine().build({ base })).rejects.toThrow(/Cannot reach 127.0.0.1:\d+: .*ECONNREFUSED/);
  });
});
