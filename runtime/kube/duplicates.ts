// An apply merges some lists by a key, and answers 500 if two items have the same, even where a create takes them.
import { isObject, type JsonObject, own } from '../diff/json.js';
import { podSpecOf } from './built-in.js';
import { resourceName, type SomeKind } from './kind.js';

/** Each leaves alone a value of the wrong type, for the server to refuse. */
type Rewrite = (value: unknown) => unknown;

const at = (path: string, rewrite: Rewrite): Rewrite =>
  path.split('.').reduceRight((inner, name) => fields({ [name]: inner }), rewrite);

const fields =
  (rewrites: Readonly<Record<string, Rewrite>>): Rewrite =>
  (value) => {
    if (!isObject(value)) return value;
    const rewritten = { ...value };
    for (const name in rewrites) if (value[name] != null) rewritten[name] = rewrites[name]?.(value[name]);
    return rewritten;
  };

const items =
  (rewrite: (list: JsonObject[]) => unknown[]): Rewrite =>
  (value) =>
    Array.isArray(value) && value.every(isObject) ? rewrite(value) : value;

const lastOfEach = (keyOf: (item: JsonObject) => string): Rewrite =>
  items((list) => {
    const last = new Map(list.map((item, position) => [keyOf(item), position]));
    return list.filter((item, position) => last.get(keyOf(item)) === position);
  });

const by = (...names: string[]): Rewrite => lastOfEach((item) => JSON.stringify(names.map((name) => item[name])));

const byPort = (name: string): Rewrite => lastOfEach((port) => `${port[name]}/${port.protocol || 'TCP'}`);

/** `$$` is a plain dollar. */
const REFERENCE = /\$\$|\$\(([^)]*)\)/g;

/**
 * `$(NAME)` means the last NAME before it, so an overridden variable may still be needed, as by `$(PATH):/more`.
 * Its text takes the place of such a reference. If only the kubelet can work that out, it stays under another name.
 */
function variables(list: JsonObject[]): JsonObject[] {
  const last = new Map(list.map(({ name }, position) => [name, position]));
  const standIns = new Map<unknown, string>();
  const aliases = new Map<JsonObject, string>();
  const rewritten = list.flatMap<JsonObject>((given, position) => {
    const { name, value = '', valueFrom } = given;
    const text = typeof value === 'string' && value.replace(REFERENCE, (all, used) => standIns.get(used) ?? all);
    const variable = text === false || text === value ? given : { ...given, value: text };
    standIns.delete(name);
    if (last.get(name) === position) return variable;
    if (!valueFrom && text !== false && !text.includes('$')) {
      standIns.set(name, text);
      return [];
    }
    const alias = `OVERRIDDEN_${list.slice(0, position + 1).filter((other) => other.name === name).length}_${name}`;
    const renamed = { ...variable, name: alias };
    standIns.set(name, `$(${alias})`);
    aliases.set(renamed, `$(${alias})`);
    return renamed;
  });
  return rewritten.reduceRight<JsonObject[]>((kept, variable) => {
    const reference = aliases.get(variable);
    if (!reference || kept.some(({ value }) => String(value).includes(reference))) kept.unshift(variable);
    return kept;
  }, []);
}

const container = fields({
  env: items(variables),
  ports: byPort('containerPort'),
  volumeMounts: by('mountPath'),
  volumeDevices: by('devicePath'),
  resources: at('claims', by('name')),
});
// Two containers of one name are a mistake, not an override, and stay for the server to refuse.
const containers = items((list) => list.map(container));
const podSpec = fields({
  containers,
  initContainers: containers,
  hostAliases: by('ip'),
  imagePullSecrets: by('name'),
  resourceClaims: by('name'),
  schedulingGates: by('name'),
  topologySpreadConstraints: by('topologyKey', 'whenUnsatisfiable'),
  volumes: by('name'),
});
const metadata = at(
  'metadata',
  fields({ finalizers: (list) => (Array.isArray(list) ? [...new Set(list)] : list), ownerReferences: by('uid') }),
);
const OTHERS: Readonly<Record<string, Rewrite>> = {
  services: at('spec.ports', byPort('port')),
  serviceaccounts: at('secrets', by('name')),
};

/** Of two items with one key, the later one stays. */
export function withoutDuplicates<T extends JsonObject>(kind: SomeKind, object: T): T {
  const path = podSpecOf(kind);
  const rewrite = path ? at(path, podSpec) : own(OTHERS, resourceName(kind));
  return metadata(rewrite ? rewrite(object) : object) as T;
}
