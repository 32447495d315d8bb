import { join } from 'node:path';
import { transformSync } from 'esbuild';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { generateTypes } from '../../generator/project/generate.js';
import { sized } from '../support/size.js';
import { crd, folder, literalModule, moduleOf, object, source, typeErrors, write } from './support.js';

const HOSTILE = [
  '*/ export const injected = 1; /*',
  '**/',
  '@ts-expect-error',
  '\n// @ts-nocheck\n',
  '@license @__PURE__',
  "'; throw 1; '",
  '"]\n}\nt0?: ',
  '\u2028\u202e\0\r',
  '\ud800',
  '\\',
  '$& $1',
  '{{x}} `$' + '{x}`',
  '../../outside',
  'file:///etc/passwd',
];
const NAMES = [
  'a',
  'b',
  'aB',
  'a_b',
  'input',
  'filter',
  'spec',
  'type',
  'items',
  'length',
  '$ref',
  'title',
  'on',
  '1',
  '',
];
const INHERITED = ['__proto__', 'constructor', 'toString', 'hasOwnProperty'];

const text = fc.oneof(fc.constantFrom(...HOSTILE), fc.string({ unit: 'binary', maxLength: 6 }));
const key = fc.oneof({ weight: 3, arbitrary: fc.constantFrom(...NAMES, ...INHERITED) }, text);
const anyJson = fc.constantFrom(1, 'a', [true], { $ref: 'file:///etc/passwd' });

/** Each arbitrary gives a schema, and an arbitrary of the values that it takes. */
const { node: schemas } = fc.letrec((tie) => ({
  node: fc
    .tuple(
      fc.oneof({ maxDepth: 4 }, tie('leaf'), tie('object'), tie('object'), tie('list'), tie('map')),
      text,
      fc.nat(5),
    )
    .map(([{ schema, values }, description, roll]) =>
      roll === 0
        ? { schema: { ...schema, nullable: true }, values: fc.option(values) }
        : { schema: { ...schema, description, title: description }, values },
    ),
  leaf: fc.oneof(
    text.map((pattern) => ({ schema: { type: 'string', pattern, format: pattern }, values: text })),
    fc.constantFrom(
      { schema: { type: 'integer', minimum: 0 }, values: fc.nat() },
      { schema: { type: 'number' }, values: fc.constantFrom(1, -0.5) },
      { schema: { type: 'boolean' }, values: fc.boolean() },
      { schema: { 'x-kubernetes-int-or-string': true }, values: fc.oneof(fc.nat(), text) },
      { schema: { 'x-kubernetes-preserve-unknown-fields': true }, values: anyJson },
    ),
    fc
      .array(text, { minLength: 1 })
      .map((values) => ({ schema: { type: 'string', enum: values }, values: fc.constantFrom(...values) })),
  ),
  list: tie('node').map(({ schema, values }) => ({
    schema: { type: 'array', items: schema, maxItems: 2 },
    values: fc.array(values, { maxLength: 2 }),
  })),
  map: tie('node').map(({ schema, values }) => ({
    schema: { type: 'object', additionalProperties: schema },
    values: fc.dictionary(fc.constantFrom('k', 'a.b'), values, { maxKeys: 2 }),
  })),
  object: fc
    .tuple(
      fc.uniqueArray(fc.tuple(key, tie('node'), fc.nat(3)), { selector: ([name]) => name, maxLength: 4 }),
      fc.boolean(),
    )
    .map(([fields, open]) => {
      // 0 is required, 1 required but with a default, 2 has a default, and 3 is optional.
      const properties = fields.map(([name, { schema, values }, role]) => [
        name,
        role === 1 || role === 2 ? { ...schema, default: fc.sample(values, { seed: 1, numRuns: 1 })[0] } : schema,
      ]);
      const hasDefault = (index) => properties[index][1].default != null;
      const members = fields.map(([name, { values }, role], index) => {
        const entry = values.map((value) => [[name, value]]);
        return role < 2 && !hasDefault(index) ? entry : fc.oneof(entry, fc.constant([]));
      });
      return {
        schema: object(Object.fromEntries(properties), {
          required: fields.filter(([, , role]) => role < 2).map(([name]) => name),
          'x-kubernetes-preserve-unknown-fields': open,
        }),
        values: fc
          .tuple(...members)
          .map((entries) => Object.fromEntries([...entries.flat(), ...(open ? [['extra', 1]] : [])])),
      };
    }),
}));

const drawn = fc.sample(schemas, { seed: 20_240_607, numRuns: sized(150, 2000) });

test('random structural schemas give types that compile and take values drawn from them', async () => {
  const dir = folder();
  const sources = drawn.map(({ schema }, index) => source(JSON.stringify(crd(`Random${index}`, schema))));
  await generateTypes(join(dir, 'types'), { sources });
  for (const [index, { values }] of drawn.entries()) {
    for (const [draw, spec] of fc.sample(values, { seed: index, numRuns: 3 }).entries()) {
      write(dir, {
        [`value-${index}-${draw}.ts`]: literalModule({ apiVersion: 'example.com/v1', kind: `Random${index}`, spec }),
      });
    }
  }
  write(dir, { 'wrong.ts': literalModule({ apiVersion: 'example.com/v1', kind: 'Random0', misspelt: 1 }) });
  expect(await typeErrors(dir)).toEqual([expect.objectContaining({ file: 'wrong.ts' })]);
});

test('nothing in a schema reaches the JavaScript of its module', async () => {
  const javaScriptOf = async (spec) => transformSync(await moduleOf(crd('Thing', spec)), { loader: 'ts' }).code;
  const expected = await javaScriptOf({ type: 'object' });
  expect(expected).toContain('defineKind(');
  // The description of a list's items stands at the top level, where a bundler reads comments.
  const described = [...HOSTILE, '@preserve', 'a@license'].map((description) => ({
    type: 'array',
    items: { ...object({ a: { type: 'string' } }), description },
  }));
  for (const schema of [...described, ...drawn.map(({ schema }) => schema)])
    expect(await javaScriptOf(schema)).toBe(expected);
});
