import { type ArrayLiteralExpression, NewLineKind, Node, Project, type SourceFile, SyntaxKind, ts } from 'ts-morph';
import { UserError } from '../../runtime/common/errors.js';
import { handlersAlias } from './layout.js';

/**
 * The text of src/operator.ts with the modules of src/handlers/ that `stems` names added to its handlers, or undefined
 * if it has no list to add them to. It only inserts text, so all else stays as the user wrote it.
 */
export function withHandlers(text: string, stems: readonly string[]): string | undefined {
  const project = new Project({ useInMemoryFileSystem: true, compilerOptions: { noLib: true, noResolve: true } });
  const bom = text.startsWith('\ufeff') ? '\ufeff' : '';
  const file = project.createSourceFile('operator.ts', text.slice(bom.length));
  const [fault] = project.getProgram().getSyntacticDiagnostics(file);
  if (fault) {
    const message = ts.flattenDiagnosticMessageText(fault.compilerObject.messageText, ' ');
    throw new UserError(`src/operator.ts:${fault.getLineNumber()}: ${message} Mend it, so that handlers can be added.`);
  }
  if (text.includes('\r\n')) project.manipulationSettings.set({ newLineKind: NewLineKind.CarriageReturnLineFeed });
  for (const stem of stems) {
    const list = handlerList(file);
    if (!list) return undefined;
    const names = new Set(file.getDescendantsOfKind(SyntaxKind.Identifier).map((name) => name.getText()));
    const alias = handlersAlias(stem, names);
    append(file, list, alias);
    addImport(file, alias, `./handlers/${stem}.js`);
  }
  return bom + file.getFullText();
}

function handlerList(file: SourceFile): ArrayLiteralExpression | undefined {
  const imported = file
    .getDescendantsOfKind(SyntaxKind.ImportSpecifier)
    .find((name) => name.getName() === 'defineOperator');
  const callee = imported?.getAliasNode()?.getText() ?? 'defineOperator';
  const [call, another] = file
    .getDescendantsOfKind(SyntaxKind.CallExpression)
    .filter((candidate) => candidate.getExpression().getText().split('.').at(-1) === callee);
  const config = another ? undefined : resolved(file, call?.getArguments()[0]);
  const property = config?.asKind(SyntaxKind.ObjectLiteralExpression)?.getProperty('handlers');
  const value = Node.isPropertyAssignment(property)
    ? property.getInitializer()
    : property?.asKind(SyntaxKind.ShorthandPropertyAssignment)?.getNameNode();
  return resolved(file, value)?.asKind(SyntaxKind.ArrayLiteralExpression);
}

/** Looks through `as`, `satisfies` and the names of the file's constants. */
function resolved(file: SourceFile, node: Node | undefined, depth = 0): Node | undefined {
  if (depth > 10) return undefined;
  if (Node.isIdentifier(node))
    return resolved(file, file.getVariableDeclaration(node.getText())?.getInitializer(), depth + 1);
  const isWrapper =
    Node.isAsExpression(node) || Node.isSatisfiesExpression(node) || Node.isParenthesizedExpression(node);
  return isWrapper ? resolved(file, node.getExpression(), depth + 1) : node;
}

/** The end of a node's line, after the comments that follow it there. */
const endWithComments = (node: Node): number => node.getTrailingCommentRanges().at(-1)?.getEnd() ?? node.getEnd();

function append(file: SourceFile, list: ArrayLiteralExpression, alias: string): void {
  const last = list.getElements().at(-1);
  if (!last) return void file.insertText(list.getStart() + 1, alias);
  if (!last.isFirstNodeOnLine()) return void file.insertText(last.getEnd(), `, ${alias}`);
  const comma = last.getNextSiblingIfKind(SyntaxKind.CommaToken);
  const indent = /^[ \t]*/.exec(file.getFullText().slice(last.getStartLinePos()))?.[0];
  const end = last.getEnd();
  file.insertText(endWithComments(comma ?? last), `\n${indent}${alias}${comma ? ',' : ''}`);
  if (!comma) file.insertText(end, ',');
}

function addImport(file: SourceFile, alias: string, path: string): void {
  const last = file.getImportDeclarations().at(-1);
  const quote = last?.getModuleSpecifier().getText().charAt(0) ?? "'";
  const line = `import * as ${alias} from ${quote}${path}${quote}${last?.getText().endsWith(quote) ? '' : ';'}`;
  if (last) file.insertText(endWithComments(last), `\n${line}`);
  else file.insertText(0, `${line}\n`);
}
