import type { Settings } from '../../runtime/common/settings.js';
import type { Definition } from '../../runtime/handlers/definition.js';
import { namespaceScope } from '../../runtime/watch/namespaces.js';

/** A note for each of other people's kinds whose every object in the cluster will get a Secret for its state. */
export function stateCosts(
  { kinds }: Definition,
  { namespaces, namespaceSelector, homeNamespace }: Settings,
): string[] {
  if (namespaceSelector || namespaceScope(namespaces).names) return [];
  return kinds.flatMap(({ kind, store, changes, labelSelector, fieldSelector }) => {
    const ids = changes
      .filter(({ filter }) => !filter.name && Object.keys({ ...filter.labels, ...filter.annotations }).length === 0)
      .map(({ id }) => id);
    if (kind.own || store !== 'external' || labelSelector || fieldSelector || ids.length === 0) return [];
    const name = kind.kind ?? kind.plural;
    return [
      `Note: every ${name} in the cluster will get a Secret in ${homeNamespace} for the state of ${ids.join(', ')}. ` +
        'Each takes a write, holds what the handlers last saw of the object, and stays in the memory of every replica. ' +
        'To narrow that, give the handlers a name, labels or annotations filter (when and field do not), ' +
        `use resource(${name}, { labelSelector }) or namespaces, or use on.reconcile, which stores nothing.`,
    ];
  });
}
