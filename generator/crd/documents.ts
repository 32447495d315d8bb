import { constructFromEvents, parseEvents, YAMLException } from 'js-yaml';
import { UserError } from '../../runtime/common/errors.js';
import { LIMITS } from './limits.js';
import type { Source } from './sources.js';
import { type AliasBudget, audit, type Location, offsetOf, type Surprise } from './yaml-audit.js';
import { KUBECTL_SCHEMA } from './yaml-schema.js';

/** One YAML or JSON document, and where in its source's text it stands. */
export interface Document {
  readonly source: Source;
  readonly start: number;
  readonly end: number;
  readonly value: unknown;
  readonly warnings: readonly string[];
}

const SEPARATOR = /^(?:---|\.\.\.)[ \t]*(?:#.*)?(?:\n|$(?!.))/gm;
const CONTENT = /^[ \t]*[^\s#%]/m;
const TEMPLATE_ACTION = /^[ \t]*\{\{|\{\{-?\s*(?:\.[A-Z]|\$|include |template |if |end\b)/m;

export const HELM_ADVICE =
  'This looks like a Helm template. Render it first: helm template CHART --include-crds | opgen generate -';

/** The documents of a source. Like kubectl, it splits the text at each `---` and reads the parts on their own. */
export function documentsOf(source: Source): Document[] {
  const budget: AliasBudget = { bytes: LIMITS.aliasBytes };
  const documents: Document[] = [];
  let start = 0;
  for (const separator of [...source.text.matchAll(SEPARATOR), undefined]) {
    const end = separator?.index ?? source.text.length;
    if (CONTENT.test(source.text.slice(start, end))) documents.push(parse(source, start, end, budget));
    start = end + (separator?.[0].length ?? 0);
  }
  return documents;
}

function parse(source: Source, start: number, end: number, budget: AliasBudget): Document {
  const text = source.text.slice(start, end);
  try {
    const events = parseEvents(text, { maxDepth: LIMITS.yamlDepth });
    const surprises = audit(text, events, budget);
    const values = constructFromEvents(events, { source: text, schema: KUBECTL_SCHEMA, maxTotalMergeKeys: -1 });
    if (values.length > 1) YAMLException.throwAt(text, text.search(/\n---/) + 1, '--- must stand on a line of its own');
    const describe = ({ offset, message }: Surprise) => `${placeAt(source, start + offset)}: ${message}.`;
    return { source, start, end, value: values[0], warnings: surprises.slice(0, 20).map(describe) };
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const offset = start + (error.mark?.position ?? 0);
    const place = placeAt(source, offset);
    const line = source.text.slice(source.text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1)[0] ?? '';
    // Descriptions may quote templates, so look only at the broken line and at actions that start in the first column.
    if (TEMPLATE_ACTION.test(line) || /^\{\{/m.test(text)) throw new UserError(`${place}: ${HELM_ADVICE}`);
    const shown = line.trim() && line.length < 200 ? `\n  ${line.trim()}` : '';
    throw new UserError(`${place}:${(error.mark?.column ?? 0) + 1}: cannot read this YAML: ${error.reason}${shown}`);
  }
}

function placeAt({ name, text }: Source, offset: number): string {
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return `${name}:${line}`;
}

/** `file:line` of a value in a document. It parses again, so it is for messages only. */
export function placeOf({ source, start, end }: Document, location: Location): string {
  const text = source.text.slice(start, end);
  return placeAt(source, start + offsetOf(text, parseEvents(text, { maxDepth: LIMITS.yamlDepth }), location));
}
