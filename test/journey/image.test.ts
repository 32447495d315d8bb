import { join } from 'node:path';
import { startControlPlane } from 'opgen/testing';
import { expect, test } from 'vitest';
import { basicAuth, startRegistry } from '../image/docker-registry.js';
import { readAudit } from '../support/audit.js';
import { containerTools, runImage } from '../support/container.js';
import { kubectl } from '../support/kubectl.js';
import { scratch } from '../support/scratch.js';
import { lacks } from '../support/tools.js';
import { handlers, newProject, widget } from './project.js';

const code = handlers(`import { readFileSync, writeFileSync } from 'node:fs';
import { greet } from 'unbundled';

export const address = on.reconcile(Widget, ({ object, patch }) => {
  patch({ status: { url: greet(readFileSync('assets/scheme', 'utf8'), object.metadata.name) } });
});
export const resync = on.update(Widget, { field: 'metadata.annotations.example.com/sync', to: 'now' }, ({ object, patch }) => {
  patch({ status: { size: object.spec.size } });
});
export const scribble = on.update(Widget, { field: 'spec.color' }, () => {
  writeFileSync('/tmp/scribble', '');
});
`);

test.skipIf(lacks(...containerTools, 'docker-registry', 'htpasswd'))(
  'a CRD becomes an image that does its work in a container',
  async () => {
    const project = await newProject({
      ...code,
      'assets/scheme': 'https',
      'node_modules/unbundled/package.json': { name: 'unbundled', dependencies: { inner: '1' } },
      'node_modules/unbundled/index.d.ts': 'export function greet(scheme: string, name: string): string;',
      'node_modules/unbundled/index.js': `exports.greet = (scheme, name) => scheme + '://' + name + require(['in', 'ner'].join(''));`,
      'node_modules/inner/package.json': { name: 'inner' },
      'node_modules/inner/index.js': `module.exports = '.example.com';`,
    });
    project.write({
      'package.json': {
        ...JSON.parse(project.read('package.json')),
        opgen: { external: ['unbundled'], files: ['assets'] },
      },
    });

    const registry = await startRegistry('basic');
    const home = scratch({ 'config.json': { auths: { [registry]: { auth: basicAuth } } } });
    const env = { XDG_CACHE_HOME: home, DOCKER_CONFIG: home };
    const pushed = await project.opgen(
      ['build', '--base', 'host', '--image', `${registry}/widget-operator:v1`, '--push'],
      env,
    );
    expect(pushed).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(`^${registry}/widget-operator@sha256:[0-9a-f]{64}\n$`),
    });
    expect(project.read('dist/operator.yaml')).toContain(pushed.stdout.trim());

    await using plane = await startControlPlane({ audit: true });
    const dist = (name: string) => join(project.root, 'dist', name);
    const [again] = await Promise.all([
      project.opgen(['build'], env),
      kubectl(plane, ['apply', '--server-side', '-f', dist('setup.yaml'), '-f', dist('operator.yaml')]),
    ]);
    expect(again.stdout).toBe(pushed.stdout.replace(`${registry}/`, ''));
    expect(project.read('dist/operator.yaml')).toContain('widget-operator:latest');

    const token = await kubectl(plane, ['create', 'token', 'widget-operator', '--namespace', 'widget-operator-system']);
    const container = await runImage(dist('image.tar'), plane.kubeconfig, token, ['--health-port=0']);
    expect(container.user).toMatchObject({ uid: 65532, gid: 65532 });
    const status = (field: string) => kubectl(plane, ['get', 'widget', 'gizmo', '-o', `jsonpath={.status.${field}}`]);
    await kubectl(plane, ['apply', '-f', '-'], widget('gizmo', { size: 7 }));
    await expect.poll(() => status('url')).toBe('https://gizmo.example.com');
    await kubectl(plane, ['annotate', 'widget', 'gizmo', 'example.com/sync=now']);
    await expect.poll(() => status('size')).toBe('7');

    await kubectl(plane, ['patch', 'widget', 'gizmo', '--type=merge', '--patch={"spec":{"color":"red"}}']);
    const [line] = await container.next(/^\{.*EROFS.*\n/m);
    expect(line).toContain('src/handlers/widget.ts:13:3');
    expect(await container.stop()).toBe(0);

    const requests = await readAudit(plane, 'widget-operator');
    expect(new Set(requests.map(({ user }) => user))).toEqual(
      new Set(['system:serviceaccount:widget-operator-system:widget-operator']),
    );
    expect(requests.filter(({ code }) => code === 403)).toEqual([]);
  },
);
