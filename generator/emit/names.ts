import { createHash } from 'node:crypto';

const LONGEST_WHOLE_PATH = 40;
const LONGEST_TAIL = 28;

/** `tls-config` as `TlsConfig`. Only what separates words goes: `K8sGPT` stays as it is. */
export const pascalCase = (text: string): string =>
  text
    .split(/[^A-Za-z0-9]+/)
    .map((word) => word.charAt(0).toUpperCase() + word.slice(1))
    .join('');

/**
 * Names the type at each path of a kind. A name follows from its path alone, so that no other field can change it:
 * the whole path while that is short, and otherwise its end with a tag that stands for the rest.
 */
export class TypeNames {
  readonly #root: string;
  readonly #taken = new Set<string>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Where two paths are spelt alike (`fooBar` and `foo.bar`), the one asked for later gets a tag. */
  nameAt(path: readonly string[]): string {
    const words = path.map(pascalCase);
    const whole = words.join('');
    // These would be mistaken for the written form of another type, or for the kind's filter.
    let name = this.#root + whole + (whole.endsWith('Input') || whole === 'Filter' ? 'Field' : '');
    if (whole.length > LONGEST_WHOLE_PATH || words.includes('') || this.#taken.has(name)) {
      let tail = (words.pop() ?? '').slice(0, 64);
      while (words.length > 0 && words.at(-1) !== 'Spec' && `${words.at(-1)}${tail}`.length <= LONGEST_TAIL)
        tail = words.pop() + tail;
      const digest = createHash('sha256').update(JSON.stringify(path)).digest('hex');
      let length = 4;
      do name = `${this.#root}${tail}_${digest.slice(0, length++)}`;
      while (this.#taken.has(name));
    }
    this.#taken.add(name);
    return name;
  }
}
