import { type Crd, mainVersion } from '../crd/model.js';
import { modulePathOf, typeNameOf } from './kind-module.js';
import { pascalCase } from './names.js';

/** Every kind at its storage version. */
export function indexModule(crds: readonly Crd[], own: ReadonlySet<Crd>): string {
  const namesakes = new Map<string, Crd[]>();
  for (const crd of crds) namesakes.set(typeNameOf(crd), [...(namesakes.get(typeNameOf(crd)) ?? []), crd]);

  // Of the kinds that share a name, the project's own keeps it. The others get their group as a prefix.
  const taken = new Set<string>();
  const entries = crds.flatMap((crd) => {
    const version = mainVersion(crd);
    if (!version) return [];
    const name = typeNameOf(crd);
    const isRival = (other: Crd) => other !== crd && (own.has(other) || !own.has(crd));
    let exported = name;
    if (namesakes.get(name)?.some(isRival)) {
      exported = pascalCase(crd.group).replace(/^\d/, '_$&') + name;
      while (taken.has(exported) || namesakes.has(exported)) exported += '_';
    }
    taken.add(exported);
    return [{ name, exported, path: modulePathOf(crd, version) }];
  });

  const lines = entries.map(({ name, exported, path }) => {
    const specifier = (suffix: string) => name + suffix + (exported === name ? '' : ` as ${exported}${suffix}`);
    // A kind such as HTTPRouteFilter goes before the filter type of HTTPRoute.
    const types = ['Filter', 'Input'].filter((suffix) => !taken.has(exported + suffix));
    const specifiers = [specifier(''), ...types.map((suffix) => `type ${specifier(suffix)}`)];
    return `export { ${specifiers.join(', ')} } from './${path}.js';\n`;
  });
  return lines.join('') || 'export {};\n';
}
