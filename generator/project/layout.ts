import { pascalCase } from '../emit/names.js';

export const OPERATOR_FILE = 'src/operator.ts';
export const GENERATED_FOLDER = 'src/generated';

const RESERVED = `arguments await break case catch class const continue debugger default delete do else enum eval export
  extends false finally for function if implements import in instanceof interface let new null package private protected
  public require return static super switch this throw true try typeof undefined var void while with yield exports`.split(
  /\s+/,
);

/** The name under which src/operator.ts imports a module of src/handlers/. */
export function handlersAlias(stem: string, taken: ReadonlySet<string>): string {
  let alias = stem.charAt(0) + pascalCase(stem).slice(1);
  while (taken.has(alias) || RESERVED.includes(alias)) alias += 'Handlers';
  return alias;
}
