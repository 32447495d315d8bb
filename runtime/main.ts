import { setFlagsFromString } from 'node:v8';
import { messageOf, UserError } from './common/errors.js';
import { resolveSettings, type Settings, settingsFromFlags, settingTable } from './common/settings.js';
import { definitionOf } from './handlers/definition.js';
import { startOperator } from './start.js';
import { createLogger } from './telemetry/log.js';

function usage(): string {
  const lines = Object.values(settingTable).map(
    ({ flag, type, help }) => `  ${`--${flag}${type === 'boolean' ? '' : ' VALUE'}`.padEnd(26)}${help}`,
  );
  return `Flags, each also a variable (--log-level is OPGEN_LOG_LEVEL):\n${lines.join('\n')}\n`;
}

/** One handler's missing await must not take the others and the webhooks down with it. */
export function surviveRejections(settings: Settings): void {
  const log = createLogger(settings);
  process.on('unhandledRejection', (error) => {
    const stack = error instanceof Error ? error.stack : undefined;
    log.error(`A promise that nothing awaits has failed: ${messageOf(error)}`, { stack });
  });
}

/** Runs an operator as a whole process: flags in, signals handled, and an exit status out. */
export async function main(operator: unknown, args: readonly string[]): Promise<void> {
  // An operator waits on the network. Inlining would cost more to compile than it saves.
  setFlagsFromString('--no-turbo-inlining');
  // V8 would let the heap grow to four times what is in use, whatever the pod's limit is.
  setFlagsFromString('--heap-growing-percent=15');
  const stop = new AbortController();
  // As pid 1 in a container, Node ignores a signal that has no handler. A second one ends the wait.
  for (const name of ['SIGTERM', 'SIGINT'] as const) {
    let firstAt = 0;
    process.on(name, () => {
      // A terminal and a parent process may both pass on the same one.
      if (firstAt && Date.now() - firstAt > 500) process.exit(1);
      firstAt ||= Date.now();
      stop.abort();
    });
  }
  let status = 0;
  try {
    if (args.includes('--help') || args.includes('-h')) process.stdout.write(usage());
    else {
      const definition = definitionOf(operator);
      const settings = resolveSettings(definition.settings, process.env, settingsFromFlags(args));
      const { handle } = await startOperator(definition, settings, { signal: stop.signal });
      surviveRejections(settings);
      await handle.done;
    }
  } catch (error) {
    console.error(error instanceof UserError ? `Error: ${error.message}` : error);
    status = 1;
  }
  // The user's code may have left a timer or a socket open.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
  );
  process.exit(status);
}
