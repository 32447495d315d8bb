import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadAll } from 'js-yaml';
import { type ControlPlane, startControlPlane } from 'opgen/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { toYaml } from '../../generator/crd/yaml-schema.js';
import { distManifests } from '../../generator/deploy/dist.js';
import { planUninstall } from '../../generator/operate/uninstall/plan.js';
import { marksOf } from '../../runtime/common/names.js';
import { resolveSettings } from '../../runtime/common/settings.js';
import { connect } from '../../runtime/connect.js';
import type { Client } from '../../runtime/kube/client.js';
import { applyManifests } from '../../runtime/tooling/manifests.js';
import { fullProject } from '../chart/project.js';
import { generate, projectFiles } from '../deploy/project.js';
import { checkout } from '../support/checkout.js';
import { kubectl } from '../support/kubectl.js';
import { launch } from '../support/launch.js';
import { closedAddress, scratch } from '../support/scratch.js';
import { sized } from '../support/size.js';
import { lacks, lacksControllerManager } from '../support/tools.js';

const controllerManager = !(await lacksControllerManager());
let [plane, client]: [ControlPlane, Client] = [];
beforeAll(async () => {
  plane = await startControlPlane({ controllerManager });
  client = await connect({ kubeconfig: plane.kubeconfig });
});
afterAll(() => Promise.all([client?.close(), plane?.stop()]));

const k = (...args: string[]) => kubectl(plane, args);
const get = async (...args: string[]) => JSON.parse(await k('get', '-o', 'json', ...args));
const apply = (...objects: object[]) => applyManifests(client, objects);
const namesOf = async (...args: string[]) =>
  (await k('get', '-o', 'name', '--ignore-not-found', ...args)).split('\n').filter(Boolean);
const configMap = (namespace: string, name: string, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace, ...metadata },
});

/** An operator with a name, a home and an API group of its own. No Pod runs here, so its Service leads to a closed port. */
async function project(
  name: string,
  files: Record<string, string | object>,
  { group = `${name}.example`, home = `${name}-home` } = {},
) {
  const rename = (text) =>
    typeof text === 'string'
      ? text.replaceAll('example.com', group).replace("name: 'op'", `name: '${name}'`).replace("'home'", `'${home}'`)
      : text;
  const { root } = await generate(
    scratch(),
    Object.fromEntries(Object.entries(files).map(([path, text]) => [path, rename(text)])),
  );
  const port = (await closedAddress()).split(':')[1];
  const objectsOf = (yaml: string) =>
    loadAll(yaml.replaceAll('port: 443', `port: ${port}`)).map((object) =>
      object.kind === 'Service' ? { ...object, spec: { type: 'ExternalName', externalName: 'localhost' } } : object,
    );
  const dist = distManifests(root, 'op');
  const [setup, parts] = [objectsOf(dist.setup), objectsOf(dist.operator)];
  const [crd, finalizer] = [`widgets.${group}`, `${name}.opgen.dev/finalizer`];
  const definition = setup.find(({ kind }) => kind === 'CustomResourceDefinition');
  return {
    root,
    home,
    crd,
    finalizer,
    definition,
    parts,
    /** The objects are made before any webhook is in force, and stored as `storedAs`. */
    async install(objects: object[] = [], storedAs = 'v1') {
      const versions = definition.spec.versions.map((version) => ({ ...version, storage: version.name === storedAs }));
      await apply(
        setup[0],
        { ...definition, spec: { ...definition.spec, versions, conversion: undefined } },
        ...objects,
      );
      await apply(...setup, ...parts);
    },
    widget: (widgetName: string, metadata = {}, version = 'v1') => ({
      apiVersion: `${group}/${version}`,
      kind: 'Widget',
      metadata: { name: widgetName, namespace: 'default', finalizers: [finalizer], ...metadata },
      spec: { size: 1 },
    }),
    left: async () =>
      (await kubectl(plane, ['get', '--ignore-not-found', '-o', 'name', '-f', '-'], parts.map(toYaml).join('---\n')))
        .split('\n')
        .filter(Boolean),
    /** Stands in for the Pods: the operator runs until its Deployment is gone. */
    async run(replicas = 1, settings = {}) {
      const { default: operator } = await import(join(root, 'src/operator.ts'));
      const running = await operator.start({ kubeconfig: plane.kubeconfig, logLevel: 'silent', ...settings });
      let isOver = false;
      const path = `/apis/apps/v1/namespaces/${home}/deployments/${name}`;
      const stopped = (async () => {
        while (!isOver && (await client.request({ path }).catch(() => false))) await sleep(50);
        await running.stop();
      })();
      onTestFinished(() => {
        isOver = true;
        return stopped;
      });
      await expect
        .poll(() => namesOf('leases', '-n', home, '-l', `opgen.dev/bookkeeping-of=${name}`))
        .toHaveLength(replicas + 1);
      return running;
    },
    async uninstall({
      purge = false,
      timeout = 60_000,
      outside = false,
      namespaces = [],
      report = (_line) => {},
      ...flags
    } = {}) {
      const settings = resolveSettings({ name, homeNamespace: home, namespaces }, {}, flags);
      const operator = {
        client,
        marks: marksOf(settings),
        homeNamespace: settings.homeNamespace,
        kinds: [],
        inProject: outside ? undefined : settings,
      };
      const plan = await planUninstall(operator, {
        purge,
        projectCrds: outside ? [] : [crd],
        timeout,
        report,
      });
      for (const step of plan.steps) await step.run();
      return { ...plan, lines: plan.steps.flatMap(({ lines }) => lines) };
    },
    async opgen(...args: string[]) {
      const command = launch(
        process.execPath,
        [join(checkout, 'bin/opgen.js'), ...args, '--kubeconfig', plane.kubeconfig],
        { cwd: root },
      );
      return { status: await command.ended, stdout: command.stdout, stderr: command.stderr };
    },
  };
}

