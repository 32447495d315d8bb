import { UserError } from '../../runtime/common/errors.js';
import { equal, isObject, type JsonObject } from '../../runtime/diff/json.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import { type Document, documentsOf, placeOf } from '../../runtime/tooling/yaml/documents.js';
import { checkCrd, hasServerFields, isPatch } from './check.js';
import { isModule } from './define/modules.js';
import { pathInDefinition } from './define/path.js';
import { expandCrd, mayNeedExpanding, originOf } from './expand.js';
import type { Crd } from './model.js';
import { type Place, References } from './references.js';
import type { Source } from './sources.js';
import { toYaml } from './yaml-schema.js';

export type Report = (message: string) => void;

/** A CRD and where it was found. */
export interface Found {
  readonly crd: Crd;
  readonly document: Document;
  /** Within the document: empty, unless that is a list. */
  readonly location: Location;
  /** Its own YAML as the author wrote it, where that can stand as a file. */
  readonly text: string | undefined;
}

const CRD_KIND = 'CustomResourceDefinition';
export const MOST_WARNINGS = 10;
const V1BETA1_ADVICE = `is an apiextensions.k8s.io/v1beta1 CRD, which no cluster has accepted since Kubernetes 1.22.
Take the v1 CRD from a newer release of its project, or from a cluster that has it (--from-cluster). To convert it:
  - set apiVersion to apiextensions.k8s.io/v1, and replace spec.version with a list, spec.versions
  - move spec.validation to each version's schema, and spec.subresources and spec.additionalPrinterColumns beside it
  - give every field a type, and rename JSONPath to jsonPath`;
const PATCH_ADVICE = 'this patch is not applied. To apply it: kubectl kustomize DIR | opgen generate -';

const whereIs = ({ document, location }: Place): string =>
  isModule(document.source) ? document.source.name : placeOf(document, location);

/** A CRD as the text of a file of its own. */
export const textOf = ({ crd, text }: Found): string => text ?? toYaml(crd.manifest);

/**
 * Every CRD in the sources, expanded and checked, and as often as it stands there. Other kinds and kustomize patches
 * are passed by. Where `references` is false, a `$ref` is refused as the API server would.
 */
export function findCrds(
  sources: readonly Source[],
  report: Report,
  references: References | false = new References(),
): Found[] {
  const found: Found[] = [];
  const outdated = new Map<unknown, () => string>();
  for (const source of sources) {
    const documents = documentsOf(source);
    for (const document of documents) {
      const all = crdsIn(document.value, []);
      const candidates = all.filter(({ value }) => !isPatch(value));
      // Most patches only bring a conversion webhook or its certificate, which opgen sets up itself.
      for (const { value, location } of all)
        if (isPatch(value) && Object.keys(value.spec ?? {}).some((key) => key !== 'conversion'))
          report(`Warning: ${whereIs({ document, location })}: ${PATCH_ADVICE}`);
      if (candidates.length > 0) for (const warning of document.warnings) report(`Warning: ${warning}`);
      for (const { value, location } of candidates) {
        if (value.apiVersion === 'apiextensions.k8s.io/v1beta1') {
          outdated.set((value.metadata as JsonObject | undefined)?.name, () => whereIs({ document, location }));
          continue;
        }
        // A file of one document is kept whole, with the licence that may stand above its `---`.
        const text = documents.length === 1 ? source.text : source.text.slice(document.start, document.end);
        const mayNeedNeighbours = documents.length > 1 && /\$ref"?: *["']#/.test(text);
        const isPlain = location.length === 0 && !hasServerFields(value) && !/^\s*\{/.test(text) && !mayNeedNeighbours;
        found.push({
          crd: check(value, { document, location }, references, report),
          document,
          location,
          text: isPlain ? text : undefined,
        });
      }
    }
  }
  // Some projects ship both forms side by side.
  for (const { crd } of found) outdated.delete(crd.name);
  for (const place of outdated.values()) throw new UserError(`${place()}: this ${V1BETA1_ADVICE}`);
  return found;
}

function crdsIn(value: unknown, location: Location): { value: JsonObject; location: Location }[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => crdsIn(item, [...location, index]));
  if (!isObject(value)) return [];
  if (value.kind === CRD_KIND) return [{ value, location }];
  if (!String(value.kind).endsWith('List') || !Array.isArray(value.items)) return [];
  // The API server's own list leaves these two out of its items.
  const implied = value.kind === `${CRD_KIND}List` ? { apiVersion: value.apiVersion, kind: CRD_KIND } : {};
  const items = value.items.map((item) => (isObject(item) ? { ...implied, ...item } : item));
  return crdsIn(items, [...location, 'items']);
}

function check(value: JsonObject, place: Place, references: References | false, report: Report): Crd {
  let warnings = 0;
  const nameOf = (field: Location) =>
    isModule(place.document.source) ? pathInDefinition(value, field) : fieldName(field);
  const sentence = (at: Place, field: Location, message: string) =>
    `${whereIs(at)}: ${nameOf(field)} ${message}${message.endsWith('-') ? '' : '.'}`;
  const describe = (location: Location, message: string) =>
    sentence(originOf(place, location, references), location, message);
  const expanded =
    references && mayNeedExpanding(place.document.source.text)
      ? expandCrd(value, place, references, (at, message) => {
          throw new UserError(sentence(at, at.location, message));
        })
      : value;
  const crd = checkCrd(expanded, {
    refuse(location, message) {
      throw new UserError(describe(location, message));
    },
    warn(location, message) {
      if (warnings++ < MOST_WARNINGS) report(`Warning: ${describe(location, message)}`);
    },
  });
  return { ...crd, describe };
}

/** The line says where a field is, so the end of its path is enough to name it. */
function fieldName(location: Location): string {
  const steps = location.map((step) =>
    typeof step === 'string' && /^[\w$-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return (steps.length > 5 ? '...' : '') + steps.slice(-5).join('').replace(/^\./, '');
}

/** Each CRD once, by name. Two that differ, or that claim one kind, are an error. */
export function distinct(found: readonly Found[]): Found[] {
  const byName = new Map<string, Found>();
  const byKind = new Map<string, Found>();
  for (const entry of found) {
    const { name, group, kind, manifest } = entry.crd;
    const kindKey = `${kind.toLowerCase()}.${group}`;
    const earlier = byName.get(name) ?? byKind.get(kindKey);
    if (!earlier) {
      byName.set(name, entry);
      byKind.set(kindKey, entry);
    } else if (!equal(earlier.crd.manifest.spec, manifest.spec)) {
      const subject = earlier.crd.name === name ? name : `The kind ${kind} in ${group}`;
      throw new UserError(
        `${subject} has two different definitions, at ${whereIs(earlier)} and ${whereIs(entry)}. Keep one.`,
      );
    }
  }
  return [...byName.values()].sort((a, b) => (a.crd.name < b.crd.name ? -1 : 1));
}
