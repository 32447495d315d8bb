const FIELD = '"resourceVersion":"';

/**
 * The resourceVersion of the object that a line of a watch adds or modifies, if that can be told without parsing it.
 * The metadata has one, so a field of that name that stands alone is it. Within a string, its quotes would be escaped.
 */
export function versionIn(line: string): string | undefined {
  const start = /^\{"type":"(ADDED|MODIFIED)"/.test(line) ? line.indexOf(FIELD) + FIELD.length : 0;
  if (start < FIELD.length || line.includes(FIELD, start)) return undefined;
  return line.slice(start, line.indexOf('"', start));
}
