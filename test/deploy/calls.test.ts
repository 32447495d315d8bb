import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Call, Findings } from '../../generator/deploy/code/call.js';
import { findCalls } from '../../generator/deploy/code/find-calls.js';
import { temporaryFolder } from '../../runtime/testing/leash.js';
import { writeTree } from '../support/scratch.js';

const head = `import { type Api, type Context, type Kind, type KubeObject, defineKind, on } from 'opgen';
import { ConfigMap, Deployment, Node, Secret, Service } from 'opgen/k8s';\n`;
const handler = (body: string, kind = 'Service') =>
  `export const h = on.reconcile(${kind}, async ({ api, children, object, patch, setCondition, each }) => { ${body} });`;
const ready = `{ type: 'Ready', status: true, reason: 'Up' }`;
const read = (name = 'read') =>
  `function ${name}<T extends KubeObject>(api: Api, kind: Kind<T>) { return api.list(kind); }`;

/** Source, and the method and kinds of each call in it. `?` is a kind that must be reported. */
const kindCases: Record<string, [string, ...string[]]> = {
  'each method': [
    handler(`api.get(Secret, object.metadata); api.list(Node); api.create(ConfigMap, {}); api.apply(Service, {});
      api.patch(Deployment, object.metadata, {}); api.delete(Secret, object.metadata);
      children.apply(ConfigMap, {}); children.ensure(Secret, 'a', () => ({}));`),
    ...['api.get secrets', 'api.list nodes', 'api.create configmaps', 'api.apply services', 'api.patch deployments'],
    ...['api.delete secrets', 'children.apply configmaps', 'children.ensure secrets'],
  ],
  'each call on a subresource': [
    handler(`api.evict(object.metadata); api.scale(Deployment, object.metadata, 1); api.token(object.metadata);
      api.logs(object.metadata); api.exec(object.metadata, ['ls']); /a/.exec('a');`),
    ...['api.evict pods', 'api.scale deployments', 'api.token serviceaccounts', 'api.logs pods', 'api.exec pods'],
  ],
  'a call with no kind, on what is only named like the client': ['export const f = (api: any) => api.token();'],
  'the same names on other things': [
    `const api = { get: (kind: unknown) => kind, list: () => [] }; api.get(Secret); api.list();
     new Map().get(Secret); const patch = (value: unknown) => value; patch({ status: 1 });`,
  ],
  'a kind that is only mentioned': [handler('console.log(Secret, "api.get(Secret)"); // api.list(Node)')],
  'a context under any name': [
    'export const h = on.create(Service, (ctx) => { const k = ctx.api; const { list: all } = k; all(Node); k?.["list"](Secret); });',
    'api.list nodes',
    'api.list secrets',
  ],
  'a renamed import and a namespace import': [
    `import { Pod as P } from 'opgen/k8s'; import * as k8s from 'opgen/k8s'; ${handler('api.list(P); api.list(k8s.Job);')}`,
    'api.list pods',
    'api.list jobs',
  ],
  'kinds that are taken out of a namespace import': [
    `import * as kinds from './lib/kinds.js'; const { Monitor, Task: T } = kinds; const pick = (from: typeof kinds) => from['Monitor'];
     ${handler('api.list(Monitor); api.list(T); api.list(pick(kinds));')}`,
    'api.list monitors.example.com',
    'api.list jobs',
    'api.list monitors.example.com',
  ],
  'a generic helper, two deep': [
    `${read()} const outer = <T extends KubeObject>(k: Kind<T>, a: Api) => read(a, k); ${handler('outer(Secret, api); read(api, Node);')}`,
    'api.list nodes,secrets',
  ],
  'a helper that calls itself': [
    `function again(api: Api, kind: Kind): unknown { return api.list(kind).catch(() => again(api, kind)); } ${handler('again(api, Secret)')}`,
    'api.list secrets',
  ],
  'options with a default': [
    `const f = ({ api, kind = Node }: { api: Api; kind?: Kind }) => api.list(kind); ${handler('f({ api }); f({ api, kind: Secret })')}`,
    'api.list nodes,secrets',
  ],
  'a class': [
    `class Store { constructor(private api: Api, private kind: Kind) {} all() { return this.api.list(this.kind); }
       some(kind: Kind) { return this.api.list(kind); } } ${handler('new Store(api, Secret).some(Node)')}`,
    'api.list secrets',
    'api.list nodes',
  ],
  'a method called through an interface': [
    `interface Reader { of(kind: Kind): unknown } class Live implements Reader { constructor(private api: Api) {} of(kind: Kind) { return this.api.list(kind); } }
     ${handler('const live = new Live(api); live.of(Node); const r: Reader = live; r.of(Secret);')}`,
    'api.list nodes,secrets',
  ],
  'a field that a subclass replaces': [
    `class Base { subject: Kind = Secret; run(api: Api) { return api.list(this.subject); } }
     export class Other extends Base { subject: Kind = Node; }`,
    'api.list ?',
  ],
  'loops and callbacks': [
    handler(`const kinds: Kind[] = [Secret, ...[Node]]; for (const kind of kinds) api.list(kind);
      kinds.map((kind) => api.list(kind)); each('k', [ConfigMap] as Kind[], { key: (k) => k.plural }, (kind) => api.list(kind));`),
    'api.list nodes,secrets',
    'api.list nodes,secrets',
    'api.list configmaps',
  ],
  'a table, a choice and a result': [
    `const table: Record<string, Kind> = { a: Secret, b: Node }; const pick = (x: boolean): Kind => { if (x) return Service; return ConfigMap; };
     ${handler('api.list(table[object.kind]!); api.list(object ? Secret : table.b!); api.list(pick(true));')}`,
    'api.list nodes,secrets',
    'api.list nodes,secrets',
    'api.list configmaps,services',
  ],
  'a variable that is assigned again': [
    handler('let kind: Kind = Secret; if (object) kind = Node; api.list(kind);'),
    'api.list nodes,secrets',
  ],
  'an untyped kind': [
    `const group = 'acme.io'; const Thing = defineKind({ group, version: 'v1', plural: 'things' }); ${handler('api.list(Thing)')}`,
    'api.list things.acme.io',
  ],
  'only a type to go by': [
    'export const f = (api: Api, kind: typeof Secret | typeof Node) => api.list(kind as typeof Secret | typeof Node);',
    'api.list nodes,secrets',
  ],
  'code without types': [
    `function f(client: any) { client.list(Secret); } export const g = (api: any) => api.list(Node); ${handler('f(api)')}`,
    'api.list secrets',
    'api.list nodes',
  ],
  'a narrow interface of its own': [
    `const f = (reader: { list(kind: never): unknown }) => reader.list(Secret as never); ${handler('f(api)')}`,
    'api.list secrets',
  ],
  'a kind made at run time': [
    handler(`api.list(defineKind({ group: '', version: 'v1', plural: object.metadata.name }))`),
    'api.list ?',
  ],
  'one known caller and one unknown': [
    `${read()} ${handler('read(api, Secret); read(api, JSON.parse(object.kind));')}`,
    'api.list ?',
  ],
  'a list that grows': [
    handler('const kinds: Kind[] = [Secret]; kinds.push(Node); for (const kind of kinds) api.list(kind);'),
    'api.list ?',
  ],
  'a helper that escapes': [
    `${read()} ${handler('read(api, Secret); Reflect.apply(read, null, [api, Node]);')}`,
    'api.list ?',
  ],
  'a helper that nothing calls': [`export ${read()}`, 'api.list ?'],
  'a method as a value': [handler('api.list.call(api, Secret)'), 'api.list ?'],
  "the object's own writes": [
    handler(`patch({ metadata: {} }); setCondition(${ready}); [${ready}].forEach(setCondition);`, 'Deployment'),
    'patch deployments',
    'setCondition deployments',
    'setCondition deployments',
  ],
  'setCondition in a shared helper': [
    `function mark({ setCondition }: Pick<Context, 'setCondition'>) { setCondition(${ready}); }
     export const a = on.create(Service, mark), b = on.timer(Node, { every: '1s' }, (context) => mark(context));`,
    'setCondition nodes,services',
  ],
  'a factory of handlers': [
    `const make = (kind: Kind) => on.create(kind, (c) => c.setCondition(${ready})); export const all = [Node, Service].map(make);`,
    'setCondition nodes,services',
  ],
  'a wrapped handler': [
    `const timed = (fn: (c: Context) => unknown) => (c: Context) => fn(c);
     export const h = on.create(Node, timed(({ setCondition }) => setCondition(${ready})));`,
    'setCondition nodes',
  ],
  'a context known by its type': [
    `export const f = ({ setCondition }: Context<Service>) => setCondition(${ready});`,
    'setCondition services',
  ],
  'a context of any kind': [`export const f = (c: Context) => c.setCondition(${ready});`, 'setCondition ?'],
};

