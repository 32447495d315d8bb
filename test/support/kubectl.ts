import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';

/** Runs kubectl on a control plane and gives its output. An object as `input` is sent as JSON, for `-f -`. */
export function kubectl(plane: { kubectl: string; kubeconfig: string }, args: string[], input?: string | object) {
  const flags = ['--kubeconfig', plane.kubeconfig, '--cache-dir', join(dirname(plane.kubeconfig), 'kubectl-cache')];
  return new Promise<string>((resolve, reject) => {
    const child = execFile(plane.kubectl, [...flags, ...args], { maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      error ? reject(new Error(`kubectl ${args.join(' ')}: ${stderr || error.message}`)) : resolve(stdout.trim()),
    );
    child.stdin?.on('error', () => {}).end(typeof input === 'object' ? JSON.stringify(input) : input);
  });
}
