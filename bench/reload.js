// The time from saving a file under `opgen dev` to the first handler run of the new version.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkout, start, until } from './support.js';

export const announcing = `
import { on } from 'opgen';
import { Namespace } from 'opgen/k8s';

export const announce = on.reconcile(Namespace, { name: 'default' }, () => console.log('handled by', process.pid));
`;

const saves = {
  'a handler': ['src/handlers/widget.ts', (text, round) => `${text}\nconsole.assert(${round + 1});`],
  'a CRD': ['crds/widgets.example.com.yaml', (text) => text.replace(/description: (?=\w)/, '$&New. ')],
};

/** Seconds for each kind of save, for each round. */
export async function measureReload(root, rounds) {
  const dev = start([join(checkout, 'bin/opgen.js'), 'dev', '--log-level=warn'], root);
  const versions = new Set();
  createInterface(dev.child.stdout).on('line', (line) => line.startsWith('handled by') && versions.add(line));
  const times = {};
  try {
    await until(() => versions.size > 0, 'opgen dev', 120_000);
    for (const [name, [path, edit]] of Object.entries(saves)) {
      times[name] = [];
      for (let round = 0; round < rounds; round++) {
        // The type check that follows a reload runs in another process.
        await sleep(5000);
        const [known, saved] = [versions.size, performance.now()];
        writeFileSync(join(root, path), edit(readFileSync(join(root, path), 'utf8'), round));
        await until(() => versions.size > known, 'the reload', 60_000);
        times[name].push(Math.round(performance.now() - saved) / 1000);
      }
    }
  } finally {
    await dev.stop();
  }
  return times;
}
