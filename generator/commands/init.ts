import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Args } from '@oclif/core';
import { UserError } from '../../runtime/common/errors.js';
import { Command } from '../command.js';

export default class Init extends Command {
  static override summary = 'Start a project from a sample CRD';
  static override examples = ['<%= config.bin %> init widget-operator'];
  static override args = {
    dir: Args.string({ description: 'the folder of the project', default: '.', ignoreStdin: true }),
  };

  async run(): Promise<void> {
    const { dir } = (await this.parse(Init)).args;
    const [{ manifestsUnder, readSource }, { generateProject }, { nextSteps, summarize }, { OPGEN_ROOT }] =
      await Promise.all([
        import('../crd/sources.js'),
        import('../project/generate.js'),
        import('../project/summary.js'),
        import('../project/templates.js'),
      ]);
    const crds = join(dir, 'crds');
    const [existing] = [join(dir, 'src', 'operator.ts'), ...(existsSync(crds) ? manifestsUnder(crds) : [])].filter(
      existsSync,
    );
    if (existing)
      throw new UserError(`${existing} is there already. To bring a project up to date, run opgen generate.`);

    const sources = [readSource(join(OPGEN_ROOT, 'crds', 'widget.yaml'), 'the sample CRD')];
    const changes = await generateProject(dir, { sources, report: this.report });
    this.log('%s', summarize(changes));
    this.report(nextSteps(changes, dir) ?? '');
  }
}
