import { expect, test } from 'vitest';
import { checkout } from '../support/checkout.js';
import { launch } from '../support/launch.js';
import { isShort, sized } from '../support/size.js';

test('the short soak fires every fault and finds every promise kept', { timeout: 300_000 }, async () => {
  // The other two take longest, and have tests of their own.
  const disasters = sized(['--disasters=orphaning,restore'], []);
  const soak = launch(process.execPath, ['scripts/run.js', 'soak/main.ts', '--short', ...disasters], { cwd: checkout });
  expect(await soak.ended, soak.output).toBe(0);
  expect(soak.stdout).toContain('Every promise was kept.');
});

test.skipIf(isShort)('so does the sharded one, while replicas come and go', { timeout: 300_000 }, async () => {
  const flags = ['--short', '--sharding', '--disasters=outage'];
  const soak = launch(process.execPath, ['scripts/run.js', 'soak/main.ts', ...flags], { cwd: checkout });
  expect(await soak.ended, soak.output).toBe(0);
  expect(soak.stdout).toMatch(/replicas removed.*Every promise was kept/s);
});
