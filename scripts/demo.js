// The whole journey in one command: a CRD becomes a project, an operator on a real API server, and an image.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startControlPlane } from 'opgen/testing';

const checkout = fileURLToPath(new URL('..', import.meta.url));
const project = join(checkout, '.opgen/demo');
const env = { ...process.env };
const programs = { opgen: [process.execPath, join(checkout, 'bin/opgen.js')] };

process.setMaxListeners(0);

const heading = (text) => console.log(`\n== ${text}`);

function start(line, input) {
  console.log(`\n$ ${line}`);
  const [name, ...args] = line.split(' ');
  const [program, ...first] = programs[name];
  const child = spawn(program, [...first, ...args], { cwd: project, env, stdio: ['pipe', 'inherit', 'inherit'] });
  process.once('exit', () => child.kill());
  child.stdin.end(input && JSON.stringify(input));
  const done = once(child, 'exit').then(([code]) => {
    if (code !== 0) throw new Error(`"${line}" failed`);
  });
  return { child, done };
}

const run = (line, input) => start(line, input).done;

async function generate() {
  heading('Generate a project from a CRD');
  rmSync(project, { recursive: true, force: true });
  mkdirSync(join(project, 'node_modules'), { recursive: true });
  await run('opgen generate ../../crds/widget.yaml');
  // In place of npm install: the project finds its other packages in the checkout above it.
  symlinkSync(checkout, join(project, 'node_modules/opgen'));

  heading('Replace the stub in src/handlers/widget.ts');
  copyFileSync(join(checkout, 'scripts/demo-handlers.ts'), join(project, 'src/handlers/widget.ts'));
  console.log(`\n${readFileSync(join(project, 'src/handlers/widget.ts'), 'utf8').trimEnd()}`);
}

async function useWidget() {
  const wait = (condition) => run(`kubectl wait widget/gizmo --for=${condition} --timeout=120s`);
  const columns = 'custom-columns=NAME:.metadata.name,SIZE:.status.size,URL:.status.url';
  await run('kubectl wait lease/widget-operator --namespace=widget-operator-system --for=create --timeout=120s');
  heading('Create a widget');
  await run('kubectl create -f -', {
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name: 'gizmo' },
    spec: { size: 1 },
  });
  await wait('condition=Ready');
  await run(`kubectl get widgets -o ${columns}`);

  heading('Edit it');
  await run('kubectl patch widget gizmo --type=merge --patch={"spec":{"size":3}}');
  await wait('jsonpath={.status.size}=3');
  await run(
    'kubectl get configmap gizmo -o custom-columns=NAME:.metadata.name,DATA:.data,OWNER:.metadata.ownerReferences[0].kind',
  );

  heading('Delete it');
  await run('kubectl delete widget gizmo --timeout=120s');
}

async function operate() {
  heading('Run it on a local etcd and kube-apiserver');
  const plane = await startControlPlane();
  Object.assign(env, { KUBECONFIG: plane.kubeconfig, KUBECACHEDIR: join(project, '.opgen/kubectl') });
  programs.kubectl = [plane.kubectl];
  const operator = start('opgen run --install');
  try {
    await Promise.race([useWidget(), operator.done]);
  } finally {
    operator.child.kill('SIGTERM');
    await operator.done.finally(plane.stop);
  }
}

try {
  await generate();
  await operate();
  heading('Build its image, without Docker');
  await run(process.platform === 'linux' ? 'opgen build --base host' : 'opgen build');
  heading(`Done. The project is in ${relative(process.cwd(), project)}: try "node ../../bin/opgen.js dev" there.`);
} catch (error) {
  console.error(`\nThe demo stopped: ${error.message}`);
  process.exit(1);
}
