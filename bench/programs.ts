// The programs that are measured: how they are built, and how they are run.

import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { youngGeneration } from '../generator/image/assemble.js';
import { checkout, linkPackages } from '../test/support/checkout.js';
import { writeTree } from '../test/support/tree.js';
import { type Condition, until } from '../test/support/until.js';

/** A built opgen package. */
export interface Revision {
  readonly name: string;
  readonly folder: string;
}

/** What every part of the benchmark is given. */
export interface Setup {
  /** For its projects. */
  readonly folder: string;
  readonly rounds: number;
  /** The present one, and then the one to compare with, if any. */
  readonly revisions: readonly Revision[];
}

export interface Project {
  readonly revision: Revision;
  readonly root: string;
  readonly bundle: string;
  /** The folder of its CRD. */
  readonly manifests: string;
}

const operatorWith = (name: string, store: string) => `
import { defineOperator, resource } from 'opgen';
import { Widget } from './generated/example.com/v1/widget.js';
import * as widget from './handlers/widget.js';
export default defineOperator({ name: '${name}', handlers: [widget], resources: [resource(Widget, { store: '${store}' })] });
`;

/** Generates and builds a Widget project with these handlers, once with each revision. */
export async function buildProjects(setup: Setup, handlers: string, store = 'status'): Promise<Project[]> {
  const projects: Project[] = [];
  for (const [position, revision] of setup.revisions.entries()) {
    const root = writeTree(mkdtempSync(join(setup.folder, 'project-')), { 'package.json': { name: 'bench' } });
    const opgen = (...args: string[]) =>
      promisify(execFile)(process.execPath, [join(revision.folder, 'bin/opgen.js'), ...args], { cwd: root });
    await opgen('generate', join(checkout, 'crds/widget.yaml'));
    linkPackages(root, 'typescript', revision.folder);
    writeTree(root, { 'src/handlers/widget.ts': handlers, 'src/operator.ts': operatorWith(`bench${position}`, store) });
    await opgen('build', '--no-image');
    projects.push({ revision, root, bundle: join(root, 'dist/operator.mjs'), manifests: join(root, 'deploy/setup') });
  }
  return projects;
}

/** The heap that Node 20 and 24 give themselves in a Pod with the default limit of 512Mi, and the image's flag. */
const AS_IN_A_POD = ['--max-old-space-size=256', youngGeneration];

export const peerCommand = (name: string, kubeconfig: string): string[] => [
  fileURLToPath(new URL(`peers/${name}.js`, import.meta.url)),
  kubeconfig,
];

export function cpuSecondsOf(pid: number | string | undefined): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

/** As in a Pod, the health and metrics server is on. */
export const commandOf = ({ bundle }: Project, kubeconfig: string): string[] => [
  ...AS_IN_A_POD,
  bundle,
  `--kubeconfig=${kubeconfig}`,
  '--health-port=0',
  '--log-level=warn',
];

const running = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** A Node program, with its use of the machine as Linux counts it. */
export class Program {
  /** What it has printed. */
  readonly lines: string[] = [];
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(args: readonly string[], cwd?: string) {
    const child = spawn(process.execPath, args, { cwd, stdio: ['ignore', 'pipe', 'inherit'] });
    createInterface(child.stdout).on('line', (line) => this.lines.push(line));
    running.add(child);
    this.#child = child;
    this.#ended = once(child, 'close').then(() => running.delete(child));
  }

  /** Waits for something that it brings about, and gives up as soon as it has ended. */
  until<T>(condition: Condition<T>, what: string): Promise<T> {
    const whileRunning = () => {
      if (running.has(this.#child)) return condition();
      throw new Error([`${this.#child.spawnargs.join(' ')} ended before ${what}`, ...this.lines.slice(-10)].join('\n'));
    };
    return until(whileRunning, what, 900_000);
  }

  get isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  get cpuSeconds(): number {
    return cpuSecondsOf(this.#child.pid);
  }

  get peakMegabytes(): number {
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${this.#child.pid}/status`, 'utf8'))?.[1]) / 1024;
  }

  /** Waits until it has used next to no processor time for a second. */
  async idle(): Promise<void> {
    for (let before = -1; this.cpuSeconds - before > 0.015; await sleep(1000)) before = this.cpuSeconds;
  }

  /** The same, once its audit shows that it has listed and watches. */
  async idleAfterWatch(audit: () => Promise<{ readonly watches: number }>): Promise<void> {
    await this.until(async () => (await audit()).watches > 0, 'a watch');
    await this.idle();
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    this.#child.kill(signal);
    await this.#ended;
  }
}
