import { type Requirement, satisfies } from '../../common/label-selector.js';
import { own } from '../../diff/json.js';
import type { KubeObject } from '../../kube/object.js';
import type { Cache } from '../../watch/cache.js';

/** No label has this key. */
const NAMESPACE = '';

const labelOf = ({ metadata }: KubeObject, key: string): string | undefined =>
  key === NAMESPACE ? metadata.namespace : own(metadata.labels, key);

/** Copies of the caller's own, in the order of their keys, as the API server lists them. */
type Find = (namespace: string | undefined, terms: readonly Requirement[]) => KubeObject[];

/** Finds a cache's objects by namespace and labels. A label is indexed once a search has asked for one value of it. */
export function labelIndex(cache: Cache): Find {
  /** By label and value, the keys of the objects. */
  const tables = new Map<string, Map<string | undefined, Set<string>>>();
  cache.onChange(({ snapshot: { key }, object, previous, gone }) => {
    const before = tables.size > 0 ? previous?.content() : undefined;
    for (const [label, table] of tables) {
      const value = before && labelOf(before, label);
      if (table.get(value)?.delete(key) && table.get(value)?.size === 0) table.delete(value);
      if (!gone) add(table, labelOf(object, label), key);
    }
  });

  function keysWith(label: string, value: string | undefined): ReadonlySet<string> {
    const table = tables.get(label) ?? new Map();
    if (!tables.has(label))
      for (const snapshot of cache.snapshots()) add(table, labelOf(snapshot.object(), label), snapshot.key);
    tables.set(label, table);
    return table.get(value) ?? new Set();
  }

  return (namespace, terms) => {
    const exact = terms.flatMap(({ key, operator, values = [] }) =>
      operator === 'In' && values.length === 1 ? [keysWith(key, values[0])] : [],
    );
    if (namespace) exact.push(keysWith(NAMESPACE, namespace));
    const [fewest] = exact.sort((a, b) => a.size - b.size);
    return (fewest ? [...fewest] : [...cache.snapshots()].map(({ key }) => key))
      .sort()
      .flatMap((key) => cache.snapshot(key)?.content() ?? [])
      .filter(({ metadata }) => (!namespace || metadata.namespace === namespace) && satisfies(metadata.labels, terms));
  };
}

function add(table: Map<string | undefined, Set<string>>, value: string | undefined, key: string): void {
  if (value !== undefined) table.set(value, (table.get(value) ?? new Set<string>()).add(key));
}
