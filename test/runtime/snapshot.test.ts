import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { managedFieldsOf, withManagedFields } from '../../runtime/kube/managed-fields.js';
import { Snapshot } from '../../runtime/watch/snapshot.js';

const objectWith = (text) => ({ metadata: { name: 'a', uid: 'u', resourceVersion: '1' }, data: { [text]: text } });

test.each([
  ['Latin-1', 'Größe'],
  ['characters of three and four bytes', '漢字 🙂'],
  ['half a surrogate pair', '\ud83d'],
  ['a byte order mark and a NUL', '\ufeff\0'],
  ['line breaks', 'a\nb\r\n\u2028'],
])('a snapshot gives back %s', (_, text) => {
  expect(new Snapshot(objectWith(text), false).object()).toEqual(objectWith(text));
});

const entries = [{ manager: 'kubectl' }];

test.each([
  ['asked for and known', true, entries, entries],
  ['not asked for', false, entries, undefined],
  ['not known', true, undefined, undefined],
])('managedFields that are %s', (_, keeps, given, expected) => {
  const snapshot = new Snapshot(withManagedFields(objectWith('a'), given), keeps);
  expect(managedFieldsOf(snapshot.object())).toEqual(expected);
});

test('a namesake keeps its own uid', () => {
  const namesake = { metadata: { name: 'a', uid: 'other', resourceVersion: '2' } };
  expect(new Snapshot(namesake, false, new Snapshot(objectWith('a'), false))).toMatchObject({ key: 'a', uid: 'other' });
});

test('snapshots are compressed once memory is short, and all give back what they were given', () => {
  const lib = (path) => JSON.stringify(new URL(`../../lib/runtime/${path}.js`, import.meta.url));
  const program = `
    import { deepStrictEqual } from 'node:assert';
    import { managedFieldsOf, withManagedFields } from ${lib('kube/managed-fields')};
    import { Snapshot } from ${lib('watch/snapshot')};
    const objectOf = (n) => ({ metadata: { name: 'o' + n }, data: ('漢 ' + n + '\\n').repeat(10_000) });
    const entriesOf = (n) => [{ manager: 'm' + n }];
    const all = Array.from({ length: 1000 }, (_, n) => new Snapshot(withManagedFields(objectOf(n), entriesOf(n)), true));
    gc();
    gc();
    console.log(process.memoryUsage().arrayBuffers / 2 ** 20);
    all.forEach((snapshot, n) => {
      deepStrictEqual([snapshot.content(), managedFieldsOf(snapshot.object())], [objectOf(n), entriesOf(n)]);
    });`;
  const flags = ['--expose-gc', '--max-old-space-size=64', '--max-semi-space-size=8', '--input-type=module'];
  // Their text has 85 MiB.
  expect(Number(execFileSync(process.execPath, [...flags, '-e', program]))).toBeLessThan(35);
});
