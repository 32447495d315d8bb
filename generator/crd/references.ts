import { existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { isObject, own } from '../../runtime/diff/json.js';
import { valueAt } from '../../runtime/diff/path.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import { type Document, documentsOf } from '../../runtime/tooling/yaml/documents.js';
import { k8sSchema, k8sTypesLike } from './k8s-types.js';
import { readSource, type Source } from './sources.js';

/** A value in a file. */
export interface Place {
  readonly document: Document;
  readonly location: Location;
}

/** What a `$ref` names. One of Kubernetes' types has no place. */
export type Target = { readonly schema: unknown; readonly place?: Place } | { readonly problem: string };

const FORMS = 'k8s:TYPE, #/PATH, FILE or FILE#/PATH';

const TIME = '{ type: string, format: date-time }';
/** Types that Go's CRDs use by name, and that are plain schemas here. */
const PLAIN_TYPES = {
  Time: TIME,
  MicroTime: TIME,
  Duration: '{ type: string, format: duration }',
  RawExtension: '{ type: object, x-kubernetes-preserve-unknown-fields: true }',
};

export const valueIn = ({ document, location }: Place): unknown => valueAt(document.value, location);

/** Finds what a `$ref` names. It reads no file but those under the crds/ of `root`, and only for their like. */
export class References {
  readonly #documents = new Map<Source, Document[]>();
  readonly #files = new Map<string, Source>();

  constructor(private readonly root?: string) {}

  /** Whether a file that a reference has led to has changed since. */
  isStale(): boolean {
    return [...this.#files].some(([path, { name, text }]) => !existsSync(path) || readSource(path, name).text !== text);
  }

  /** `from` is the place of the schema that has the reference. */
  resolve(reference: string, from: Place): Target {
    if (reference.startsWith('k8s:')) return k8sTarget(reference.slice('k8s:'.length).trim());
    if (k8sSchema(reference)) return { problem: `must be k8s:${reference}` };
    if (/^([a-z][a-z0-9+.-]*:|\/\/)/i.test(reference)) return { problem: `is a URL, and must be ${FORMS}` };
    const [, file = '', pointer = ''] = /^([^#]*)#?(.*)$/s.exec(reference) ?? [];
    if (pointer ? !pointer.startsWith('/') : !file) return { problem: `must be ${FORMS}` };

    const source = file ? this.#file(decoded(file), from.document.source) : from.document.source;
    if ('problem' in source) return source;
    const steps = pointer
      .split('/')
      .slice(1)
      .map((step) => decoded(step).replaceAll('~1', '/').replaceAll('~0', '~'));
    const near = (file ? [] : rootsAround(from)).map((root) => follow(root, steps)).find(Boolean);
    const [place, second] = near
      ? [near]
      : this.#documentsOf(source).flatMap((document) => follow({ document, location: [] }, steps) ?? []);
    if (!place) return { problem: `names nothing in ${source.name}` };
    if (second) return { problem: `fits more than one document of ${source.name}` };
    return { schema: valueIn(place), place };
  }

  #file(name: string, from: Source): Source | { problem: string } {
    const crds = this.root === undefined ? undefined : join(this.root, 'crds');
    const folder = crds && existsSync(crds) ? realpathSync(crds) + sep : undefined;
    if (!folder || !from.path?.startsWith(folder))
      return { problem: "names another file, which only a file in the project's crds/ may do. Put both there" };
    const path = resolve(dirname(from.path), name);
    const known = this.#files.get(path);
    if (known) return known;
    const outside = { problem: "leads out of the project's crds/" };
    if (!path.startsWith(folder)) return outside;
    const shown = `crds/${relative(folder, path).replaceAll(sep, '/')}`;
    if (!/\.(ya?ml|json)$/i.test(path)) return { problem: `names no YAML or JSON file. It must be ${FORMS}` };
    if (!existsSync(path) || !statSync(path).isFile()) return { problem: `names ${shown}, and there is no such file` };
    if (!realpathSync(path).startsWith(folder)) return outside;
    const source = readSource(path, shown);
    this.#files.set(path, source);
    return source;
  }

  #documentsOf(source: Source): Document[] {
    const documents = this.#documents.get(source) ?? documentsOf(source);
    this.#documents.set(source, documents);
    return documents;
  }
}

function k8sTarget(name: string): Target {
  const schema = k8sSchema(name);
  if (schema) return { schema };
  const [plain, alike] = [own(PLAIN_TYPES, name), k8sTypesLike(name)];
  const advice = plain ? `. Write ${plain}` : alike.length > 0 ? `. The nearest are ${alike.join(', ')}` : '';
  return { problem: `is no type of opgen/k8s${advice}` };
}

/** Where `#/` may start: at the version's schema, as JSON Schema has it, or at the CRD, which may be in a list. */
function rootsAround({ document, location }: Place): Place[] {
  const schemaAt = location.indexOf('openAPIV3Schema');
  const lengths = schemaAt < 0 ? [0] : [schemaAt + 1, Math.max(0, location.indexOf('spec'))];
  return lengths.map((length) => ({ document, location: location.slice(0, length) }));
}

function follow(root: Place, steps: readonly string[]): Place | undefined {
  const location = [...root.location];
  let value = valueIn(root);
  for (const step of steps) {
    const isIndex = Array.isArray(value) && /^\d+$/.test(step);
    location.push(isIndex ? Number(step) : step);
    value = isIndex ? (value as unknown[])[Number(step)] : isObject(value) ? own(value, step) : undefined;
  }
  return value == null ? undefined : { document: root.document, location };
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
