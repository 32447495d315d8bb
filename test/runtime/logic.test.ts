import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import fc from 'fast-check';
import { ABSENT, allOf, anyOf, defineOperator, not, on, PRESENT, resource, TemporaryError } from 'opgen';
import { ConfigMap, Service } from 'opgen/k8s';
import { describe, expect, test } from 'vitest';
import { BoundedMap } from '../../runtime/common/bounded-map.js';
import { Line } from '../../runtime/common/line.js';
import { resolveSettings, settingsFromFlags } from '../../runtime/common/settings.js';
import { parseDuration } from '../../runtime/common/time.js';
import { covers } from '../../runtime/diff/covers.js';
import { diff } from '../../runtime/diff/diff.js';
import { clone, cloneParsed, equal } from '../../runtime/diff/json.js';
import { segmentsOf, valueAt, withValueAt } from '../../runtime/diff/path.js';
import { definitionOf } from '../../runtime/handlers/definition.js';
import { failurePolicy, retryDelay } from '../../runtime/handlers/failure.js';
import { passes } from '../../runtime/handlers/filter.js';
import { findTarget } from '../../runtime/kube/kubeconfig.js';
import { namespaceScope } from '../../runtime/watch/namespaces.js';
import { scratch } from '../support/scratch.js';

const nothing = () => {};

describe('durations', () => {
  test.each([
    ['30s', 30_000],
    ['1h30m', 5_400_000],
    ['250ms', 250],
    ['1.5d', 129_600_000],
    ['0s', 0],
  ])('%s', (text, ms) => expect(parseDuration(text, 'x')).toBe(ms));
  test.each([30, '30', '', '1 h', '-1s', '5 minutes', '1s!'])('%j is refused', (text) =>
    expect(() => parseDuration(text, 'every')).toThrow('every must be a duration with a unit'),
  );

  test.each([
    [{}, new Error(), 1, 1000],
    [{}, new Error(), 4, 8000],
    [{}, new Error(), 5000, 300_000],
    [{ backoff: '10m' }, new Error(), 3, 600_000],
    [{ backoff: { max: '100ms' } }, new Error(), 1, 100],
    [{}, new TemporaryError('', { delay: '7s' }), 9, 7000],
    [{ attempts: 2 }, new TemporaryError('', { delay: '7s' }), 2, undefined],
  ])('the wait under %j: %#', (options, error, attempt, wait) =>
    expect(retryDelay(failurePolicy(options, 'x'), error, attempt, 0)).toBe(wait),
  );
});

