import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { FaultProxy } from '../runtime/testing/index.js';
import type { Write } from './journal.js';

export interface ReplicaOptions {
  readonly journalPath: string;
  readonly seed: string;
  /** The Lease's duration in milliseconds. A busy machine needs a longer one, and the timeouts grow with it. */
  readonly lease: number;
  readonly sharding: boolean;
}

/** What the operator's process tells the driver. */
export interface Message {
  slots?: number;
  healthPort?: number;
}

const script = new URL('operator.js', import.meta.url);

/** A place for an operator process, behind a fault proxy of its own. */
export class Replica {
  /** How many it holds: without sharding, all or none. */
  slots = 0;
  isFrozen = false;
  healthPort: number | undefined;
  #child: ChildProcess | undefined;
  #starts = 0;
  #mayExit = false;

  constructor(
    private readonly label: string,
    readonly proxy: FaultProxy,
    private readonly write: Write,
    private readonly options: ReplicaOptions,
  ) {}

  get name(): string {
    return `${this.label}${this.#starts}`;
  }

  get isActive(): boolean {
    return this.slots > 0;
  }

  get isRunning(): boolean {
    return this.#child !== undefined;
  }

  start(): void {
    this.#starts++;
    const timeout = Math.max(this.options.lease * 0.6, 3000);
    const flags = [
      `--kubeconfig=${this.proxy.kubeconfig}`,
      `--lease-duration=${this.options.lease}ms`,
      `--request-timeout=${timeout}ms`,
      `--watch-timeout=${timeout * 2}ms`,
      '--concurrency=8',
      '--health-port=0',
      '--log-level=debug',
      ...(this.options.sharding ? ['--sharding'] : []),
    ];
    const child = fork(script, [this.options.journalPath, this.name, this.options.seed, ...flags], {
      execArgv: ['--expose-gc'],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#child = child;
    let stderr = '';
    child.stderr?.on('data', (text) => (stderr += text));
    child.on('message', ({ slots = this.slots, healthPort = this.healthPort }: Message) => {
      if (this.#child === child) [this.slots, this.healthPort] = [slots, healthPort];
    });
    child.once('close', (status) => {
      if (this.#child !== child) return;
      const isAllowed = this.#mayExit;
      this.#forget();
      this.write(isAllowed ? 'exit' : 'crash', { process: this.name, status, stderr });
      if (isAllowed) this.start();
    });
  }

  /** The present process may end. It is then started again, as a kubelet would. */
  allowExit(): void {
    this.#mayExit = true;
  }

  async kill(): Promise<void> {
    const child = this.#forget();
    if (!child) return;
    child.kill('SIGKILL');
    await once(child, 'close');
    this.write('kill', { process: this.name });
  }

  /** Asks it to hand over and end. */
  async stop(): Promise<void> {
    const child = this.#forget();
    if (!child) return;
    child.send('stop');
    const limit = setTimeout(() => child.kill('SIGKILL'), 60_000);
    const [status] = await once(child, 'close');
    clearTimeout(limit);
    if (status !== 0) this.write('crash', { process: this.name, status, stderr: 'It did not stop cleanly' });
  }

  freeze(): void {
    this.write('freeze', { process: this.name });
    this.#child?.kill('SIGSTOP');
    this.isFrozen = true;
  }

  thaw(): void {
    this.write('thaw', { process: this.name });
    this.#child?.kill('SIGCONT');
    this.isFrozen = false;
  }

  weigh(): void {
    if (this.healthPort && !this.isFrozen) this.#child?.send('weigh', () => {});
  }

  /** What its health endpoint complains of. */
  async problems(): Promise<string[]> {
    if (!this.healthPort) return ['it is not running'];
    const answer = await fetch(`http://127.0.0.1:${this.healthPort}/healthz`, { signal: AbortSignal.timeout(30_000) });
    return ((await answer.json()) as { problems: string[] }).problems;
  }

  #forget(): ChildProcess | undefined {
    const child = this.#child;
    this.#child = this.healthPort = undefined;
    this.slots = 0;
    this.isFrozen = this.#mayExit = false;
    return child;
  }
}
