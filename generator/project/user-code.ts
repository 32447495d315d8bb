import { posix } from 'node:path';
import type { Changes } from './changes.js';
import { GENERATED_FOLDER } from './layout.js';
import { filesUnder } from './owned.js';

/** Which of the user's files import what. It reads import paths as text: loading a compiler takes ten times as long. */
export class UserCode {
  readonly #imports = new Map<string, { path: string; names: string }[]>();

  constructor(changes: Changes) {
    const files = ['src', 'test']
      .flatMap((folder) => filesUnder(changes.root, folder).map((file) => `${folder}/${file}`))
      .filter((file) => /\.[cm]?[jt]s$/.test(file) && !file.startsWith(`${GENERATED_FOLDER}/`));
    for (const file of files) {
      const statements = (changes.read(file) ?? '').matchAll(
        /^(?:import|export)\b([^'"=;]*)['"](\.[^'"]*?)(?:\.[jt]s)?['"]/gm,
      );
      const imports = [...statements].map(([, names = '', path = '']) => ({
        names,
        path: posix.join(posix.dirname(file), path),
      }));
      this.#imports.set(file, imports);
    }
  }

  /** The files that import a module, given by its path from the root and without an extension. */
  importersOf(module: string): string[] {
    return this.#filesWith(({ path }) => path === module);
  }

  /** The files that take a kind from the generated index. `kind` is in lower case, as in the name of its module. */
  indexUsersOf(kind: string): string[] {
    const word = kind.replaceAll('-', '');
    return this.#filesWith(
      ({ path, names }) => path === `${GENERATED_FOLDER}/index` && names.toLowerCase().split(/\W+/).includes(word),
    );
  }

  #filesWith(test: (statement: { path: string; names: string }) => boolean): string[] {
    return [...this.#imports].filter(([, imports]) => imports.some(test)).map(([file]) => file);
  }
}