const plain = (options = '') => projectFiles('export const d = on.delete(Widget, () => {});', options);
const finalizersOf = async (...args: string[]) => (await get('-n', 'default', ...args)).metadata.finalizers;

test('it takes away the operator and its finalizers, and keeps objects, state and what is not its own', async () => {
  const op = await project(
    'keep',
    projectFiles(`export const d = on.delete(Widget, () => {});
      export const c = on.delete(ConfigMap, { labels: { by: 'keep' } }, () => {});`),
  );
  const neighbour = await project('keep-too', plain(), { home: op.home });
  await neighbour.install([neighbour.widget('theirs')]);
  // An earlier release handled ServiceAccounts.
  const former = {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'former', namespace: 'default', finalizers: [op.finalizer] },
  };
  await op.install([
    op.widget('a', { finalizers: ['example.com/other'] }),
    configMap('default', 'kept', { labels: { by: 'keep' } }),
    configMap(op.home, 'keep-dashboard', { labels: { 'app.kubernetes.io/name': 'keep' } }),
    former,
  ]);
  await op.run();
  await expect.poll(() => finalizersOf(op.crd, 'a')).toContain(op.finalizer);
  await expect.poll(() => finalizersOf('configmap', 'kept')).toContain(op.finalizer);
  await expect.poll(() => namesOf('secrets', '-n', op.home)).toHaveLength(1);

  const dry = await op.opgen('uninstall', '--dry-run');
  expect(dry.stdout).toMatch(
    /^(would delete \w+WebhookConfiguration keep.opgen.dev\n){2}would delete Deployment keep-home\/keep\nwould take keep.opgen.dev\/finalizer off 3 objects.*\nwould delete Lease/,
  );
  expect(await op.left()).toHaveLength(op.parts.length);

  const { status, stdout, stderr } = await op.opgen('uninstall');
  expect([status, stdout], stderr).toEqual([0, `${dry.stdout.replaceAll(/^would /gm, '')}keep is uninstalled\n`]);
  expect(stdout).toContain('delete ConfigMap keep-home/keep-dashboard');
  expect(stderr).toContain(`The CRD ${op.crd} stays, with 1 object.`);
  expect([await op.left(), await namesOf('leases', '-n', op.home)]).toEqual([[], []]);
  expect(await finalizersOf(op.crd, 'a')).toEqual(['example.com/other']);
  expect([await finalizersOf('configmap', 'kept'), await finalizersOf('sa', 'former')]).toEqual([undefined, undefined]);
  expect(await namesOf('secrets', '-n', op.home)).toHaveLength(1);
  expect(await neighbour.left()).toHaveLength(neighbour.parts.length);
  expect(await finalizersOf(neighbour.crd, 'theirs')).toEqual([neighbour.finalizer]);
  expect((await op.uninstall()).lines).toEqual([]);

  await k('patch', op.crd, 'a', '-n', 'default', '--type=merge', '-p', '{"metadata":{"finalizers":null}}');
  const { notes } = await op.uninstall({ purge: true });
  expect(notes).toEqual([expect.stringMatching(/The namespace keep-home stays: it also holds .*keep-home\/keep-too/)]);
  expect(await namesOf('secrets', '-n', op.home)).toEqual([]);
  expect(await namesOf('crd', op.crd, neighbour.crd)).toEqual([expect.stringContaining(neighbour.crd)]);
  expect(await neighbour.left()).toHaveLength(neighbour.parts.length);
});

