import { constructFromEvents, type Event, parseEvents, YAMLException } from 'js-yaml';
import { UserError } from '../../common/errors.js';
import { type AliasBudget, audit, type Location, offsetOf, type Surprise } from './audit.js';
import { YAML_LIMITS } from './limits.js';
import { KUBECTL_SCHEMA } from './schema.js';
import { decode } from './text.js';

/** YAML or JSON, as `decode` gives it. */
export interface Source {
  /** What messages call it. */
  readonly name: string;
  readonly text: string;
  /** The real path of a file. */
  readonly path?: string;
  /** No error may quote it. */
  readonly isConfidential?: boolean;
}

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

/** Causes that the parser does not name, by what stands on the first line, or on or just above the broken one. */
const HINTS: readonly [RegExp, string][] = [
  [/^```/m, 'Remove the Markdown fence (```).'],
  [/^[ \w-]*:?\u00a0/m, 'There is a no-break space, as in text copied from a web page. Make it a plain space.'],
  [/^\s*\/[/*]/m, 'Neither JSON nor YAML has // or /* comments.'],
];

export const HELM_ADVICE =
  'This looks like a Helm template. Render it first: helm template CHART --include-crds | opgen generate -';

export const documentsOf = (source: Source): Document[] => [...eachDocument(source)];

/** The documents in a text that may hold credentials. One is read only when it is asked for. */
export const documentsIn = (name: string, content: string | Buffer): Generator<Document, undefined> =>
  eachDocument({ name, text: decode(name, Buffer.from(content)), isConfidential: true });

/** Like kubectl, it splits the text at each `---` and reads the parts on their own. */
function* eachDocument(source: Source): Generator<Document, undefined> {
  const budget: AliasBudget = { bytes: YAML_LIMITS.aliasBytes };
  let start = 0;
  for (const separator of [...source.text.matchAll(SEPARATOR), undefined]) {
    const end = separator?.index ?? source.text.length;
    if (CONTENT.test(source.text.slice(start, end))) yield parse(source, start, end, budget);
    start = end + (separator?.[0].length ?? 0);
  }
}

function parse(source: Source, start: number, end: number, budget: AliasBudget): Document {
  try {
    const { text, events } = eventsOf(source.text.slice(start, end));
    const surprises = audit(text, events, budget);
    const values = constructFromEvents(events, { source: text, schema: KUBECTL_SCHEMA, maxTotalMergeKeys: -1 });
    if (values.length > 1) YAMLException.throwAt(text, text.search(/\n---/) + 1, '--- must stand on a line of its own');
    const describe = ({ offset, message }: Surprise) => `${placeAt(source, start, lineAt(text, offset))}: ${message}.`;
    return { source, start, end, value: values[0], warnings: surprises.slice(0, 20).map(describe) };
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const { line = 0, column = 0 } = error.mark ?? {};
    const place = placeAt(source, start, line);
    const text = source.text.slice(start, end);
    const lines = text.split('\n', line + 1);
    const broken = lines[line]?.replace(/\p{Cc}/gu, ' ').trim() ?? '';
    // Descriptions may quote templates, so look only at the broken line and at actions that start in the first column.
    const isTemplate = TEMPLATE_ACTION.test(broken) || /^\{\{/m.test(text);
    if (isTemplate && !source.isConfidential) throw new UserError(`${place}: ${HELM_ADVICE}`);
    const hint = HINTS.find(([sign]) => sign.test([lines[0], ...lines.slice(-2)].join('\n')))?.[1];
    const isConfidential = source.isConfidential || /kind"?: *["']?Secret\b/.test(text);
    // The parser takes a password that starts with * or ! for an alias or a tag, and names it.
    const isNamed = isConfidential && /\b(alias|tag)\b/.test(error.reason);
    const reason = isNamed ? 'put quotes around a value that starts with * or !' : error.reason;
    const detail = hint ?? (broken.length < 200 && !isConfidential ? broken : '');
    throw new UserError(`${place}:${column + 1}: cannot read this YAML: ${reason}${detail && `\n  ${detail}`}`);
  }
}

/**
 * kubectl lets the lines inside brackets and quotes start in any column, and the parser does not. Their indentation
 * means nothing, so a line that the parser stops at gets more of it.
 */
function eventsOf(original: string): { text: string; events: Event[] } {
  let text = original;
  let first: YAMLException | undefined;
  for (let work = 0; ; work += text.length + 10_000) {
    try {
      return { text, events: parseEvents(text, { maxDepth: YAML_LIMITS.depth }) };
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      // Where that does not help, a bracket or quote was left open, and the first complaint is the nearest to it.
      first ??= error;
      if (error.reason !== 'deficient indentation' || !error.mark || work > YAML_LIMITS.bytes / 4) throw first;
      const at = error.mark.position - error.mark.column;
      if (error.mark.position >= text.length) throw first;
      text = text.slice(0, at) + ' '.repeat(64) + text.slice(at);
    }
  }
}

/** From 0. */
function lineAt(text: string, offset: number): number {
  let line = 0;
  for (let at = text.indexOf('\n'); at >= 0 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return line;
}

const placeAt = ({ name, text }: Source, start: number, line: number): string =>
  `${name}:${lineAt(text, start) + line + 1}`;

/** `file:line` of a value in a document. It parses again, so it is for messages only. */
export function placeOf({ source, start, end }: Document, location: Location): string {
  const { text, events } = eventsOf(source.text.slice(start, end));
  return placeAt(source, start, lineAt(text, offsetOf(text, events, location)));
}
