import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import fc from 'fast-check';
import { ABSENT, allOf, anyOf, defineOperator, not, on, PRESENT, resource, TemporaryError } from 'opgen';
import { ConfigMap, Service } from 'opgen/k8s';
import { describe, expect, test, vi } from 'vitest';
import { BoundedMap } from '../../runtime/common/bounded-map.js';
import { Line } from '../../runtime/common/line.js';
import { resolveSettings, settingsFromFlags } from '../../runtime/common/settings.js';
import { parseDuration } from '../../runtime/common/time.js';
import { findTarget } from '../../runtime/connect.js';
import { diff } from '../../runtime/diff/diff.js';
import { clone, cloneParsed, equal } from '../../runtime/diff/json.js';
import { segmentsOf, valueAt, withValueAt } from '../../runtime/diff/path.js';
import { covers } from '../../runtime/features/children/covers.js';
import { definitionOf } from '../../runtime/handlers/definition.js';
import { failurePolicy, retryDelay } from '../../runtime/handlers/failure.js';
import { passes } from '../../runtime/handlers/filter.js';
import { nextRunOf } from '../../runtime/handlers/returned.js';
import { ApiError, isLasting } from '../../runtime/kube/api-error.js';
import { handoverAtTakeover } from '../../runtime/plan/handover.js';
import { realAnnotations } from '../../runtime/state/bookkeeping.js';
import { namespaceScope } from '../../runtime/watch/namespaces.js';
import { Store } from '../../runtime/watch/store.js';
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
  ])('the wait under %j: %#', (options, error, attempt, wait) => {
    const random = vi.spyOn(Math, 'random').mockReturnValue(0);
    const delay = retryDelay(failurePolicy(options, 'x'), error, attempt);
    random.mockRestore();
    expect(delay).toBe(wait);
  });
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
    expect(message).toContain(`${kubeconfig}:3:`);
    expect(message).not.toContain('secret-token');
  });
});

describe('what a handler returns', () => {
  test.each([
    [{ type: 'reconcile' }, { waiting: 'a' }, 'a', undefined],
    [{ type: 'reconcile' }, { requeueAfter: '-1s' }, undefined, 0],
    [{ type: 'delete' }, { waiting: 'a' }, 'a', 30_000],
    [{ type: 'delete' }, { requeueAfter: '0s' }, 'for the time in its requeueAfter', 100],
    [{ type: 'timer', every: 5000 }, { waiting: 'a' }, 'a', 5000],
    [{ type: 'timer', every: 5000 }, { requeueAfter: '50s' }, undefined, 50_000],
    [{ type: 'daemon' }, { requeueAfter: '1s' }, undefined, 1000],
    [{ type: 'event' }, { waiting: undefined }, undefined, undefined],
    [{ type: 'create' }, { id: 7, waitTime: 3 }, undefined, undefined],
    [{ type: 'delete' }, false, undefined, undefined],
  ])('is obeyed: %j returns %j', (handler, value, waiting, requeueIn) =>
    expect(nextRunOf(handler, value, 0)).toEqual({ waiting, requeueIn }),
  );

  test.each([
    [{ waiting: true }, 'waiting must be a text'],
    [{ requeueAfter: 30 }, 'requeueAfter'],
    [{ requeue: true }, 'It returned "requeue"'],
    [{ wait: 'in use' }, 'It returned "wait"'],
    [{ waiting: 'a', after: '1s' }, 'It returned "after"'],
    [new TemporaryError('not yet'), 'not yet'],
  ])('or fails it: %j', (value, message) => expect(() => nextRunOf({ type: 'delete' }, value)).toThrow(message));
});

test('an option that would be misread is refused', () => {
  expect(() => on.delete(ConfigMap, { finalizer: 'false' }, () => {})).toThrow('must be true or false');
  expect(() => new TemporaryError('later', { requeueAfter: '1s' })).toThrow('no option "requeueAfter"');
});

test.each([
  [true, 422, 'Widget "a" is invalid: spec.size: Invalid value'],
  [true, 400, 'admission webhook "w" denied the request: no'],
  [true, 403, 'admission webhook "w" denied the request: no'],
  [true, 403, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"],
  [true, 500, 'etcdserver: request is too large'],
  [false, 500, 'admission webhook "w" denied the request: the handler failed'],
  [false, 503, 'admission webhook "w" denied the request: it did not finish'],
  [false, 429, 'admission webhook "w" denied the request: slow down'],
  [false, 500, 'Internal error occurred: failed calling webhook "w": context deadline exceeded'],
  [false, 422, "ValidatingAdmissionPolicy 'p' denied request: failed to configure policy: failed to find resource"],
  [false, 403, 'widgets "a" is forbidden: not yet ready to handle request'],
  [false, 403, 'persistentvolumeclaims "a" is forbidden: exceeded quota: q'],
  [false, 403, 'services "a" is forbidden: status unknown for quota: q'],
  [false, 403, 'widgets "a" is forbidden: User "u" cannot patch resource "widgets"'],
])('whether a refusal will come again is %s for %i %s', (lasts, code, message) =>
  expect(isLasting(new ApiError(message, code, code === 403 ? 'Forbidden' : ''))).toBe(lasts),
);

test.each([
  [true, 'a.io/last-handled-configuration-ofDRS', '{"spec":{}}\n'],
  [true, 'my-long-operator-name.platform.example.com/last-handled--a.A3qw', '{"spec":{}}\n'],
  [true, 'a.io/touch-dummy', '2030-01-01T00:00:00.690283+00:00'],
  [true, 'a.io/fn', '{"started":"2030-01-01T00:00:00.690283","retries":0,"success":false,"failure":false}'],
  [false, 'a.io/last-handled-request', '{"id":1}'],
  [false, 'a.io/backup', '{"started":"2030-01-01T00:00:00Z","retries":2}'],
  [false, 'a.io/touch-dummy', 'please'],
])("whether an annotation is Kopf's is %s for %s: %j", (isKopfs, key, value) =>
  expect(realAnnotations({ [key]: value }) === undefined).toBe(isKopfs),
);

test('a deletion whose resourceVersion is no number leaves the cache, and can be handed over', () => {
  const changes = [];
  const store = new Store({
    keepsManagedFields: () => false,
    trim: (object) => object,
    changed: (change) => changes.push(change),
    delivered: () => {},
  });
  const at = (resourceVersion) => ({ apiVersion: 'v1', kind: 'K', metadata: { name: 'a', uid: 'u', resourceVersion } });
  store.takeEvent('ADDED', at('5f-a'));
  store.takeEvent('DELETED', at('5f-b'));
  expect([store.snapshots.size, changes[1].gone]).toEqual([0, 'deleted']);
  expect(
    handoverAtTakeover(
      { uid: 'u', ...changes[1].span },
      { checkpoint: { version: '5f-a' }, isFinal: false, isStateOnObject: true },
    ),
  ).toBe('unhandled');
});