test('it waits for replicas that share the work, and leaves none of their Leases', async () => {
  const op = await project('shared', plain('sharding: true'));
  await op.install([op.widget('a'), op.widget('b')]);
  await Promise.all([op.run(2), op.run(2)]);
  await expect.poll(async () => (await op.opgen('status')).stdout.match(/ active +32 /g)).toHaveLength(2);
  const { status, stderr } = await op.opgen('uninstall');
  expect(status, stderr).toBe(0);
  expect([await op.left(), await namesOf('leases', '-n', op.home)]).toEqual([[], []]);
  expect([await finalizersOf(op.crd, 'a'), await finalizersOf(op.crd, 'b')]).toEqual([undefined, undefined]);
});

test.skipIf(sized(true, false) || !controllerManager)(
  'what is in use goes in order with its namespace or a purge, and is named meanwhile',
  async () => {
    const op = await project(
      'using',
      projectFiles(
        `const watches = [
        references(Widget, ({ metadata }: Widget) => metadata.labels?.uses, { protect: true }),
        references(ConfigMap, () => 'login', { protect: true }),
      ];
      export const d = on.delete(Widget, { watches }, async ({ object: { metadata }, api, need }) => {
        await need(ConfigMap, 'login');
        const log = { name: 'order', namespace: 'default' };
        const done = (await api.get(ConfigMap, log))?.data?.[metadata.namespace] ?? '';
        await api.patch(ConfigMap, log, { data: { [metadata.namespace]: done + metadata.name } });
      });`,
      ),
    );
    const namespaces = ['deleted', 'purged'];
    await op.install([
      configMap('default', 'order'),
      ...namespaces.flatMap((namespace) => [
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
        configMap(namespace, 'login'),
        op.widget('a', { namespace }),
        op.widget('b', { namespace, labels: { uses: 'a' } }),
        op.widget('c', { namespace, labels: { uses: 'b' } }),
      ]),
    ]);
    await op.run();
    const login = async (namespace) => (await get('configmap', 'login', '-n', namespace)).metadata.finalizers;
    for (const namespace of namespaces) await expect.poll(() => login(namespace)).toEqual([op.finalizer]);
    await k('delete', 'namespace', 'deleted', '--wait=false');

    await k('delete', op.crd, 'a', '-n', 'purged', '--wait=false');
    await expect.poll(() => namesOf('configmap', 'login', '-n', 'deleted')).toEqual([]);
    await expect(op.uninstall({ timeout: 500 })).rejects.toThrow(
      'Widget purged/a (It is still in use by Widget purged/b) to finish being deleted',
    );
    await op.uninstall({ purge: true });
    expect((await get('configmap', 'order', '-n', 'default')).data).toEqual({ deleted: 'cba', purged: 'cba' });
    expect(await login('purged')).toBeUndefined();
  },
);

