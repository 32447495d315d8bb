import { Flags } from '@oclif/core';
import { Command } from '../command.js';

export default class Build extends Command {
  static override summary = 'Type-check and bundle the operator, and make its image and manifests in dist/';
  static override description = "It needs no Docker daemon, and prints the image's digest reference.";
  // oclif's own line garbles flags that exclude or need others.
  static override usage = 'build [FLAGS]';
  static override examples = [
    '<%= config.bin %> build --base host',
    '<%= config.bin %> build --image ghcr.io/acme/widgets:1.0 --push',
    '<%= config.bin %> build --image ghcr.io/acme/widgets:1.0.0 --push --chart',
  ];
  static override flags = {
    image: Flags.string({ summary: "the image's name and tag; by default the operator's name", helpValue: 'REF' }),
    push: Flags.boolean({ summary: 'push it, and name it by digest in the manifests' }),
    base: Flags.string({
      summary: 'the base image, or "host" for this machine\'s own Node; by default OPGEN_BASE, or else distroless Node',
      helpValue: 'REF|host',
    }),
    platform: Flags.string({
      summary: "repeatable; by default linux/amd64 and linux/arm64 for a push, and otherwise this machine's",
      multiple: true,
      helpValue: 'linux/ARCH',
    }),
    chart: Flags.boolean({ summary: 'also write a Helm chart to dist/chart, and with --push, push it' }),
    'chart-version': Flags.string({
      summary: "by default the image's tag if that is a version, or else the version in package.json",
      helpValue: 'X.Y.Z',
      dependsOn: ['chart'],
    }),
    'chart-repository': Flags.string({
      summary: 'where the chart is pushed; by default "charts" beside the image',
      helpValue: 'oci://HOST/PATH',
      dependsOn: ['chart', 'push'],
    }),
    'no-image': Flags.boolean({
      summary: 'stop at the bundle',
      exclusive: ['image', 'push', 'base', 'platform', 'chart'],
    }),
  };

  async run(): Promise<void> {
    const { flags } = await this.parse(Build);
    const [{ imageRequest }, { buildProject }] = await Promise.all([
      import('../image/request.js'),
      import('../image/build-project.js'),
    ]);
    const image = flags['no-image'] ? undefined : imageRequest(flags, process.env);
    const chart = flags.chart ? { version: flags['chart-version'], repository: flags['chart-repository'] } : undefined;
    this.log('%s', await buildProject('.', image, this.report, chart));
  }
}
