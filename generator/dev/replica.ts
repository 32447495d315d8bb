import { type ChildProcess, fork } from 'node:child_process';
import { UserError } from '../../runtime/common/errors.js';
import type { SettingsInput } from '../../runtime/common/settings.js';
import { settlesWithin } from '../../runtime/common/time.js';

export interface ReplicaMessage {
  reached?: 'loaded' | 'started';
  error?: string;
}

/** One version of the operator, in a process of its own. It loads at once, and starts when told to. */
export class Replica {
  readonly loaded: Promise<void>;
  /** Resolves when the process has ended, with the reason unless we stopped it. */
  readonly ended: Promise<string | undefined>;
  private readonly child: ChildProcess;
  private dismissed = false;

  constructor(bundle: string) {
    // Detached, so that Ctrl-C reaches it through us alone, and before its API server goes.
    this.child = fork(new URL('replica-process.js', import.meta.url), [bundle], {
      detached: true,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    let reason: string | undefined;
    this.child.on('message', ({ error }: ReplicaMessage) => (reason ??= error));
    this.ended = new Promise((resolve) => {
      this.child.on('error', (error) => this.child.pid ?? resolve(error.message));
      this.child.once('close', (code, signal) =>
        resolve(this.dismissed ? undefined : (reason ?? `The operator ended with ${signal ?? `status ${code}`}.`)),
      );
    });
    this.loaded = this.until('loaded');
    this.loaded.catch(() => {});
  }

  start(settings: SettingsInput): Promise<void> {
    this.child.send(settings);
    return this.until('started');
  }

  /** A handler in an endless loop cannot answer SIGTERM, so after `patience` the process is killed. */
  async stop(patience: number): Promise<void> {
    this.dismissed = true;
    this.child.kill('SIGTERM');
    if (!(await settlesWithin(this.ended, patience))) this.child.kill('SIGKILL');
    await this.ended;
  }

  private until(stage: ReplicaMessage['reached']): Promise<void> {
    return new Promise((resolve, reject) => {
      this.child.on('message', ({ reached }: ReplicaMessage) => reached === stage && resolve());
      void this.ended.then((reason) => reject(new UserError(reason ?? 'The operator was stopped.')));
    });
  }
}
