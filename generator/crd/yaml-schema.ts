import { DUMP_SCHEMA, dump, NOT_RESOLVED } from 'js-yaml';
import { floatTag, intTag } from '../../runtime/tooling/yaml/schema.js';

// A string is quoted if either kubectl or any other reader would take it for something else.
const WRITING_SCHEMA = DUMP_SCHEMA.withTags(
  DUMP_SCHEMA.tags.flatMap((tag) => {
    const ours = [intTag, floatTag].find(({ tagName }) => tagName === tag.tagName);
    if (!ours || tag.nodeKind !== 'scalar') return [];
    return {
      ...tag,
      checkPattern: (source: string) => tag.checkPattern(source) || ours.resolve(source, false, '') !== NOT_RESOLVED,
      identify: (value: unknown) => (typeof value === 'bigint' ? ours === intTag : tag.identify(value)),
      represent: (value: unknown) => (typeof value === 'bigint' ? String(value) : tag.represent(value)),
    };
  }),
);

/** YAML that kubectl reads back as the same value. */
export const toYaml = (value: unknown): string => dump(value, { schema: WRITING_SCHEMA, noRefs: true, lineWidth: -1 });

/** The same, with every text in double quotes, where any character may be written as an escape. */
export const toQuotedYaml = (value: unknown): string =>
  dump(value, { schema: WRITING_SCHEMA, noRefs: true, lineWidth: -1, quoteStyle: 'double', forceQuotes: true });
