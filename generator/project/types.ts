import { type Crd, type CrdVersion, mainVersion } from '../crd/model.js';
import type { Report } from '../crd/read.js';
import { indexModule } from '../emit/index-module.js';
import { embedsK8s, kindModule, modulePathOf } from '../emit/kind-module.js';
import type { OwnedFolder } from './owned.js';

/** The modules of the project's own CRDs, for as long as those have not been read anew. */
const ownModules = new WeakMap<CrdVersion, string>();

// index.ts says which form a folder has, since code that compiles with the wider one may not with the other.
const FITTED = "// Kubernetes' types inside these kinds fit opgen/k8s.";
const UNFITTED =
  "Kubernetes' types inside these kinds are as wide as their CRDs. To hand them to children with no cast, run opgen generate --fit-k8s once.";

export const wasFitted = (folder: OwnedFolder): boolean => folder.read('index.ts')?.includes(FITTED) ?? true;

/** Stages the types of the CRDs. Returns the modules that go because their kind or version is gone. */
export async function stageTypes(
  folder: OwnedFolder,
  crds: readonly Crd[],
  own: ReadonlySet<Crd>,
  { report = () => {}, fitK8s }: { report?: Report; fitK8s?: boolean },
): Promise<string[]> {
  const oldIndex = folder.read('index.ts') ?? '';
  reportMovedStorage(oldIndex, crds, report);
  const fits = fitK8s || wasFitted(folder) || !crds.some(({ versions }) => versions.some(embedsK8s));
  if (!fits && !oldIndex.includes(UNFITTED)) report(UNFITTED);
  for (const crd of crds) {
    const isKept = fits && own.has(crd);
    for (const version of crd.versions) {
      const module = (isKept && ownModules.get(version)) || (await kindModule(crd, version, own.has(crd), fits));
      if (isKept) ownModules.set(version, module);
      folder.write(`${modulePathOf(crd, version)}.ts`, module);
    }
  }
  folder.write('index.ts', `${fits ? FITTED : `// ${UNFITTED}`}\n${indexModule(crds, own)}`);
  return folder.sweep();
}

function reportMovedStorage(oldIndex: string, crds: readonly Crd[], report: Report): void {
  const modules = oldIndex.matchAll(/from '\.\/([^/]+)\/([^/]+)\/([^/]+)\.js'/g);
  const oldVersions = new Map([...modules].map(([, group, version, kind]) => [`${group}/${kind}`, version]));
  for (const crd of crds) {
    const [from, to] = [oldVersions.get(`${crd.group}/${crd.kind.toLowerCase()}`), mainVersion(crd)?.name];
    if (!from || !to || from === to) continue;
    report(
      `The storage version of ${crd.name} has moved from ${from} to ${to}. index.ts now exports ${to}; ` +
        `code that imports ${crd.group}/${from}/ stays on ${from}.`,
    );
  }
}
