/** One term of a label selector, as in `matchExpressions`. */
export interface Requirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  readonly values?: string[];
}

const KEY = String.raw`(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?`;
const VALUE = String.raw`(?:[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?)`;
const PRESENCE = new RegExp(`^(!?) *(${KEY})$`);
const EQUALITY = new RegExp(`^(${KEY}) *(==?|!=) *(${VALUE}?)$`);
const SET = new RegExp(String.raw`^(${KEY}) +(in|notin) *\( *(${VALUE}(?: *, *${VALUE})*) *\)$`);

function requirementOf(term: string): Requirement | undefined {
  const [, not, name] = PRESENCE.exec(term) ?? [];
  if (name) return { key: name, operator: not ? 'DoesNotExist' : 'Exists' };
  const [, key, operator, values = ''] = EQUALITY.exec(term) ?? SET.exec(term) ?? [];
  if (!key) return undefined;
  return { key, operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In', values: values.split(/ *, */) };
}

/** Undefined for what only the API server can judge: a faulty selector, or a rare form such as `size>1`. */
export function parseSelector(selector = ''): Requirement[] | undefined {
  const terms = selector === '' ? [] : selector.split(/,(?![^()]*\))/).map((term) => requirementOf(term.trim()));
  return terms.every((term) => term !== undefined) ? terms : undefined;
}

export const satisfies = (labels: Readonly<Record<string, string>> = {}, terms: readonly Requirement[]): boolean =>
  terms.every(({ key, operator, values }) => {
    const isThere = Object.hasOwn(labels, key) && (!values || values.includes(labels[key] ?? ''));
    return isThere === (operator === 'In' || operator === 'Exists');
  });
