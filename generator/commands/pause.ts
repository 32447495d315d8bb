import { Command } from '../command.js';
import { operatorFlags } from '../operate/flags.js';

export default class Pause extends Command {
  static override summary = 'Stop handling on every replica; watches and webhooks go on';
  static override flags = operatorFlags;

  async run(): Promise<void> {
    const { flags } = await this.parse(Pause);
    const { withOperator } = await import('../operate/operator.js');
    const { pause } = await import('../operate/peers.js');
    await withOperator(flags, async (operator) => {
      await pause(operator, this.report);
      this.log(`${operator.marks.name} is paused`);
    });
  }
}