test.skipIf(!controllerManager)('a purge runs the delete handlers first, and stops at one that fails', async () => {
  const op = await project(
    'purge',
    projectFiles(
      `export const d = on.delete(Widget, async ({ object, api }) => {
        if (object.metadata.labels?.stuck) throw new Error('no');
        await api.apply(ConfigMap, { metadata: { name: 'cleaned-' + object.metadata.name, namespace: 'default' } });
      });
      export const r = on.reconcile(Widget, { owns: [ConfigMap] }, async ({ object, children }) => {
        await children.apply(ConfigMap, { metadata: { name: 'child-' + object.metadata.name, namespace: 'kube-public' } });
      });
      export const c = on.delete(ConfigMap, { labels: { by: 'purge' } }, () => {});`,
    ),
  );
  await op.install([
    op.widget('a'),
    op.widget('b', { labels: { stuck: 'yes' } }),
    configMap('default', 'not-own', { labels: { by: 'purge' } }),
  ]);
  await op.run();
  const children = async () =>
    (await namesOf('configmaps', '-n', 'kube-public')).filter((name) => name.includes('child-'));
  await expect.poll(children).toHaveLength(2);

  const unasked = await op.opgen('uninstall', '--purge');
  expect(unasked).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(/delete 2 objects of.*needs --yes/s),
  });
  await k('annotate', 'lease', 'purge', '-n', op.home, 'opgen.dev/paused=now');
  await expect(op.uninstall({ purge: true })).rejects.toThrow('Run opgen resume');
  await k('annotate', 'lease', 'purge', '-n', op.home, 'opgen.dev/paused-');
  expect((await get(op.crd, '-A')).items.map(({ metadata }) => metadata.deletionTimestamp)).toEqual([
    undefined,
    undefined,
  ]);

  await expect(op.uninstall({ purge: true, timeout: 500 })).rejects.toThrow(`Widget default/b (${op.finalizer})`);
  // Nor does a plain uninstall pass over a cleanup that is under way.
  await expect(op.uninstall({ timeout: 500 })).rejects.toThrow('to finish being deleted');
  expect(await op.left()).toHaveLength(op.parts.length);

  await k('label', op.crd, 'b', '-n', 'default', 'stuck-');
  expect(await op.opgen('uninstall', '--purge', '--yes')).toMatchObject({ status: 0 });
  expect(await namesOf('configmaps', '-n', 'default', 'cleaned-a', 'cleaned-b', 'not-own')).toHaveLength(3);
  expect(await finalizersOf('configmap', 'not-own')).toBeUndefined();
  expect([await children(), await op.left(), await namesOf(`crd/${op.crd}`, `namespace/${op.home}`)]).toEqual([
    [],
    [],
    [],
  ]);
});

test('a purge deletes no object that the running replicas do not serve, in the project or outside it', async () => {
  const files = plain(
    "resources: [resource(Widget, { labelSelector: 'tier in (a,b)', fieldSelector: 'metadata.name!=named' })]",
  );
  const widgetImport = "import { Widget } from './generated/example.com/v1/widget.js';\n";
  const op = await project('scoped', { ...files, 'src/operator.ts': widgetImport + files['src/operator.ts'] });
  const of = (name, namespace, tier = 'a') => op.widget(name, { namespace, labels: { tier }, finalizers: [] });
  await op.install([
    of('served', 'default'),
    of('named', 'default'),
    of('other-tier', 'default', 'c'),
    of('unmatched', 'kube-system'),
    of('unselected', 'kube-public'),
  ]);
  await k('annotate', 'crd', op.crd, `opgen.dev/installed-with=${op.home}/scoped`);
  const scope = { namespaces: ['*', '!kube-s*'], namespaceSelector: 'kubernetes.io/metadata.name!=kube-public' };
  const running = await op.run(1, scope);
  await expect.poll(() => finalizersOf(op.crd, 'served')).toEqual([op.finalizer]);
  const others =
    'Widget default/named, Widget default/other-tier, Widget kube-public/unselected, Widget kube-system/unmatched';
  for (const outside of [true, false])
    await expect(op.uninstall({ purge: true, outside })).rejects.toThrow(`does not serve (${others})`);

  await running.stop();
  await expect(op.uninstall({ purge: true, outside: true })).rejects.toThrow(
    `Nothing shows that the operator serves ${others}:`,
  );
  await k('set', 'env', 'deployment/scoped', '-n', op.home, 'OPGEN_NAMESPACE=default');
  await expect(op.uninstall({ purge: true })).rejects.toThrow('Nothing shows that the operator serves');
  expect(await namesOf(op.crd, '-A')).toHaveLength(5);
});

