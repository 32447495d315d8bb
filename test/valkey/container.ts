import { execFile, spawn } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { type Leashed, runLeashed } from '../../runtime/testing/leash.js';

/** A Pod's first container as a process, with folders of this machine in place of its mounts. */
export class Container {
  restarts = 0;
  #process: Leashed | undefined;

  constructor(
    readonly spec,
    private readonly env: Record<string, string>,
    /** By mount path. */
    private readonly mounts: Record<string, string>,
    private readonly folder: string,
  ) {}

  get isRunning(): boolean {
    return Boolean(this.#process?.running);
  }

  /** It writes its own process id down, since the leash can only kill. */
  start(): void {
    if (this.#process) this.restarts++;
    const expand = (word: string) => word.replace(/\$\$|\$\((\w+)\)/g, (_, name) => (name ? this.env[name] : '$'));
    const command = this.#mapped([...this.spec.command, ...this.spec.args].map(expand));
    const variables = Object.entries(this.env).map((pair) => pair.join('='));
    const args = [...variables, 'sh', '-c', 'echo $$ > pid; exec "$@"', 'sh', ...command];
    this.#process = runLeashed('env', args, this.folder, join(this.folder, 'log'));
  }

  exec(command: string[]) {
    const [program, ...args] = this.#mapped(command);
    return spawn(program, args, { env: { PATH: process.env.PATH, ...this.env }, cwd: this.folder });
  }

  async isReady(): Promise<boolean> {
    if (!this.isRunning) return false;
    const probe = this.exec(this.spec.readinessProbe.exec.command);
    return (await new Promise((resolve) => probe.on('close', resolve))) === 0;
  }

  async terminate(): Promise<void> {
    if (this.isRunning) await promisify(execFile)('sh', ['-c', 'kill "$(cat pid)"'], { cwd: this.folder });
  }

  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  #mapped(words: string[]): string[] {
    return words.map((word) => {
      const mount = Object.keys(this.mounts).find((path) => `${word}/`.startsWith(`${path}/`));
      return mount ? this.mounts[mount] + word.slice(mount.length) : word;
    });
  }
}
