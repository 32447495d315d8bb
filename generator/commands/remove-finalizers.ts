import { Flags } from '@oclif/core';
import { UserError } from '../../runtime/common/errors.js';
import { Command } from '../command.js';
import { objectFlags, objectsArgument } from '../operate/flags.js';

export default class RemoveFinalizers extends Command {
  static override summary = "Take the operator's finalizer off objects, without running its delete handlers";
  static override examples = [
    '<%= config.bin %> remove-finalizers --all --dry-run',
    '<%= config.bin %> remove-finalizers widget/a -n shop',
  ];
  static override args = { objects: objectsArgument(false) };
  static override flags = {
    ...objectFlags,
    all: Flags.boolean({ summary: 'every kind that the project in this folder watches' }),
    'dry-run': Flags.boolean({ summary: 'only list the objects' }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(RemoveFinalizers);
    if (Boolean(args.objects) === Boolean(flags.all)) throw new UserError('Name KIND/NAME or KIND, or else pass --all');
    const { withOperator } = await import('../operate/operator.js');
    const { findObjects } = await import('../operate/objects.js');
    const { activeReplica } = await import('../operate/peers.js');
    const { isHeld, release } = await import('../operate/mend.js');
    await withOperator(flags, async (operator) => {
      const targets = args.objects ? [args.objects] : operator.kinds;
      if (targets.length === 0) throw new UserError("--all needs the operator's project. Outside it, name a kind");
      const objects = await Promise.all(targets.map((target) => findObjects(operator, target, flags.namespace)));
      const held = objects.flat().filter(({ object }) => isHeld(operator, object));
      for (const found of held) {
        if (!flags['dry-run']) await release(operator, found);
        this.log('%s', `${found.title} ${flags['dry-run'] ? 'would be' : 'is'} released`);
      }
      if (held.length === 0) this.report(`No object holds ${operator.marks.finalizer}.`);
      else if (await activeReplica(operator))
        this.report('Warning: a replica is active, and puts the finalizer back on objects that are not being deleted.');
    });
  }
}