const named = (name: string) => ({ is: 'named', name });
const detailCases: Record<string, [string, Partial<Record<keyof Call, unknown>>]> = {
  'a spelt-out name': [
    handler(`const name = 'ca'; api.get(Secret, { name, namespace: 'kube-system' })`),
    { names: ['ca'], namespaces: [named('kube-system')] },
  ],
  'a computed name': [
    handler(`api.get(Secret, { name: object.kind ? 'a' : object.kind })`),
    { names: undefined, namespaces: [{ is: 'omitted' }] },
  ],
  'a name that is added to': [
    handler(`let name = 'a'; name += object.kind; api.get(Secret, { name })`),
    { names: undefined },
  ],
  'a name that a spread may replace': [
    handler(`api.get(Secret, { name: 'a', ...object.metadata })`),
    { names: undefined },
  ],
  'a name in an object that changes': [
    handler(`const c = { name: 'a' }; c.name = object.kind; api.get(Secret, { name: c.name })`),
    { names: undefined },
  ],
  'a name in an object that is lent out': [
    `const rename = (c: { name: string }) => { c.name = 'b'; }; ${handler(`const c = { name: 'a' }; rename(c); api.get(Secret, { name: c.name })`)}`,
    { names: undefined },
  ],
  'no name for a create': [handler(`api.create(Secret, { metadata: { name: 'a' } })`), { names: undefined }],
  'a namespace that may be missing': [
    `const f = (api: Api, namespace?: string) => api.list(Secret, { namespace }); ${handler(`f(api, 'a'); f(api);`)}`,
    { namespaces: [{ is: 'omitted' }, named('a')] },
  ],
  "the object's namespace": [
    handler('const { namespace } = object.metadata; children.apply(Secret, { metadata: { namespace } })'),
    { namespaces: [{ is: "the object's" }] },
  ],
  'the same, for another owner': [
    handler('children.apply(Secret, { metadata: { namespace: object.metadata.namespace } }, { owner: object })'),
    { namespaces: [{ is: 'unknown' }] },
  ],
  'the home namespace': [
    'export const h = on.startup(({ api, settings }) => api.list(Secret, { namespace: settings.homeNamespace }));',
    { namespaces: [{ is: 'home' }] },
  ],
  'a patch of status': [handler('patch({ status: {} })'), { touches: { status: true, rest: false } }],
  'a patch of the rest': [
    handler('api.patch(Service, object.metadata, { spec: {} })'),
    { touches: { status: false, rest: true } },
  ],
  'a patch built in steps': [
    handler('const p: Parameters<typeof patch>[0] = { spec: {} }; p.status = {}; patch(p)'),
    { touches: { status: true, rest: true } },
  ],
};

