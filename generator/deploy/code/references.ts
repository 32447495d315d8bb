import { ts } from 'ts-morph';
import { type Code, descendantsOf } from './program.js';

const mutators = ['push', 'unshift', 'splice', 'fill', 'set', 'add'];

/** Links names to their declarations and back. */
export class References {
  readonly #checker: ts.TypeChecker;
  readonly #byName = new Map<string, ts.MemberName[]>();
  /** The names under which an import or export may show a declaration of another name. */
  readonly #aliases = new Set<string>();

  constructor({ checker, files }: Code) {
    this.#checker = checker;
    for (const node of files.flatMap((file) => [...descendantsOf(file)])) {
      if (ts.isMemberName(node)) {
        const named = this.#byName.get(node.text) ?? [];
        this.#byName.set(node.text, named);
        named.push(node);
      }
      const isRenamed = (ts.isImportSpecifier(node) || ts.isExportSpecifier(node)) && node.propertyName;
      if ((isRenamed || ts.isImportClause(node)) && node.name) this.#aliases.add(node.name.text);
    }
  }

  declarationOf(name: ts.Node): ts.Declaration | undefined {
    const symbol = ts.isShorthandPropertyAssignment(name.parent)
      ? this.#checker.getShorthandAssignmentValueSymbol(name.parent)
      : this.#checker.getSymbolAtLocation(name);
    return this.#declarationBehind(symbol);
  }

  /** What a module exports under that name. */
  exportOf(module: ts.SourceFile, name: string): ts.Declaration | undefined {
    const symbol = this.#checker.getSymbolAtLocation(module);
    return this.#declarationBehind(symbol && this.#checker.getExportsOfModule(symbol).find((one) => one.name === name));
  }

  #declarationBehind(symbol: ts.Symbol | undefined): ts.Declaration | undefined {
    const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? this.#checker.getAliasedSymbol(symbol) : symbol;
    // Of an overloaded function, the one with the body.
    return target?.declarations?.find((node) => 'body' in node && node.body) ?? target?.valueDeclaration;
  }

  /** The expressions that may read a declaration. */
  to(declaration: ts.NamedDeclaration): ts.Node[] {
    const own = declaration.name && ts.isMemberName(declaration.name) ? [declaration.name.text] : [];
    const isMember = ts.isClassElement(declaration) || ts.isObjectLiteralElement(declaration);
    const names = [...new Set([...own, ...this.#aliases])].flatMap((name) => this.#byName.get(name) ?? []);
    return names.flatMap((name) => {
      const { parent } = name;
      if (name === declaration.name) return [];
      const isNamesake = isMember && own.includes(name.text);
      if (ts.isBindingElement(parent) && (parent.propertyName ?? parent.name) === name) {
        const taken = this.#checker.getTypeAtLocation(parent.parent).getProperty(name.text);
        return isNamesake || this.#declarationBehind(taken) === declaration ? this.to(parent) : [];
      }
      const isAccess = ts.isPropertyAccessExpression(parent) && parent.name === name;
      const found = this.declarationOf(name);
      // A member may be reached through an interface or a base class.
      const isAbstraction = found && (ts.isTypeElement(found) || (ts.isClassElement(found) && inherits(declaration)));
      const mayBe = isNamesake && isAccess && isAbstraction && !found.getSourceFile().isDeclarationFile;
      return found === declaration || mayBe ? [isAccess ? parent : name] : [];
    });
  }

  /** What is assigned to a variable after its declaration. A change that has no single value is given whole. */
  assignmentsTo(declaration: ts.NamedDeclaration): ts.Node[] {
    return this.to(declaration).flatMap((reference): ts.Node[] => {
      const change = changeOf(reference);
      if (!change) return [];
      const isPlain = ts.isBinaryExpression(change) && change.left === reference && plain.includes(operatorOf(change));
      return [isPlain ? change.right : change];
    });
  }

  /** Whether the code changes the inside of a variable's value, under this name or another. */
  isMutated(declaration: ts.NamedDeclaration, seen = new Set<ts.Node>()): boolean {
    if (seen.has(declaration)) return false;
    seen.add(declaration);
    return this.to(declaration).some((reference) => {
      let part = reference;
      while (isAccess(part.parent) && part.parent.expression === part) part = part.parent;
      const { parent } = part;
      if (ts.isVariableDeclaration(parent)) return this.isMutated(parent, seen);
      if (!ts.isCallExpression(parent)) return part !== reference && changeOf(part) !== undefined;
      if (parent.expression === part) return ts.isPropertyAccessExpression(part) && mutators.includes(part.name.text);
      const position = parent.arguments.indexOf(part as ts.Expression);
      const parameter = this.functionCalled(parent)?.parameters[position];
      return parameter
        ? this.isMutated(parameter, seen)
        : position === 0 && parent.expression.getText() === 'Object.assign';
    });
  }

  /** Whether a subclass may put something else in a member's place. */
  isOverridden(member: ts.NamedDeclaration): boolean {
    const namesakes = member.name && ts.isClassElement(member) ? this.#byName.get(member.name.getText()) : undefined;
    return (namesakes ?? []).some(({ parent }) => parent !== member && inherits(parent));
  }

  /** The function that a call names, if that is in the user's code. */
  functionCalled(call: ts.CallExpression): ts.FunctionLikeDeclaration | undefined {
    const declaration = this.declarationOf(nameOf(call.expression));
    if (!declaration || declaration.getSourceFile().isDeclarationFile) return undefined;
    if (this.isOverridden(declaration) || this.assignmentsTo(declaration).length > 0) return undefined;
    const isHolder = ts.isVariableDeclaration(declaration) || ts.isPropertyAssignment(declaration);
    const value = isHolder ? declaration.initializer : declaration;
    return value && ts.isFunctionLike(value) && 'body' in value && value.body ? value : undefined;
  }
}

/** `c` of `a.b.c`. */
export const nameOf = (node: ts.Node): ts.Node => (ts.isPropertyAccessExpression(node) ? node.name : node);

const inherits = (member: ts.Node): boolean =>
  ts.isClassElement(member) && ts.isClassLike(member.parent) && Boolean(member.parent.heritageClauses);

const { SyntaxKind } = ts;
const plain = [SyntaxKind.EqualsToken, SyntaxKind.QuestionQuestionEqualsToken, SyntaxKind.BarBarEqualsToken];

export const operatorOf = (node: ts.BinaryExpression): ts.SyntaxKind => node.operatorToken.kind;

const isAccess = (node: ts.Node): node is ts.AccessExpression =>
  ts.isPropertyAccessExpression(node) || ts.isElementAccessExpression(node);

/** The assignment that has `node` on its left, alone or in a pattern. */
function changeOf(node: ts.Node): ts.Node | undefined {
  const { parent } = node;
  if (ts.isArrayLiteralExpression(parent) || ts.isObjectLiteralExpression(parent) || ts.isObjectLiteralElement(parent))
    return changeOf(parent);
  if (!ts.isBinaryExpression(parent) || parent.left !== node) return undefined;
  const operator = operatorOf(parent);
  return operator >= SyntaxKind.FirstAssignment && operator <= SyntaxKind.LastAssignment ? parent : undefined;
}
