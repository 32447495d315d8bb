import { type Crd, mainVersion } from '../crd/model.js';
import type { Report } from '../crd/read.js';
import { indexModule } from '../emit/index-module.js';
import { kindModule, modulePathOf } from '../emit/kind-module.js';
import type { OwnedFolder } from './owned.js';

/** Stages the types of the CRDs. Returns the modules that go because their kind or version is gone. */
export async function stageTypes(
  folder: OwnedFolder,
  crds: readonly Crd[],
  own: ReadonlySet<Crd>,
  report: Report,
): Promise<string[]> {
  reportMovedStorage(folder.read('index.ts') ?? '', crds, report);
  for (const crd of crds) {
    for (const version of crd.versions) {
      folder.write(`${modulePathOf(crd, version)}.ts`, await kindModule(crd, version, own.has(crd)));
    }
  }
  folder.write('index.ts', indexModule(crds, own));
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
