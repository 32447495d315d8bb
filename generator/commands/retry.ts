import { Flags } from '@oclif/core';
import { Command } from '../command.js';
import { objectFlags, objectsArgument } from '../operate/flags.js';

export default class Retry extends Command {
  static override summary = 'Run failed handlers again, now';
  static override examples = ['<%= config.bin %> retry widget/a -n shop', '<%= config.bin %> retry widgets'];
  static override args = { objects: objectsArgument(true) };
  static override flags = {
    ...objectFlags,
    'reset-state': Flags.boolean({
      summary: 'replace unreadable state: the object then counts as handled as it is now',
    }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(Retry);
    const target = args.objects ?? '';
    const { withOperator } = await import('../operate/operator.js');
    const { findObjects } = await import('../operate/objects.js');
    const { retry } = await import('../operate/mend.js');
    const { caveatOfRetry } = await import('../operate/peers.js');
    await withOperator(flags, async (operator) => {
      const objects = await findObjects(operator, target, flags.namespace);
      const retried = await retry(operator, objects, { isOne: target.includes('/'), resetState: flags['reset-state'] });
      for (const { title } of retried) this.log('%s', `${title}: any failed handler will be tried again`);
      // It may lack the right to read the Leases, and the retry has been asked for all the same.
      const caveat = retried.length > 0 && (await caveatOfRetry(operator, retried).catch(() => undefined));
      if (caveat) this.report(`Note: ${caveat}.`);
      if (retried.length === 0)
        this.report(
          'None has a failed change handler. To retry a reconcile handler, timer or daemon, name the object.',
        );
    });
  }
}
