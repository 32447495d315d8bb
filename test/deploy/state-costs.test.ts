import { on, resource } from 'opgen';
import { ConfigMap } from 'opgen/k8s';
import { expect, test } from 'vitest';
import { outlineOf } from '../../generator/deploy/outline.js';
import { define } from '../../runtime/handlers/definition.js';
import { Plain } from '../runtime/world.js';

const made = (options = {}, kind = ConfigMap) => on.create(kind, options, () => {});
const scoped = (options) => ({ resources: [resource(ConfigMap, options)] });

test.each([
  ['no filter', { a: made(), b: made({ name: 'b' }) }, {}, true],
  ['a filter that is asked after the state is made', { a: made({ when: () => false }) }, {}, true],
  ['filters that are empty', { a: made({ labels: {}, annotations: {} }) }, {}, true],
  ['nearly all namespaces', { a: made() }, { namespaces: ['!kube-*'] }, true],
  ['labels', { a: made({ labels: { a: 'b' } }) }, {}, false],
  ['a selector', { a: made() }, scoped({ labelSelector: 'a' }), false],
  ['another store', { a: made() }, scoped({ store: 'memory' }), false],
  ['named namespaces', { a: made() }, { namespaces: ['a'] }, false],
  ['namespaces by label', { a: made() }, { namespaceSelector: 'a' }, false],
  ['a kind of its own', { a: made({}, Plain) }, {}, false],
  ['reconcile', { a: on.reconcile(ConfigMap, () => {}) }, {}, false],
])('the cost of state, with %s', (_, handlers, config, isNoted) => {
  const note = /^Note: every ConfigMap in the cluster will get a Secret in op-system for the state of a\. .*To narrow/;
  const { costs } = outlineOf(define({ name: 'op', handlers: [handlers], ...config }));
  expect(costs).toEqual(isNoted ? [expect.stringMatching(note)] : []);
});