const folder = temporaryFolder('calls');
const root = realpathSync(folder.path);
const fileOf = (name: string) => `src/${name.replace(/\W+/g, '-')}.ts`;
const files = {
  ...Object.fromEntries(
    Object.entries({ ...kindCases, ...detailCases }).map(([name, [text]]) => [fileOf(name), head + text]),
  ),
  'src/lib/read.ts': `${head}\n\nexport default ${read()}`,
  'src/lib/index.ts': `export { default as fetchAll } from './read.js'; export { Job as Task } from 'opgen/k8s';`,
  'src/lib/kinds.ts': `${head}export { Job as Task } from 'opgen/k8s'; export ${read()}
    export const Monitor = defineKind({ group: 'example.com', version: 'v1', plural: 'monitors' });`,
  'src/unpacks.ts': `${head}import * as lib from './lib/kinds.js'; const { read: all } = lib;
    ${handler('lib.read(api, Node); all(api, Secret);')}`,
  'src/user.ts': `${head}import * as lib from '@/lib/index.js'; import { sync } from 'vendor';
    ${handler('lib.fetchAll(api, lib.Task); sync(api); sync(object);')}`,
  'src/plain.js': `import { on } from 'opgen'; import { Pod } from 'opgen/k8s';
    const f = (c) => c.api.list(Pod); export const h = on.startup((c) => f(c));`,
};
const find = () =>
  findCalls(
    root,
    Object.keys(files).map((path) => join(root, path)),
  );
let found: Findings;

beforeAll(() => {
  writeTree(root, {
    ...files,
    'tsconfig.json': { compilerOptions: { paths: { '@/*': ['./src/*'] } } },
    'node_modules/vendor/index.d.ts': 'export declare function sync(value: unknown): void;',
  });
  found = find();
});
afterAll(folder.remove);

const callsIn = (file: string, { calls } = found) => calls.filter((call) => call.file === file);
const brief = ({ method, kinds }: Call) => {
  const names = kinds?.map(({ plural, group }) => (group.includes('.') ? `${plural}.${group}` : plural));
  return `${method} ${names ? [...new Set(names)].sort() : '?'}`;
};

test.each(Object.entries(kindCases))('kinds: %s', (name, [, ...expected]) => {
  expect(callsIn(fileOf(name)).map(brief)).toEqual(expected);
});

test.each(Object.entries(detailCases))('details: %s', (name, [, expected]) => {
  expect(callsIn(fileOf(name))).toMatchObject([expected]);
});

test('follows a helper and a kind through other files, re-exports and an import alias', () => {
  expect(callsIn('src/lib/read.ts').map((call) => [call.line, brief(call)])).toEqual([[5, 'api.list jobs']]);
});

test('counts the calls of a helper that is taken out of a namespace import', () => {
  expect(callsIn('src/lib/kinds.ts').map(brief)).toEqual(['api.list nodes,secrets']);
});

test('reads JavaScript too', () => {
  expect(callsIn('src/plain.js').map(brief)).toEqual(['api.list pods']);
});

test('notices where the API client goes into a package', () => {
  expect(found.handovers).toEqual([{ file: 'src/user.ts', line: 4, callee: 'sync' }]);
});

test('a second reading sees an edit, and nothing else changes', () => {
  writeTree(root, { 'src/lib/index.ts': files['src/lib/index.ts'].replace('Job', 'CronJob') });
  const again = find();
  expect(callsIn('src/lib/read.ts', again).map(brief)).toEqual(['api.list cronjobs']);
  const others = ({ calls }: Findings) => calls.filter(({ file }) => file !== 'src/lib/read.ts');
  expect(others(again)).toEqual(others(found));
});
