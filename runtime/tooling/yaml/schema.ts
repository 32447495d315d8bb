import { CORE_SCHEMA, defineScalarTag, floatCoreTag, mapTag, mergeTag, NOT_RESOLVED, strTag } from 'js-yaml';

const spellings = (words: string[]): string[] =>
  words.flatMap((word) => [word, word.toUpperCase(), word.charAt(0).toUpperCase() + word.slice(1)]);

/** The words besides `true` and `false` that kubectl reads as booleans. */
export const BOOLEAN_WORDS: ReadonlyMap<string, boolean> = new Map([
  ...spellings(['y', 'yes', 'on']).map((word) => [word, true] as const),
  ...spellings(['n', 'no', 'off']).map((word) => [word, false] as const),
]);
const BOOLEANS = new Map(BOOLEAN_WORDS);
for (const word of spellings(['true', 'false'])) BOOLEANS.set(word, word.length === 4);

const boolTag = defineScalarTag<boolean>('tag:yaml.org,2002:bool', {
  implicit: true,
  implicitFirstChars: [...'yYnNoOtTfF'],
  resolve: (source) => BOOLEANS.get(source) ?? NOT_RESOLVED,
  identify: () => false,
});

export const intTag = defineScalarTag<number | bigint>('tag:yaml.org,2002:int', {
  implicit: true,
  implicitFirstChars: [...'+-0123456789'],
  resolve(source) {
    const [, sign, digits] = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|\d{1,20})$/i.exec(source.replaceAll('_', '')) ?? [];
    if (!digits || digits.length > 66) return NOT_RESOLVED;
    const value = BigInt(/^0[0-7]+$/.test(digits) ? `0o${digits}` : digits) * (sign === '-' ? -1n : 1n);
    return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  },
  identify: () => false,
});

export const floatTag = {
  ...floatCoreTag,
  resolve: (source: string, isExplicit: boolean, tagName: string) =>
    floatCoreTag.resolve(source.startsWith('.') ? source : source.replaceAll('_', ''), isExplicit, tagName),
};

/** YAML as kubectl reads it. A map never admits to having a key, so the last one wins, also one that `<<` brings. */
export const KUBECTL_SCHEMA = CORE_SCHEMA.withTags(
  boolTag,
  intTag,
  floatTag,
  mergeTag,
  { ...mapTag, has: () => false },
  { ...strTag, tagName: 'tag:yaml.org,2002:timestamp' },
);
