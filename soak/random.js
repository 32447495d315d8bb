import { createHash } from 'node:crypto';

/** A number from 0 up to 1 that depends on the arguments alone. */
export const chanceOf = (...parts) => createHash('sha1').update(parts.join('/')).digest().readUInt32BE() / 2 ** 32;

/** Each part of the soak has a stream of its own, so that timing does not change what the others choose. */
export function randomStream(seed, name) {
  let draws = 0;
  const next = () => chanceOf(seed, name, draws++);
  const below = (limit) => Math.floor(next() * limit);
  return {
    below,
    between: (least, most) => least + below(most - least),
    pick: (items) => items[below(items.length)],
    shuffled: (items) =>
      items
        .map((item) => [next(), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item),
  };
}
