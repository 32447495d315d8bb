import type { JSONSchema } from 'json-schema-to-typescript';
import { comment, type Doc } from './comments.js';
import { isIdentifier, quote } from './literals.js';
import type { Type } from './shapes.js';

export interface Field {
  readonly key: string;
  readonly type: Type;
  readonly doc: Doc;
  readonly required: boolean;
  /** The name of the shape that `type` holds, if it holds one. */
  readonly shapeName?: string | undefined;
}

export interface Interface {
  readonly name: string;
  readonly doc: Doc;
  readonly fields: readonly Field[];
  readonly open: boolean;
  /** The type that it extends. */
  readonly base?: string;
  /** Declares it with `type`. The compiler lets such a type stand for a map, and never an interface. */
  readonly isAlias?: boolean;
}

const WIDTH = 120;
const STRING_LITERAL = /"(?:[^"\\]|\\.)*"/g;

/** Stands for the name of a shape, so that `Rule[]` and `Port[]` are one schema. */
const SHAPE = 'Shape';

/** Type expressions by the JSON of their schemas. Most fields share a few, and each is compiled once. */
const compiled = new Map<string, string>();

/** Writes each interface as TypeScript. */
export async function declareInterfaces(interfaces: readonly Interface[]): Promise<string[]> {
  const schemas = interfaces.flatMap(({ fields }) => fields.map(({ type }) => JSON.stringify(schemaOf(type))));
  await compileTypes([...new Set(schemas)].filter((schema) => !compiled.has(schema)));
  let next = 0;
  return interfaces.map(({ name, doc, fields, open, base, isAlias }) => {
    const lines = fields.map((field) => {
      const type = compiled.get(schemas[next++] as string) as string;
      return (
        comment(field.doc, '  ') + declareField(field, field.shapeName ? type.replace(SHAPE, field.shapeName) : type)
      );
    });
    if (open) lines.push('  [key: string]: unknown;\n');
    if (isAlias) return `${comment(doc)}export type ${name} = {\n${lines.join('')}};\n`;
    return `${comment(doc)}export interface ${name}${base ? ` extends ${base}` : ''} {\n${lines.join('')}}\n`;
  });
}

function declareField({ key, type: { form }, required }: Field, type: string): string {
  const head = `  ${isIdentifier(key) ? key : quote(key)}${required ? '' : '?'}:`;
  // Where a field such as `toString` is left out, every object still inherits one, and the compiler knows it.
  if (!required && key in Object.prototype && !key.startsWith('__')) {
    return `${head} ${type} | {}[${quote(key)}];\n`;
  }
  if (form !== 'enum' || head.length + type.length + 2 <= WIDTH) return `${head} ${type};\n`;
  return `${head}${type.replace(/(?:^| \| )('(?:[^'\\]|\\.)*'|\S+)/g, '\n    | $1')};\n`;
}

/** The schema that json-schema-to-typescript gets. It holds no `$ref`, title or limit, and of data only scalars. */
function schemaOf(type: Type): JSONSchema {
  switch (type.form) {
    case 'scalar':
      return { type: type.types.length === 1 ? type.types[0] : [...type.types] };
    case 'enum':
      return { enum: [...type.values] };
    case 'code':
      return { tsType: type.code };
    case 'object':
      return { tsType: SHAPE };
    case 'list':
      return { type: 'array', items: schemaOf(type.of) };
    case 'map':
      return { type: 'object', additionalProperties: schemaOf(type.of) };
    case 'nullable':
      return { anyOf: [schemaOf(type.of), { type: 'null' }] };
  }
}

async function compileTypes(schemas: readonly string[]): Promise<void> {
  if (schemas.length === 0) return;
  const properties = Object.fromEntries(schemas.map((schema, place) => [`t${place}`, JSON.parse(schema)]));
  const source = await compileQuietly({ type: 'object', properties, additionalProperties: false });
  // Line breaks in literals are escaped, so those that remain are the compiler's own.
  const types = source
    .slice(0, source.lastIndexOf('\n}'))
    .split(/\nt\d+\?: /)
    .slice(1)
    .map((type) =>
      type
        .replaceAll('{\n[k: string]', '{ [key: string]')
        .replaceAll('\n}', ' }')
        .replace(/^\((.*)\)$/s, '$1')
        .replace(/^\((.*)\) \| null$/s, '$1 | null')
        .replace(STRING_LITERAL, (literal) => quote(JSON.parse(literal))),
    );
  if (types.length !== schemas.length) throw new Error(`Compiled ${types.length} types from ${schemas.length} schemas`);
  for (const [place, schema] of schemas.entries()) compiled.set(schema, types[place] as string);
}

async function compileQuietly(schema: JSONSchema): Promise<string> {
  const { compile } = await import('json-schema-to-typescript');
  // With this variable set, for whatever other tool, the library prints every step to stdout.
  const { VERBOSE } = process.env;
  delete process.env.VERBOSE;
  try {
    return await compile(schema, 'Types', {
      bannerComment: '',
      format: false,
      $refOptions: { resolve: { external: false } },
    });
  } finally {
    if (VERBOSE !== undefined) process.env.VERBOSE = VERBOSE;
  }
}
