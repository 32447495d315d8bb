import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { launch } from '../support/launch.js';

const main = fileURLToPath(new URL('../../soak/main.js', import.meta.url));

test('the short soak fires every fault and finds every promise kept', { timeout: 300_000 }, async () => {
  const soak = launch(process.execPath, [main, '--short'], {});
  expect(await soak.ended, soak.output).toBe(0);
  expect(soak.stdout).toContain('Every promise was kept.');
});
