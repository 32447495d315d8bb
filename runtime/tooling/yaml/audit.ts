import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent, YAMLException } from 'js-yaml';
import { mebibytes, YAML_LIMITS } from './limits.js';
import { BOOLEAN_WORDS } from './schema.js';

export interface Surprise {
  readonly offset: number;
  readonly message: string;
}

/** How much more the aliases of a file may expand to. */
export interface AliasBudget {
  bytes: number;
}

interface Extent {
  bytes: number;
  depth: number;
}

interface Frame extends Extent {
  readonly start: number;
  readonly anchor: string | undefined;
  /** For a mapping only. */
  readonly keys: Set<string> | undefined;
  /** In a mapping, the key whose value comes next. */
  key: string | undefined;
}

const BYTES_PER_NODE = 8;
const BOOLEAN_FIELDS =
  /^(served|storage|deprecated|nullable|exclusiveM..imum|additionalProperties|preserveUnknownFields|x-kubernetes-.*)$/;

/**
 * Goes through a document before it is built. Refuses aliases that expand past the limits, finds what kubectl reads
 * otherwise than its author may expect, and reverses the lists that `<<` merges, since in our maps the last key wins.
 */
export function audit(text: string, events: Event[], budget: AliasBudget): Surprise[] {
  const surprises: Surprise[] = [];
  const anchors = new Map<string, Extent | undefined>();
  const stack: Frame[] = [];
  const isJson = /^\s*[{[]/.test(text);
  const anchorOf = ({ anchorStart, anchorEnd }: { anchorStart: number; anchorEnd: number }) =>
    anchorStart < 0 ? undefined : text.slice(anchorStart, anchorEnd);

  function finish(bytes: number, depth: number, anchor: string | undefined, key = ''): void {
    if (anchor !== undefined) anchors.set(anchor, { bytes, depth });
    const parent = stack.at(-1);
    if (!parent) return;
    parent.bytes += bytes;
    parent.depth = Math.max(parent.depth, depth + 1);
    if (parent.keys) parent.key = parent.key === undefined ? key : undefined;
  }

  function scalar(event: ScalarEvent): void {
    const { valueStart: offset, valueEnd } = event;
    const { keys, key: field } = stack.at(-1) as Frame;
    // As YAML, a comment in JSON would silently become part of the key after it.
    if (isJson && event.style === SCALAR_STYLE.PLAIN && /^\/[/*]/.test(text.slice(offset, offset + 2))) {
      YAMLException.throwAt(text, offset, 'JSON has no comments');
    }
    const isKey = keys !== undefined && field === undefined;
    const word = isKey || valueEnd - offset <= 3 ? getScalarValue(text, event) : '';
    const meaning = event.style === SCALAR_STYLE.PLAIN && event.tagStart < 0 ? BOOLEAN_WORDS.get(word) : undefined;
    if (meaning !== undefined && !BOOLEAN_FIELDS.test(field ?? '')) {
      const reading = isKey ? `the key ${word} as "${meaning}"` : `${word} as ${meaning}`;
      surprises.push({ offset, message: `kubectl reads ${reading}, and so does opgen. For the word, write '${word}'` });
    }
    if (isKey && keys.size === keys.add(word).size && word !== '<<') {
      surprises.push({
        offset,
        message: `the key ${JSON.stringify(word)} is repeated. As in kubectl, the last one wins`,
      });
    }
    finish(valueEnd - offset + BYTES_PER_NODE, 0, anchorOf(event), word);
  }

  function alias(name: string, offset: number): void {
    const refuse = (problem: string) => YAMLException.throwAt(text, offset, problem);
    const extent =
      anchors.get(name) ??
      refuse(`the alias *${name} ${anchors.has(name) ? 'is inside its own anchor' : 'has no anchor'}`);
    budget.bytes -= extent.bytes;
    if (budget.bytes < 0) refuse(`aliases expand to more than the limit of ${mebibytes(YAML_LIMITS.aliasBytes)}`);
    if (stack.length + extent.depth > YAML_LIMITS.depth)
      refuse(`aliases nest deeper than the limit of ${YAML_LIMITS.depth}`);
    finish(extent.bytes, extent.depth, undefined);
  }

  for (let start = 0; start < events.length; start++) {
    const event = events[start] as Event;
    if (event.type === EVENT_ID.SCALAR) scalar(event);
    else if (event.type === EVENT_ID.ALIAS) alias(anchorOf(event) ?? '', event.anchorStart);
    else if (event.type === EVENT_ID.POP) {
      const frame = stack.pop() as Frame;
      if (!frame.keys && stack.at(-1)?.key === '<<') reverseItems(events, frame.start + 1, start);
      finish(frame.bytes, frame.depth, frame.anchor);
    } else {
      const parent = stack.at(-1);
      if ('start' in event && parent?.keys && parent.key === undefined) {
        YAMLException.throwAt(text, event.start, 'a key must be a string');
      }
      const anchor = event.type === EVENT_ID.DOCUMENT ? undefined : anchorOf(event);
      if (anchor !== undefined) anchors.set(anchor, undefined);
      const keys = event.type === EVENT_ID.MAPPING ? new Set<string>() : undefined;
      stack.push({ start, anchor, keys, key: undefined, bytes: BYTES_PER_NODE, depth: 0 });
    }
  }
  return surprises;
}

/** The position after the node that starts at `from`. */
function skip(events: readonly Event[], from: number): number {
  let [index, depth] = [from, 0];
  do {
    const type = events[index++]?.type ?? EVENT_ID.POP;
    depth += type === EVENT_ID.POP ? -1 : type === EVENT_ID.MAPPING || type === EVENT_ID.SEQUENCE ? 1 : 0;
  } while (depth > 0);
  return index;
}

function reverseItems(events: Event[], start: number, end: number): void {
  const items: Event[][] = [];
  for (let at = start; at < end; at = skip(events, at)) items.push(events.slice(at, skip(events, at)));
  for (const [index, event] of items.reverse().flat().entries()) events[start + index] = event;
}

export type Location = readonly (string | number)[];

/** The offset of the node at a location, or of the nearest one above it that the text spells out. */
export function offsetOf(text: string, events: readonly Event[], location: Location): number {
  const startOf = (event: Event | undefined) =>
    event?.type === EVENT_ID.SCALAR ? event.valueStart : event && 'start' in event ? event.start : -1;

  let node = 1;
  let offset = Math.max(startOf(events[node]), 0);
  for (const step of location) {
    const type = events[node]?.type;
    if (type !== EVENT_ID.MAPPING && type !== EVENT_ID.SEQUENCE) break;
    let child = node + 1;
    for (let index = 0; ; index++) {
      const event = events[child];
      if (!event || event.type === EVENT_ID.POP) return offset;
      const key = type === EVENT_ID.SEQUENCE ? index : event.type === EVENT_ID.SCALAR && getScalarValue(text, event);
      if (key === step) break;
      child = skip(events, type === EVENT_ID.MAPPING ? skip(events, child) : child);
    }
    offset = Math.max(startOf(events[child]), offset);
    node = type === EVENT_ID.MAPPING ? child + 1 : child;
  }
  return offset;
}
