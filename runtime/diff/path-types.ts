/** A key, a list index, or the fields by which to pick an item from a list. */
export type Segment = string | number | Readonly<Record<string, string | number | boolean>>;

/** A path that `Kind.field` has checked against `T`, and that leads to a `V`. */
export interface Field<T = unknown, V = unknown> {
  readonly segments: readonly Segment[];
  /** For the compiler only. */
  readonly types?: { readonly object: T; readonly value: V };
}

export type Path = string | readonly Segment[] | Field;

/** `P` if it is a path in `T`. Otherwise what could stand there, or a sentence, for the compiler to show. */
export type CheckedPath<T, P> = [PathProblem<Plain<T>, P>] extends [never] ? P : NoInfer<PathProblem<Plain<T>, P>>;

/** The type at path `P` in `T`, where the field is present. Unknown if there is no such path. */
export type FieldValue<T, P> = P extends Field<unknown, infer V> ? V : ValueAt<Plain<T>, Segments<P>>;

/** The fields of `T`, with a `NoInfer` around it taken off: no conditional type would resolve through that. */
type Plain<T> = { [Key in keyof T]: T[Key] };

type Present<T> = T extends null | undefined ? never : T;

type Dots<S> = S extends `${infer Head}.${infer Rest}` ? [Head, ...Dots<Rest>] : [S];

type Segments<P> = P extends `metadata.${infer Map extends 'labels' | 'annotations'}.${infer Key}`
  ? ['metadata', Map, Key]
  : P extends string
    ? Dots<P>
    : P;

type Child<T, Key> = T extends readonly (infer Item)[] ? Item : Key extends keyof T ? T[Key] : unknown;

type ValueAt<T, Rest> = unknown extends T
  ? unknown
  : Rest extends readonly [infer Key, ...infer Tail]
    ? ValueAt<Child<Present<T>, Key>, Tail>
    : Present<T>;

type NotLiteral =
  'The compiler can check only a literal path: write it in place, or keep Kind.field(path) in a constant';

type PathProblem<T, P> = [P] extends [undefined]
  ? never
  : [P] extends [Field]
    ? [P] extends [Field<T>]
      ? never
      : 'This field belongs to another kind'
    : [P] extends [string]
      ? string extends P
        ? NotLiteral
        : DottedProblem<T, Segments<P>, ''>
      : [P] extends [readonly [unknown, ...unknown[]]]
        ? TupleProblem<T, P, []>
        : NotLiteral;

/** `At` is the part of the path that has been checked, with its dot. */
type DottedProblem<T, Rest, At extends string> = Rest extends [infer Key extends string, ...infer Tail]
  ? unknown extends T
    ? never
    : [Present<T>] extends [readonly unknown[]]
      ? `${Before<At>} is a list: use a tuple, with an index or the fields of an item, as in [..., { name: 'a' }, '${Key}']`
      : [Present<T>] extends [object]
        ? KeyProblem<Present<T>, Key, Tail, At>
        : `${Before<At>} has no fields`
  : never;

type Before<At> = At extends `${infer Path}.` ? Path : At;

type KeyProblem<Node, Key extends string, Tail, At extends string> = Key extends keyof Node
  ? Key extends ''
    ? `${Before<At>} needs a key after its dot`
    : string extends keyof Node
      ? [Tail, Present<Node[Key]>] extends [[string, ...string[]], string | number | boolean]
        ? UseTuple<At, Key, Tail>
        : DottedProblem<Node[Key], Tail, `${At}${Key}.`>
      : DottedProblem<Node[Key], Tail, `${At}${Key}.`>
  : [Extract<keyof Node, `${Key}.${string}`>] extends [never]
    ? OtherKeys<Exclude<keyof Node & string, `${string}.${string}`>, Key, Tail, At>
    : UseTuple<At, Key, Tail>;

/** The paths that could have been meant. The compiler picks the nearest, and an editor offers them all. */
type OtherKeys<Keys extends string, Key extends string, Tail, At extends string> = [Keys] extends [never]
  ? UseTuple<At, Key, Tail>
  : Key extends `${string}[${string}`
    ? `${At}${Key} picks from a list: use a tuple, as in ['spec', 'ports', 0]`
    : `${At}${Keys}`;

type UseTuple<At, Key, Tail> =
  `A key with a dot in it needs a tuple: ['${Join<Dots<Before<At>>, "', '">}', '${Join<[Key, ...Extract<Tail, unknown[]>], '.'>}']`;

type Join<Parts, Glue extends string> = Parts extends [infer Head extends string, ...infer Tail]
  ? Tail extends []
    ? Head
    : `${Head}${Glue}${Join<Tail, Glue>}`
  : '';

/** The tuple, with what could stand at its first wrong place. */
type TupleProblem<T, Rest, At extends unknown[]> = Rest extends readonly [infer Key, ...infer Tail]
  ? unknown extends T
    ? never
    : Present<T> extends infer Node
      ? [Node] extends [readonly (infer Item)[]]
        ? [Key, keyof Key] extends
            | [number, unknown]
            | [Picker<Item>, unknown extends Item ? unknown : keyof Present<Item>]
          ? TupleProblem<Item, Tail, [...At, Key]>
          : readonly [...At, number | Picker<Item>, ...Tail]
        : [Node] extends [object]
          ? Key extends keyof Node
            ? TupleProblem<Node[Key], Tail, [...At, Key]>
            : readonly [...At, Extract<keyof Node, string>, ...Tail]
          : readonly [...At, 'The field before this one has no fields', ...Tail]
      : never
  : never;

type Picker<Item> = unknown extends Item ? object : Item extends object ? Partial<Item> : never;
