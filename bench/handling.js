// One contender's run over a backlog of objects: time, processor, memory and requests; then edits; then a restart.
import { median, start, until } from './support.js';

const EDITS = 200;
let nextSize = 2;

export async function measureHandling(cluster, args, count) {
  await cluster.prepare(count);
  const handledAt = new Map();
  const awaited = new Map();
  const stopWatch = await cluster.watch((name, size) => {
    if (!handledAt.has(name)) handledAt.set(name, performance.now());
    awaited.get(size)?.();
  });
  const timeOfEdit = async (name) => {
    const [size, sent] = [nextSize++, performance.now()];
    await Promise.all([new Promise((resolve) => awaited.set(size, resolve)), cluster.edit(name, size)]);
    return performance.now() - sent;
  };

  const requests = cluster.audit();
  const started = performance.now();
  const contender = start(args);
  const untilHandled = (some) =>
    until(() => {
      if (contender.child.exitCode !== null) throw new Error(`${args[0]} has ended`);
      return handledAt.size >= some;
    }, `${some} objects`);
  await untilHandled(100);
  // The last in line: only a queue that puts fresh edits first gets to it before the end.
  const freshEdit = timeOfEdit(cluster.names.at(-1));
  await untilHandled(count);
  await contender.idle();
  const times = [...handledAt.values()];
  const [cpuSeconds, peakMegabytes, { writes, reads }] = [
    contender.cpuSeconds(),
    contender.peakMegabytes(),
    await requests(),
  ];

  const latencies = [];
  for (const name of cluster.names.slice(0, EDITS)) latencies.push(await timeOfEdit(name));
  await contender.idle();
  await contender.stop();
  stopWatch();

  const onRestart = cluster.audit();
  const restarted = start(args);
  await until(() => restarted.cpuSeconds() > 0.1, 'the restart');
  await restarted.idle();
  await restarted.idle();
  await restarted.stop();

  return {
    writesAnObject: writes / count,
    readsAnObject: reads / count,
    seconds: (times.at(-1) - started) / 1000,
    cpuSeconds,
    peakMegabytes,
    editMilliseconds: median(latencies),
    writesOnRestart: (await onRestart()).writes,
    firstSeconds: (times[0] - started) / 1000,
    freshEditSeconds: (await freshEdit) / 1000,
  };
}
