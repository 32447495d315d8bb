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
}

const WIDTH = 120;
const STRING_LITERAL = /"(?:[^"\\]|\\.)*"/g;

/** Writes each interface as TypeScript. */
export async function declareInterfaces(interfaces: readonly Interface[]): Promise<string[]> {
  const schemas = interfaces.flatMap(({ fields }) => fields.map(({ type, shapeName }) => schemaOf(type, shapeName)));
  const types = (await compileTypes(schemas)).values();
  return interfaces.map(({ name, doc, fields, open }) => {
    const lines = fields.map((field) => comment(field.doc, '  ') + declareField(field, types.next().value as string));
    if (open) lines.push('  [key: string]: unknown;\n');
    return `${comment(doc)}export interface ${name} {\n${lines.join('')}}\n`;
  });
}

function declareField({ key, type: { form }, required }: Field, type: string): string {
  const head = `  ${isIdentifier(key) ? key : quote(key)}${required ? '' : '?'}:`;
  // Where a field such as `toString` is left out, every object still inherits one, and the compiler knows it.
  if (!required && key !== '__proto__' && key in Object.prototype && !key.startsWith('__')) {
    return `${head} ${type} | {}[${quote(key)}];\n`;
  }
  if (form !== 'enum' || head.length + type.length + 2 <= WIDTH) return `${head} ${type};\n`;
  return `${head}${type.replace(/(?:^| \| )('(?:[^'\\]|\\.)*'|\S+)/g, '\n    | $1')};\n`;
}

/** The schema that json-schema-to-typescript gets. It holds no `$ref`, title or limit, and of data only scalars. */
function schemaOf(type: Type, shapeName: string | undefined): JSONSchema {
  switch (type.form) {
    case 'scalar':
      return { type: type.types.length === 1 ? type.types[0] : [...type.types] };
    case 'enum':
      return { enum: [...type.values] };
    case 'code':
      return { tsType: type.code };
    case 'object':
      return { tsType: shapeName };
    case 'list':
      return { type: 'array', items: schemaOf(type.of, shapeName) };
    case 'map':
      return { type: 'object', additionalProperties: schemaOf(type.of, shapeName) };
    case 'nullable':
      return { anyOf: [schemaOf(type.of, shapeName), { type: 'null' }] };
  }
}

/** The type of each schema, on one line. Most fields share a few types, and each is compiled once. */
async function compileTypes(schemas: readonly JSONSchema[]): Promise<string[]> {
  const distinct = new Map<string, number>();
  const properties: Record<string, JSONSchema> = {};
  const places = schemas.map((schema) => {
    const signature = JSON.stringify(schema);
    const place = distinct.get(signature) ?? distinct.size;
    distinct.set(signature, place);
    properties[`t${place}`] = schema;
    return place;
  });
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
  if (types.length !== distinct.size) throw new Error(`Compiled ${types.length} types from ${distinct.size} schemas`);
  return places.map((place) => types[place] as string);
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
