import { expect, test } from 'vitest';
import { versionIn } from '../../runtime/watch/echo.js';

const metadata = { name: 'a', resourceVersion: '12' };

test.each([
  ['a change', 'MODIFIED', { metadata }, '12'],
  ['a creation', 'ADDED', { metadata }, '12'],
  ['a deletion', 'DELETED', { metadata }, undefined],
  ['a bookmark', 'BOOKMARK', { metadata }, undefined],
  ['a reference before the metadata', 'MODIFIED', { involvedObject: { resourceVersion: '9' }, metadata }, undefined],
  ['a reference after it', 'MODIFIED', { metadata, status: { ref: { resourceVersion: '9' } } }, undefined],
  ['JSON within a string', 'MODIFIED', { data: { a: JSON.stringify({ resourceVersion: '9' }) }, metadata }, '12'],
  ['a key that ends alike', 'MODIFIED', { data: { 'a"resourceVersion': '9' }, metadata }, undefined],
  ['no version', 'MODIFIED', { metadata: {} }, undefined],
])('the version in the line of %s', (_, type, object, version) =>
  expect(versionIn(JSON.stringify({ type, object }))).toBe(version),
);
