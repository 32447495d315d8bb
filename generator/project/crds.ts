import { existsSync, realpathSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { UserError } from '../../runtime/common/errors.js';
import { withValueAt } from '../../runtime/diff/path.js';
import type { Document } from '../../runtime/tooling/yaml/documents.js';
import { isModule, moduleSources } from '../crd/define/modules.js';
import type { Crd } from '../crd/model.js';
import { distinct, type Found, findCrds, type Report, textOf } from '../crd/read.js';
import { References } from '../crd/references.js';
import { manifestsUnder, readSource, type Source } from '../crd/sources.js';
import { refuseSharedNames } from '../crd/validation/shared-names.js';
import { toYaml } from '../crd/yaml-schema.js';
import { Changes } from './changes.js';

export interface ProjectCrds {
  /** In the order of their names. */
  readonly all: readonly Crd[];
  /** Those outside crds/external/. */
  readonly own: ReadonlySet<Crd>;
}

const isExternal = (path: string): boolean => path.startsWith('crds/external/');
const pathOf = ({ document }: Found): string => document.source.name;

/** The files in crds/. Their names are their paths from the root. */
export function projectSources(root: string): Source[] {
  const folder = join(root, 'crds');
  const files = existsSync(folder) ? manifestsUnder(folder) : [];
  return [...files.map((file) => readSource(file, relative(root, file).replaceAll(sep, '/'))), ...moduleSources(root)];
}

/** What each file held when it was last read, so that `opgen dev` parses a CRD again only when it has changed. */
const lastRead = new Map<
  string | undefined,
  { source: Source; references: References; found: Found[]; warnings: string[] }
>();

function crdsInFile(root: string, source: Source, report: Report): Found[] {
  let last = lastRead.get(source.path);
  if (last?.source.text !== source.text || last.source.name !== source.name || last.references.isStale()) {
    const [warnings, references] = [[] as string[], new References(root)];
    // Tests install other people's CRDs as they stand, so those must be plain.
    const found = findCrds([source], (warning) => warnings.push(warning), !isExternal(source.name) && references);
    last = { source, references, found, warnings };
    lastRead.set(source.path, last);
  }
  for (const warning of last.warnings) report(warning);
  return last.found;
}

/** Stages a copy of each incoming CRD in crds/, in place of an earlier one, and returns all that crds/ will then hold. */
export function stageCrds(
  changes: Changes,
  incoming: readonly Found[],
  external: boolean,
  report: Report,
): ProjectCrds {
  const incomingFiles = new Set(incoming.map(({ document }) => document.source.path));
  // Files that were named on the command line have had their warnings.
  const present = projectSources(changes.root).flatMap((source) =>
    crdsInFile(changes.root, source, incomingFiles.has(source.path) ? () => {} : report),
  );
  const arrivals = new Map(incoming.map((found) => [found.crd.name, found]));
  const paths = new Map<Found, string>();
  const replacements = new Map<Found, Found>();

  for (const copy of present) {
    const arrival = arrivals.get(copy.crd.name);
    if (arrival && external && !isExternal(pathOf(copy))) {
      throw new UserError(
        `${pathOf(copy)} holds ${copy.crd.name} as the project's own. Move it to crds/external/ first.`,
      );
    }
    const isReplaced = arrival && !isInProject(changes.root, arrival);
    if (isReplaced && isModule(copy.document.source))
      throw new UserError(`${pathOf(copy)} defines ${copy.crd.name}. To take this CRD in its place, delete it first.`);
    if (isReplaced) replacements.set(copy, arrival);
    const kept = isReplaced ? arrival : copy;
    if (!paths.has(kept) || !isExternal(pathOf(copy))) paths.set(kept, pathOf(copy));
  }
  replaceCopies(changes, replacements);

  const presentNames = new Set(present.map(({ crd }) => crd.name));
  for (const arrival of incoming.filter(({ crd }) => !presentNames.has(crd.name))) {
    const stem = `crds/${external ? 'external/' : ''}${arrival.crd.name}`;
    let path = `${stem}.yaml`;
    for (let count = 2; changes.exists(path); count++) path = `${stem}-${count}.yaml`;
    changes.write(path, textOf(arrival));
    paths.set(arrival, path);
  }

  const ownNames = new Set([...paths].filter(([, path]) => !isExternal(path)).map(([{ crd }]) => crd.name));
  const all = distinct([...paths.keys()]).map(({ crd }) => crd);
  const own = all.filter(({ name }) => ownNames.has(name));
  refuseSharedNames(own);
  return { all, own: new Set(own) };
}

function isInProject(root: string, { document }: Found): boolean {
  return document.source.path?.startsWith(realpathSync(join(root, 'crds')) + sep) ?? false;
}

/** Rewrites only the documents that hold the copies, so whatever else their files hold stays as it is. */
function replaceCopies(changes: Changes, replacements: ReadonlyMap<Found, Found>): void {
  const edits = new Map<Document, { value: unknown; text: string | undefined }>();
  for (const [{ document, location }, arrival] of replacements) {
    const value = withValueAt(edits.get(document)?.value ?? document.value, location, arrival.crd.manifest);
    const { source, start, end } = arrival.document;
    const isWholeFile = location.length === 0 && arrival.text !== undefined && isAlone(document);
    const text = isWholeFile
      ? arrival.text
      : arrival.text && location.length === 0
        ? source.text.slice(start, end)
        : undefined;
    edits.set(isWholeFile ? { ...document, start: 0, end: document.source.text.length } : document, { value, text });
  }

  const texts = new Map<Source, string>();
  // From the end, so that the offsets of earlier documents hold.
  for (const [{ source, start, end }, { value, text }] of [...edits].reverse()) {
    const body = /\.json$/i.test(source.name) ? toJson(value) : (text ?? toYaml(value));
    const whole = texts.get(source) ?? source.text;
    texts.set(source, whole.slice(0, start) + (body.endsWith('\n') ? body : `${body}\n`) + whole.slice(end));
  }
  for (const [source, text] of texts) if (text !== source.text) changes.write(source.name, text);
}

/** Whether a document's file holds nothing else but comments and separators. */
const isAlone = ({ source, start, end }: Document): boolean =>
  !/^[ \t]*(?!---|\.\.\.)[^\s#%]/m.test(source.text.slice(0, start) + source.text.slice(end));

const toJson = (value: unknown): string =>
  JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? `\0${item}` : item), 2).replace(
    /"\\u0000(-?\d+)"/g,
    '$1',
  );

/** The project's own CRDs as they are on disk, without the warnings that `opgen generate` gives. */
export const ownCrds = (root: string): Crd[] => [...stageCrds(new Changes(resolve(root)), [], false, () => {}).own];
