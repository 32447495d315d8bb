import type { Location } from '../../../runtime/tooling/yaml/audit.js';

/** Something that the API server refuses in a CRD, or that it takes and is a mistake all the same. */
export interface Problem {
  readonly at: Location;
  /** The rest of a sentence that starts with the field's name. */
  readonly message: string;
  readonly isWarning?: true;
}

export type Problems = Iterable<Problem>;

export const refusal = (at: Location, message: string): Problem => ({ at, message });
export const warning = (at: Location, message: string): Problem => ({ at, message, isWarning: true });

export const oneOf = (at: Location, value: unknown, allowed: readonly string[]): Problem[] =>
  value == null || allowed.includes(value as string) ? [] : [refusal(at, `must be one of ${allowed.join(', ')}`)];

const MOST_NAMES = 12;

/** The end of a message about a name that is none of an object's fields. */
export function fieldsAre(names: readonly string[]): string {
  if (names.length === 0) return 'the schema declares none there';
  return `the fields are ${names.slice(0, MOST_NAMES).join(', ')}${names.length > MOST_NAMES ? ' and more' : ''}`;
}