describe('children in another namespace', () => {
  /** Each Widget has as many as its size, and one that it retains. */
  async function parent(name: string, sizes: Record<string, number>) {
    const op = await project(
      name,
      projectFiles(`export const r = on.reconcile(Widget, { owns: [ConfigMap] }, async ({ object, children }) => {
        const child = (end) => ({ metadata: { name: object.metadata.name + '-' + end, namespace: '${name}' } });
        await children.apply(ConfigMap, child('retained'), { retain: true });
        for (let n = 0; n < object.spec.size; n++) await children.apply(ConfigMap, child(n), { keep: true });
      });`),
      { home: 'default' },
    );
    const widgets = Object.entries(sizes).map(([name, size]) => ({
      ...op.widget(name, { finalizers: [] }),
      spec: { size },
    }));
    delete op.definition.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.size.maximum;
    await op.install([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, ...widgets]);
    const running = await op.run();
    const left = async () =>
      (await namesOf('configmaps', '-n', name)).map((it) => it.slice(10)).filter((it) => !it.startsWith('kube-'));
    const total = Object.values(sizes).reduce((sum, size) => sum + size + 1, 0);
    await expect.poll(left, { interval: 500, timeout: 200_000 }).toHaveLength(total);
    const { labels, annotations } = (await get('configmap', 'a-0', '-n', name)).metadata;
    await apply(configMap(name, 'backup', { labels, annotations }));
    return { op, running, left };
  }

  test('go with a purge, however many they are, unless they are retained or copies', async () => {
    const { op, left } = await parent('many', { a: sized(60, 1200) });
    const { lines } = await op.uninstall({ purge: true });
    expect(lines).toContainEqual(expect.stringMatching(/^delete the children.* and (55|1195) more$/));
    expect(await left()).toEqual(['a-retained', 'backup']);
  }, 300_000);

  test('go when no replica runs too, but not on a guess', async () => {
    const { op, running, left } = await parent('alone', { a: 2, b: 1 });
    await running.stop();
    await k('delete', op.crd, 'b', '-n', 'default');
    const { notes } = await op.uninstall();
    expect(notes).toContainEqual(expect.stringMatching(/no replica sees to them: ConfigMap alone\/b-0\.$/));
    await expect(op.uninstall({ purge: true })).rejects.toThrow('Nothing shows whether ConfigMap alone/b-0 should go');
    await k('annotate', 'configmap', 'b-0', '-n', 'alone', 'alone.opgen.dev/opgen-owner-');
    await op.uninstall({ purge: true });
    expect(await left()).toEqual(['a-retained', 'b-0', 'b-retained', 'backup']);
  });

  test("leave no untied Lease of their owner after a purge, and another operator's stays", async () => {
    const { op } = await parent('orphan', { a: 1 });
    const { uid } = (await get(op.crd, 'a', '-n', 'default')).metadata;
    const { apiVersion, kind, metadata } = await get('lease', `orphan.owner.${uid}`, '-n', 'default');
    await apply({
      apiVersion,
      kind,
      metadata: { name: `other.owner.${uid}`, namespace: 'default', labels: metadata.labels },
    });
    // The garbage collector looks for new kinds only every 30 s, so this does its part of the orphaning.
    await k(
      'patch',
      'lease',
      metadata.name,
      '-n',
      'default',
      '--type=merge',
      '-p',
      '{"metadata":{"ownerReferences":null}}',
    );
    await op.uninstall({ purge: true });
    expect((await namesOf('leases', '-n', 'default')).filter((name) => name.endsWith(uid))).toEqual([
      `lease.coordination.k8s.io/other.owner.${uid}`,
    ]);
  });

  test('of an owner that has just been deleted go before a plain uninstall stops the operator', async () => {
    const { op, left } = await parent('late', { a: 1, b: 1 });
    const policy = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'late' } };
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['DELETE'], resources: ['configmaps'] };
    const validations = [{ expression: "request.namespace != 'late'" }];
    await apply(
      {
        ...policy,
        kind: 'ValidatingAdmissionPolicy',
        spec: { matchConstraints: { resourceRules: [rule] }, validations },
      },
      {
        ...policy,
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: 'late', validationActions: ['Deny'] },
      },
    );
    await expect
      .poll(() => k('delete', 'configmap', 'b-0', '-n', 'late', '--dry-run=server').catch(String))
      .toContain('denied');
    await k('delete', op.crd, 'b', '-n', 'default');
    await expect(op.uninstall({ timeout: 500 })).rejects.toThrow('ConfigMap late/b-0 to follow their deleted owners');
    await k('delete', 'validatingadmissionpolicybinding', 'late');
    await op.uninstall();
    expect(await left()).toEqual(['a-0', 'a-retained', 'b-retained', 'backup']);
  });
});

