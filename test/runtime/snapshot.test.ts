import { expect, test } from 'vitest';
import { managedFieldsOf, withManagedFields } from '../../runtime/kube/managed-fields.js';
import { Snapshot } from '../../runtime/watch/snapshot.js';

const objectWith = (text) => ({ metadata: { name: 'a', uid: 'u', resourceVersion: '1' }, data: { [text]: text } });

test.each([
  ['Latin-1', 'Größe'],
  ['characters of three and four bytes', '漢字 🙂'],
  ['half a surrogate pair', '\ud83d'],
  ['a byte order mark and a NUL', '\ufeff\0'],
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
