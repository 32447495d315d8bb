import fc from 'fast-check';

/** The key that no schema names. */
export const STRAY = 'stray';

interface Case {
  schema: Record<string, unknown>;
  /** The first has no stray key, and each other has one. `isTyped` is false where that is inside an `unknown`. */
  values: { value: unknown; isTyped: boolean }[];
}

const preserve = { 'x-kubernetes-preserve-unknown-fields': true };
const typed = (...values: unknown[]) => values.map((value) => ({ value, isTyped: true }));
const untyped = (...values: unknown[]) => values.map((value) => ({ value, isTyped: false }));
const inside = ({ values }: Case, wrap: (value: unknown) => unknown) =>
  values.map(({ value, isTyped }) => ({ value: wrap(value), isTyped }));
const standard = { apiVersion: 'v1', kind: 'Pod', metadata: { labels: { a: 'b' } } };

const leaves: Case[] = [
  { schema: { type: 'string' }, values: typed('a') },
  { schema: { type: 'string', default: 'b' }, values: typed('a') },
  { schema: { type: 'string', nullable: true, default: 'b' }, values: typed(null) },
  { schema: { 'x-kubernetes-int-or-string': true }, values: typed(1) },
  { schema: { type: 'object' }, values: typed({}, { [STRAY]: 1 }) },
  { schema: preserve, values: typed(1, [{ a: { [STRAY]: 1 } }]) },
  {
    schema: { type: 'object', additionalProperties: true },
    values: [...typed({}, { [STRAY]: 1 }), ...untyped({ a: { [STRAY]: 1 } })],
  },
];

const listOf = (item: Case): Case => ({
  schema: { type: 'array', items: item.schema },
  values: inside(item, (value) => [value]),
});

const mapOf = (item: Case): Case => ({
  schema: { type: 'object', additionalProperties: item.schema },
  values: inside(item, (key) => ({ key })),
});

function objectOf(field: Case, more = {}, rest = {}): Case {
  const values = inside(field, (a) => ({ ...rest, a }));
  return {
    schema: { type: 'object', properties: { a: field.schema, b: { type: 'integer', default: 1 } }, ...more },
    values: [...values, ...typed({ ...Object(values[0]?.value), [STRAY]: 1 })],
  };
}

const wrappers: ((inner: Case) => Case)[] = [
  listOf,
  listOf,
  mapOf,
  (inner) => objectOf(inner),
  (inner) => objectOf(inner, { required: ['a'] }),
  (inner) => objectOf(inner, { additionalProperties: true }),
  (inner) => objectOf(inner, { 'x-kubernetes-embedded-resource': true }, standard),
  (inner) => {
    const { schema, values } = objectOf(inner, preserve);
    return { schema: { ...schema, type: undefined }, values: untyped(...values.map(({ value }) => value)) };
  },
];

/** Schemas that mix all that bears on pruning, the same ones every time. */
export function pruningCases(count: number): Case[] {
  const marks = fc.constantFrom({}, {}, preserve, { nullable: true });
  const layers = fc.array(fc.tuple(fc.constantFrom(...wrappers), marks), { minLength: 1, maxLength: 4 });
  const marked = ({ schema, values }: Case, mark: object): Case => ({
    schema: schema['x-kubernetes-int-or-string'] ? schema : { ...schema, ...mark },
    values,
  });
  return fc
    .sample(fc.tuple(fc.constantFrom(...leaves), marks, layers), { seed: 20_250_311, numRuns: count, unbiased: true })
    .map(([leaf, mark, layers]) =>
      layers.reduce((inner, [wrap, mark]) => marked(wrap(inner), mark), marked(leaf, mark)),
    )
    .map((each) => JSON.parse(JSON.stringify(each)));
}