test.skipIf(sized(true, false))('a purge waits for a delete handler that holds no finalizer', async () => {
  const op = await project(
    'unheld',
    projectFiles(`export const d = on.delete(Widget, { finalizer: false }, async ({ api }) => {
      while (!(await api.get(ConfigMap, { name: 'unheld-go', namespace: 'default' }))) await new Promise((r) => setTimeout(r, 200));
      await api.apply(ConfigMap, { metadata: { name: 'unheld-done', namespace: 'default' } });
    });`),
    { home: 'default' },
  );
  await op.install([op.widget('a', { finalizers: [] })]);
  await op.run(1, { leaseDuration: '5s' });
  await expect
    .poll(async () => (await get('lease', 'unheld', '-n', 'default')).metadata.annotations)
    .toHaveProperty(['opgen.dev/checkpoints']);
  const reports = [];
  const purge = op.uninstall({ purge: true, report: (line) => reports.push(line) });
  await expect.poll(() => reports).toContainEqual(expect.stringContaining('Waiting for the delete handlers'));
  expect(await op.left()).toHaveLength(op.parts.length);
  await apply(configMap('default', 'unheld-go'));
  await purge;
  expect(await namesOf('configmap', 'unheld-done', '-n', 'default')).toHaveLength(1);
});

test.skipIf(lacks('script'))('on a terminal, a purge takes the name of the operator for an answer', async () => {
  const op = await project('ask', plain(), { home: 'default' });
  await apply(op.definition);
  const answering = (answer: string) => {
    const env = {
      ...process.env,
      NODE: process.execPath,
      OPGEN: join(checkout, 'bin/opgen.js'),
      KUBECONFIG: plane.kubeconfig,
    };
    return launch('sh', ['-c', `echo ${answer} | script -qec '"$NODE" "$OPGEN" uninstall --purge' /dev/null`], {
      cwd: op.root,
      env,
    });
  };
  expect([await answering('y').ended, await namesOf('crd', op.crd)]).toEqual([1, [expect.any(String)]]);
  const agreed = answering('ask');
  expect([await agreed.ended, await namesOf('crd', op.crd)]).toEqual([0, []]);
  expect(agreed.output).toContain("The namespace default stays: it is the cluster's own");
});

test('it refuses, and changes nothing, where it would have to guess', async () => {
  const op = await project('guess', plain());
  await op.install([op.widget('a')]);
  const refuses = (options: object, message: string) => expect(op.uninstall(options)).rejects.toThrow(message);
  const whileThere = async (objects: object[], options: object, message: string) => {
    await apply(...objects);
    await refuses(options, message);
    await kubectl(plane, ['delete', '--wait=false', '-f', '-'], objects.map(toYaml).join('---\n'));
  };

  await refuses({ homeNamespace: 'default' }, 'Pass --home-namespace guess-home');
  await refuses({ prefix: 'other.opgen.dev' }, 'Pass --prefix guess.opgen.dev');
  await refuses({ purge: true, outside: true }, "Only the operator's project");
  await refuses({ purge: true }, 'No replica is running');
  await refuses({ purge: true, namespaces: ['team-*'] }, 'does not serve (Widget default/a)');

  const deployment = structuredClone(op.parts.find(({ kind }) => kind === 'Deployment'));
  deployment.metadata.namespace = 'default';
  await whileThere([deployment], {}, 'guess is also installed in default');
  deployment.metadata.name = 'web';
  deployment.spec.template.spec.containers[0].env = [];
  await whileThere([deployment], { name: 'web', homeNamespace: 'default' }, "not an opgen operator's");

  const other = await project('second', plain("prefix: 'guess.opgen.dev'"), {
    group: 'guess.example',
    home: 'default',
  });
  // With one prefix, the two share their webhook configurations.
  const theirs = other.parts.filter(({ kind }) => !kind.endsWith('WebhookConfiguration'));
  await whileThere(theirs, {}, 'The operator second in default has the prefix');
  delete other.parts[0].metadata.annotations;
  await whileThere(theirs, { purge: true }, 'the operator second in default watches it');

  await k('annotate', 'crd', op.crd, 'meta.helm.sh/release-name=theirs');
  await refuses({ purge: true }, 'installed with the Helm release theirs');
  await k('annotate', 'crd', op.crd, 'meta.helm.sh/release-name-');
  await apply(op.widget('b', { finalizers: ['kopf.zalando.org/KopfFinalizerMarker'] }));
  await refuses({ purge: true }, 'KopfFinalizerMarker, is on Widget default/b');

  expect(await op.left()).toHaveLength(op.parts.length);
  expect((await get(op.crd, 'a', '-n', 'default')).metadata).not.toHaveProperty('deletionTimestamp');
  expect(await finalizersOf(op.crd, 'a')).toEqual([op.finalizer]);
});

