import { existsSync } from 'node:fs';
import { join, sep } from 'node:path';
import { Project, ts } from 'ts-morph';
import { entryPoints, libFolder } from '../opgen-files.js';

/** The user's code, as the compiler sees it. */
export interface Code {
  readonly checker: ts.TypeChecker;
  /** The files that the operator is bundled from, outside node_modules. */
  readonly files: readonly ts.SourceFile[];
  isBuiltIn(node: ts.Node): boolean;
}

const slashed = (path: string): string => path.replaceAll(sep, '/');

/** Whether a declaration is one of opgen's, in the file or folder `place` of its runtime. */
export const isOpgens = (node: ts.Node, place = ''): boolean =>
  node.getSourceFile().fileName.startsWith(`${slashed(libFolder)}/runtime/${place}`);

/** Kept for the next call, so that `opgen dev` parses only what has changed. */
let last: { key: string; project: Project } | undefined;

export function readCode(root: string, paths: readonly string[]): Code {
  const compilerOptions = optionsFor(root);
  const key = JSON.stringify([root, paths, compilerOptions]);
  if (last?.key !== key) last = { key, project: new Project({ compilerOptions }) };
  else {
    for (const { fileName } of last.project.getProgram().compilerObject.getSourceFiles()) {
      if (!fileName.includes('/node_modules/')) last.project.getSourceFile(fileName)?.refreshFromFileSystemSync();
    }
  }
  const { project } = last;
  const added = paths.map((path) => project.addSourceFileAtPath(path));
  const program = project.getProgram().compilerObject;
  return {
    checker: program.getTypeChecker(),
    files: added.map((file) => file.compilerNode),
    isBuiltIn: (node) => program.isSourceFileDefaultLibrary(node.getSourceFile()),
  };
}

/** Only the project's import aliases count: what the operator may do must not hang on its other compiler options. */
function optionsFor(root: string): ts.CompilerOptions {
  const tsConfigFilePath = join(root, 'tsconfig.json');
  let own: ts.CompilerOptions = {};
  try {
    if (existsSync(tsConfigFilePath))
      own = new Project({ tsConfigFilePath, skipAddingFilesFromTsConfig: true }).getCompilerOptions();
  } catch {
    // It may extend a package that is not installed yet. A kind that then cannot be followed is reported.
  }
  const opgen = Object.entries(entryPoints).map(([name, path]) => [name, [`${slashed(path)}.d.ts`]]);
  return {
    target: ts.ScriptTarget.ES2023,
    lib: ['lib.es2023.d.ts'],
    module: ts.ModuleKind.Preserve,
    moduleResolution: ts.ModuleResolutionKind.Bundler,
    types: [],
    strict: true,
    allowJs: true,
    noEmit: true,
    baseUrl: own.baseUrl,
    pathsBasePath: own.pathsBasePath ?? root,
    paths: { ...own.paths, ...Object.fromEntries(opgen) },
  };
}

export function* descendantsOf(file: ts.SourceFile): Generator<ts.Node> {
  const pending: ts.Node[] = [file];
  for (let node = pending.pop(); node; node = pending.pop()) {
    yield node;
    // Types hold no values, and generated files are mostly types.
    if (!ts.isInterfaceDeclaration(node) && !ts.isTypeAliasDeclaration(node))
      node.forEachChild((child) => void pending.push(child));
  }
}

/** The members of a union, without null and undefined. */
export function variantsOf(checker: ts.TypeChecker, type: ts.Type): readonly ts.Type[] {
  const present = checker.getNonNullableType(type);
  return present.isUnion() ? present.types : [present];
}

export function propertyType(checker: ts.TypeChecker, type: ts.Type | undefined, key: string): ts.Type | undefined {
  const property = type && checker.getApparentType(checker.getNonNullableType(type)).getProperty(key);
  return property && checker.getNonNullableType(checker.getTypeOfSymbol(property));
}