describe('diffs and paths', () => {
  test.each([
    [{ a: 1 }, { a: 1, b: null }, []],
    [{ a: { b: 1, c: 1 } }, { a: { b: 2, d: 0 } }, ['change a/b', 'remove a/c', 'add a/d']],
    [{ list: [1, { a: 1 }] }, { list: [1, { a: 2 }] }, ['change list']],
    [{}, { constructor: '' }, ['add constructor']],
  ])('%j to %j', (from, to, expected) =>
    expect(diff(from, to).map(({ op, path }) => `${op} ${path.join('/')}`)).toEqual(expected),
  );

  test('applying a diff gives the other side', () => {
    const key = fc.constantFrom('a', 'b', 'a.b', '__proto__', 'constructor');
    const { object } = fc.letrec((tie) => ({
      object: fc.dictionary(key, fc.oneof({ maxDepth: 3 }, fc.constantFrom(0, '', false, null, [1]), tie('object'))),
    }));
    const property = fc.property(object.map(clone), object.map(clone), (from, to) => {
      const changes = diff(from, to);
      expect(changes.length === 0).toBe(equal(from, to));
      expect(
        equal(
          changes.reduce((value, change) => withValueAt(value, change.path, change.to), from),
          to,
        ),
      ).toBe(true);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  const object = {
    metadata: { labels: { 'a.b/c': '' } },
    list: [
      { type: 'A', n: 0 },
      { type: 'B', n: null },
    ],
  };
  test.each([
    ['metadata.labels.a.b/c', ''],
    [['list', { type: 'A' }, 'n'], 0],
    [['list', 1, 'n'], undefined],
    ['list.length', undefined],
    ['metadata.toString', undefined],
  ])('the value at %j', (path, value) => expect(valueAt(object, segmentsOf(path))).toBe(value));

  test.each([
    [{ a: 1, b: 2 }, { a: 1 }, true],
    [{}, { env: [], name: '' }, true],
    [{ args: ['a', 'b'] }, { args: ['a'] }, false],
    [{ replicas: 1 }, { replicas: 0 }, false],
    [{ selector: { a: '1', b: '2' } }, { selector: { a: '1' } }, false],
    [{}, { automountServiceAccountToken: false }, false],
    [{}, { emptyDir: {} }, false],
  ])('%j covers %j: %s', (live, wanted, expected) => expect(covers(live, wanted)).toBe(expected));
});

test('the quick copy is the JSON copy, and shares nothing', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(0, '', false, null, undefined),
      fc.array(tie('value')),
      fc.dictionary(fc.constantFrom('a', 'b', '__proto__', 'constructor'), tie('value')),
    ),
  }));
  const parts = (node) => (node && typeof node === 'object' ? [node, ...Object.values(node).flatMap(parts)] : []);
  const property = fc.property(value, (original) => {
    const copy = cloneParsed(original);
    expect(parts(copy).map(Object.keys)).toEqual(parts(clone(original)).map(Object.keys));
    expect(JSON.stringify(copy)).toBe(JSON.stringify(original));
    expect(parts(copy).some((part) => parts(original).includes(part))).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a bounded map forgets the key that came first', () => {
  const map = new BoundedMap(2).set('a', 1).set('b', 2).set('a', 3);
  expect(Object.fromEntries(map)).toEqual({ a: 3, b: 2 });
  expect(Object.fromEntries(map.set('c', 4))).toEqual({ b: 2, c: 4 });
});

test('a line serves in the order of a list without repeats', () => {
  const move = fc.tuple(fc.constantFrom('add', 'add', 'add', 'take', 'take', 'delete', 'clear'), fc.nat(20));
  const property = fc.property(fc.array(move, { size: 'large' }), (moves) => {
    const line = new Line();
    let list = [];
    for (const [verb, item] of moves) {
      const result = line[verb](item);
      if (verb === 'take') expect(result).toBe(list.shift());
      else if (verb === 'add') list = [...new Set([...list, item])];
      else list = list.filter((other) => verb === 'delete' && other !== item);
    }
    expect([...line]).toEqual(list);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

describe('tests and scopes', () => {
  test.each([
    [PRESENT, ['', false, 0], [undefined]],
    [ABSENT, [undefined], ['', false, 0]],
    [{ a: [1] }, [{ a: [1] }], [{ a: [2] }, undefined]],
    [anyOf('a', ABSENT), ['a', undefined], ['b']],
    [allOf(PRESENT, not('a', 'b')), ['c'], ['a', 'b', undefined]],
  ])('test %#', (check, passing, failing) =>
    expect([...passing, ...failing].filter((value) => passes(check, value))).toEqual(passing),
  );

  test('an async predicate is an error, not a pass', () => expect(() => passes(async () => false, 1)).toThrow('async'));

  test.each([
    [[], undefined, ['a', 'ab', 'kube-system']],
    [['a', 'ab', '!ab'], ['a'], ['a']],
    [['a?'], undefined, ['ab']],
    [['!kube-*'], undefined, ['a', 'ab']],
  ])('namespaces %j', (globs, names, served) => {
    const scope = namespaceScope(globs);
    expect([scope.names, ['a', 'ab', 'kube-system'].filter(scope.includes)]).toEqual([names, served]);
  });
});

describe('settings', () => {
  const resolve = (env, flags = []) =>
    resolveSettings({ name: 'op', concurrency: 1, priority: 1, logLevel: 'warn' }, env, settingsFromFlags(flags));

  test('a flag beats a variable, which beats code', () => {
    const settings = resolve({ OPGEN_CONCURRENCY: '2', OPGEN_PRIORITY: '2', OPGEN_NAME: 'other' }, [
      '--concurrency=3',
      '--namespace',
      'a',
      '--namespace=b,c*',
    ]);
    expect(settings).toMatchObject({
      concurrency: 3,
      priority: 2,
      logLevel: 'warn',
      namespaces: ['a', 'b', 'c*'],
      prefix: 'other.opgen.dev',
      homeNamespace: 'op-system',
    });
    expect(() => settings.namespaces.push('d')).toThrow(TypeError);
  });

  test("a pod gets JSON logs and a health port, and Kubernetes' service variables are no settings", () => {
    const env = {
      KUBERNETES_SERVICE_HOST: 'cluster',
      OPGEN_WEBHOOK_PORT: 'tcp://cluster:443',
      OPGEN_WEBHOOK_SERVICE_PORT: '443',
    };
    expect(resolve(env)).toMatchObject({ logFormat: 'json', healthPort: 8080, webhookPort: undefined });
  });

  test.each([
    [{ OPGEN_PRIORTY: '1' }, [], 'OPGEN_PRIORTY is no setting'],
    [{ OPGEN_STANDALONE: 'maybe' }, [], 'OPGEN_STANDALONE must be true or false, not "maybe"'],
    [{}, ['--verbose'], "Unknown option '--verbose'"],
    [{}, ['--health-port=http'], '--health-port must be a whole number from 0 to 65535'],
    [{}, ['--name=My_Operator'], '--name must be up to 52 lower-case letters'],
  ])('%j %j is refused', (env, flags, message) => expect(() => resolve(env, flags)).toThrow(message));
});

describe('definitions', () => {
  const operator = (handlers, config = {}) => defineOperator({ name: 'op', handlers, ...config });

  test('exports name their handlers, which keep the order written', () => {
    const [z, a] = [on.create(ConfigMap, nothing), on.create(ConfigMap, { id: 'given' }, nothing)];
    expect(definitionOf(operator([{ a, helper: nothing, z }, { again: z }])).handlers.map(({ id }) => id)).toEqual([
      'z',
      'given',
    ]);
  });

  test('a change after the definition is an error', () => {
    const config = { name: 'op', handlers: [] };
    defineOperator(config);
    expect(() => Object.assign(config, { concurrency: 1 })).toThrow(TypeError);
  });

  test.each([
    [() => operator([], { namespace: 'a' }), 'defineOperator has no option "namespace"'],
    [() => operator([on.create(ConfigMap, nothing)]), 'has no name'],
    [
      () => operator([{ a: on.create(ConfigMap, nothing) }, { a: on.update(ConfigMap, nothing) }]),
      'Two handlers for configmaps have the id "a"',
    ],
    [() => operator([], { resources: [resource(ConfigMap, { store: 'status' })] }), 'no status subresource'],
    [() => operator([], { resources: [resource(Service), resource(Service)] }), 'services twice'],
    [() => on.create(ConfigMap, { field: 'data.a', to: 'x' }, nothing), 'on.create(ConfigMap) has no option "to"'],
    [() => on.update(ConfigMap, { to: 'x' }, nothing), 'need a field'],
    [() => on.update(ConfigMap, { labels: { a: undefined } }, nothing), 'use ABSENT'],
    [() => on.timer(ConfigMap, { every: 30 }, nothing), 'every in on.timer(ConfigMap) must be a duration'],
    [() => on.reconcile(ConfigMap, { prune: true }, nothing), 'prune needs'],
    [() => on.create(undefined, nothing), 'on.create takes a kind'],
  ])('a mistake is named: %#', (define, message) => expect(define).toThrow(message));
});

describe('kubeconfigs', () => {
  const config = (name, user = {}) => ({
    'current-context': name,
    contexts: [{ name, context: { cluster: 'same', user: name } }],
    clusters: [{ name: 'same', cluster: { server: `https://127.0.0.1:1/${name}`, 'certificate-authority': 'ca.crt' } }],
    users: [{ name, user }],
  });

  test('of several files the first to have a name wins, and paths are relative to their file', async () => {
    const folder = scratch({
      'a/config': config('a'),
      'b/config': config('b', { tokenFile: 'token', 'as-groups': ['ops'] }),
    });
    const KUBECONFIG = ['missing', 'a/config', 'b/config'].map((path) => join(folder, path)).join(delimiter);
    expect(await findTarget({ context: 'b' }, { KUBECONFIG })).toMatchObject({
      server: 'https://127.0.0.1:1/a',
      ca: { file: join(folder, 'a/ca.crt') },
      tokenFile: join(folder, 'b/token'),
      impersonate: { 'Impersonate-Group': ['ops'] },
    });
    await expect(findTarget({ context: 'c' }, { KUBECONFIG })).rejects.toThrow('it has no context "c"');
  });

  test('a broken one is named, and not quoted', async () => {
    const kubeconfig = join(scratch(), 'config');
    writeFileSync(kubeconfig, 'users:\n- user: {token: secret-token\n  name: ]');
    const { message } = await findTarget({ kubeconfig }, {}).catch((error) => error);
    expect(message).toContain(`${kubeconfig} cannot be read`);
    expect(message).not.toContain('secret-token');
  });
});
