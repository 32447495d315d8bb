import { Command } from '../command.js';
import { operatorFlags } from '../operate/flags.js';

export default class Resume extends Command {
  static override summary = 'Let a paused operator handle objects again';
  static override flags = operatorFlags;

  async run(): Promise<void> {
    const { flags } = await this.parse(Resume);
    const { withOperator } = await import('../operate/operator.js');
    const { resume } = await import('../operate/peers.js');
    await withOperator(flags, async (operator) =>
      this.log(`${operator.marks.name} ${(await resume(operator)) ? 'is resumed' : 'was not paused'}`),
    );
  }
}
