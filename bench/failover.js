// The gap in handling when the active replica ends, with the default Lease of 15 seconds.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { start, until } from './support.js';

export const ticking = `
import { writeSync } from 'node:fs';
import { on } from 'opgen';
import { Widget } from '../generated/example.com/v1/widget.js';

export const tick = on.timer(Widget, { every: '10ms' }, () => writeSync(1, \`\${Date.now()}\\n\`));
`;

/** Seconds from the old leader's last handler run to the new one's first, for each round. */
export async function measureFailover(cluster, args, rounds) {
  await cluster.prepare(1);
  const replica = () => {
    const started = { ...start(args), ticks: [] };
    createInterface(started.child.stdout).on('line', (line) => started.ticks.push(Number(line)));
    return started;
  };
  const gaps = { SIGTERM: [], SIGKILL: [] };
  let leader = replica();
  await until(() => leader.ticks.length > 0, 'a leader');
  for (const [signal, seconds] of Object.entries(gaps)) {
    for (let round = 0; round < rounds; round++) {
      const standby = replica();
      // The rounds end at different points between two renewals.
      await sleep(2000 + (3000 * round) / rounds);
      await leader.stop(signal);
      await until(() => standby.ticks.length > 0, 'the takeover', 60_000);
      seconds.push((standby.ticks[0] - leader.ticks.at(-1)) / 1000);
      leader = standby;
    }
  }
  await leader.stop();
  return gaps;
}
