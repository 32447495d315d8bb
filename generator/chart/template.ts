// Turns manifests into Helm templates. Nothing here knows what an operator's manifests hold.
import { loadAll } from 'js-yaml';
import { KUBECTL_SCHEMA } from '../../runtime/tooling/yaml/schema.js';
import { toQuotedYaml } from '../crd/yaml-schema.js';

/**
 * The home namespace that a chart's manifests are generated for, to be replaced wherever it shows. Being all digits,
 * it is written in quotes, which a namespace such as "123" or "no" needs too.
 */
export const RELEASE_NAMESPACE = '730591826447301958';

/** Helm cuts this out of whatever it renders. */
const CUT_BY_HELM = '<no value>';

export const objectsIn = (yaml: string): unknown[] => loadAll(yaml, { schema: KUBECTL_SCHEMA });

/** A template that renders as this YAML, in the release's namespace. */
export function templateOf(yaml: string): string {
  const safe = yaml.includes(CUT_BY_HELM)
    ? objectsIn(yaml).map(toQuotedYaml).join('---\n').replaceAll(CUT_BY_HELM, '\\x3cno value>')
    : yaml;
  return safe.replaceAll('{{', '{{ "{{" }}').replaceAll(RELEASE_NAMESPACE, '{{ .Release.Namespace }}');
}

export const onlyIf = (value: string, template: string): string =>
  `{{- if .Values.${value} }}\n${template}{{- end }}\n`;

/** Marks places in an object for Helm to fill. Each method gives a text to put in the object. */
export class Slots {
  readonly #actions: ((head: string, indent: number) => string)[] = [];

  /** A field whose value is one action. */
  scalar(pipeline: string): string {
    return this.#add((head) => `${head} {{ ${pipeline} }}`);
  }

  /** A field that is left out while the value is empty. */
  field(value: string): string {
    return this.#add((head, indent) => whileSet(value, indent, `${head}\n`, indent + 2));
  }

  /** An item of a list, or the value of a spare key in a map, that stands for any number of further ones. */
  more(value: string): string {
    return this.#add((_, indent) => whileSet(value, indent, '', indent));
  }

  fill(template: string): string {
    return template.replace(
      /^(( *).*) ["']?opgen-slot-(\d+)["']?$/gm,
      (line, head, spaces, number) => this.#actions[Number(number)]?.(head, spaces.length) ?? line,
    );
  }

  #add(action: (head: string, indent: number) => string): string {
    return `opgen-slot-${this.#actions.push(action) - 1}`;
  }
}

function whileSet(value: string, indent: number, head: string, depth: number): string {
  const [outer, inner] = [' '.repeat(indent), ' '.repeat(depth)];
  return `${outer}{{- with .Values.${value} }}\n${head}${inner}{{- toYaml . | nindent ${depth} }}\n${outer}{{- end }}`;
}