test("it leaves a namesake that is not the operator's", async () => {
  const op = await project('namesake', plain());
  const labels = { 'app.kubernetes.io/name': 'namesake' };
  const clientConfig = { service: { name: 'theirs', namespace: 'default' } };
  const webhook = { name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] };
  await apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'namesake', namespace: 'default', labels } },
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'namesake.opgen.dev' },
      webhooks: [webhook],
    },
  );
  expect((await op.uninstall({ homeNamespace: 'default' })).lines).toEqual([]);
});

describe('a kind with a conversion webhook', () => {
  /** v2 is the version that discovery prefers, and v1 the one that is stored. */
  function converting() {
    const files = fullProject();
    return Object.fromEntries(
      Object.entries(files).map(([path, text]) => [
        path,
        typeof text === 'string' ? text.replaceAll('v1beta1', 'v2') : text,
      ]),
    );
  }
  const deleteParts = (op) => kubectl(plane, ['delete', '-f', '-'], op.parts.map(toYaml).join('---\n'));

  test('is not left unreadable, and once the operator is gone its finalizers still come off', async () => {
    const op = await project('convert', converting());
    await op.install([op.widget('a'), op.widget('b'), op.widget('c', {}, 'v2')]);
    await expect(op.uninstall()).rejects.toThrow('would be unreadable as v2');
    expect(await op.left()).toHaveLength(op.parts.length);

    // The webhook configurations stay, with nothing behind them.
    await k('delete', 'deployment,service', '--all', '-n', op.home);
    expect(await op.opgen('remove-finalizers', `${op.crd}/a`)).toMatchObject({
      status: 0,
      stdout: 'Widget default/a is released\n',
    });
    const { lines, notes } = await op.uninstall({ outside: true });
    expect(lines.slice(0, 3)).toEqual([
      'delete MutatingWebhookConfiguration convert.opgen.dev',
      'delete ValidatingWebhookConfiguration convert.opgen.dev',
      `take ${op.finalizer} off 2 objects: Widget default/b, Widget default/c`,
    ]);
    expect(notes).toEqual([expect.stringContaining('only its version v1 works')]);
    const { items } = await get('widgets.v1.convert.example', '-A');
    expect(items.map(({ metadata, spec }) => [metadata.finalizers, spec.size])).toEqual(Array(3).fill([undefined, 1]));
    expect(await op.left()).toEqual([]);
  });

  test('with objects in an older version, is converted by no guess unless it is being deleted', async () => {
    const op = await project('stored', converting());
    await op.install([op.widget('a', {}, 'v2')], 'v2');
    await deleteParts(op);
    const refused = await op.opgen('remove-finalizers', '--all');
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining(`opgen migrate ${op.crd}`) });
    expect((await get('crd', op.crd)).spec.conversion.strategy).toBe('Webhook');

    await k('delete', 'crd', op.crd, '--wait=false');
    expect(await op.opgen('remove-finalizers', '--all')).toMatchObject({
      status: 0,
      stdout: 'Widget default/a is released\n',
    });
    await expect.poll(() => namesOf('crd', op.crd), { interval: 250 }).toEqual([]);
  });

  test.skipIf(!controllerManager)('is purged after a kubectl delete of both files that hangs', async () => {
    const op = await project('hung', converting());
    await op.install([op.widget('a', {}, 'v2')], 'v2');
    await k('delete', `crd/${op.crd}`, `namespace/${op.home}`, '--wait=false');
    await k('delete', 'clusterrolebinding', 'opgen:hung');
    const { warnings } = await op.uninstall({ purge: true });
    expect(warnings).toEqual([expect.stringContaining('the delete handlers will not run')]);
    expect([await op.left(), await namesOf(`crd/${op.crd}`, `namespace/${op.home}`)]).toEqual([[], []]);
  });
});
