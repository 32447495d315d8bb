// npm run soak [-- --short] [--sharding] [--keep] [--seed TEXT] [--seconds N] [--objects N] [--blows N] [--lease MS] [--disasters A,B]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { someOf, wholeNumber } from '../test/support/flags.js';
import { disasters } from './disasters.js';
import { soak } from './soak.js';

const forms = {
  whole: {
    seconds: 600,
    objects: 500,
    blows: 20,
    editsPerSecond: 8,
    lease: 5000,
    lanes: 1,
    faults: { duration: [500, 3000], rest: 1500 },
    silence: 30_000,
    gap: 15_000,
  },
  sharded: {
    seconds: 180,
    objects: 200,
    blows: 6,
    editsPerSecond: 8,
    lease: 5000,
    lanes: 1,
    faults: { duration: [500, 3000], rest: 1500 },
    silence: 10_000,
    gap: 6000,
  },
  short: {
    seconds: 18,
    objects: 24,
    blows: 2,
    editsPerSecond: 8,
    lease: 3000,
    lanes: 2,
    faults: { duration: [500, 1000], rest: 700 },
    silence: 2000,
    gap: 1500,
  },
} as const;

const text = { type: 'string' } as const;
const {
  short,
  sharding = false,
  keep,
  seed = '1',
  disasters: wanted,
  ...sizes
} = parseArgs({
  options: {
    short: { type: 'boolean' },
    sharding: { type: 'boolean' },
    keep: { type: 'boolean' },
    seed: text,
    disasters: text,
    seconds: text,
    objects: text,
    blows: text,
    lease: text,
  },
}).values;
const form = {
  disasters: someOf('disasters', wanted, Object.keys(disasters)),
  ...forms[short ? 'short' : sharding ? 'sharded' : 'whole'],
  ...Object.fromEntries(Object.entries(sizes).map(([flag, value]) => [flag, wholeNumber(flag, value)])),
};

const folder = mkdtempSync(join(tmpdir(), 'opgen-soak-'));
const journalPath = join(folder, 'journal.jsonl');
const say = (what: string) => console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${what}`);
say(`Seed ${seed}, ${form.objects} objects, at least ${form.seconds} s. The journal is ${journalPath}`);

const blows = { kill: form.blows, freeze: form.blows, partition: Math.ceil(form.blows / 4) };
const { counts, violations } = await soak({ ...form, blows, sharding, seed, journalPath, say });
say('Done');

for (const [heading, figures] of Object.entries(counts)) {
  console.log(heading);
  for (const [name, figure] of Object.entries(figures)) console.log(`${String(figure).padStart(8)}  ${name}`);
}
for (const check of new Set(violations.map(({ check }) => check))) {
  const found = violations.filter((violation) => violation.check === check);
  console.log(`FAILED ${check}: ${found.length}`);
  for (const { message } of found.slice(0, 10)) console.log(`  ${message}`);
}
if (violations.length > 0) console.log(`The journal is kept: ${journalPath}`);
else {
  console.log('Every promise was kept.');
  if (!keep) rmSync(folder, { recursive: true });
}
process.exitCode = violations.length > 0 ? 1 : 0;
