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
export type CheckedPath<T, P> = [PathProblem<T, P>] extends [never] ? P : NoInfer<PathProblem<T, P>>;

/** The type at path `P` in `T`, where the field is present. */
export type FieldValue<T, P> = P extends Field<unknown, infer V> ? V : NonNullable<ValueAt<T, Segments<P>>>;

type Dots<S> = S extends `${infer Head}.${infer Rest}` ? [Head, ...Dots<Rest>] : [S];

type Segments<P> = P extends `metadata.${infer Map extends 'labels' | 'annotations'}.${infer Key}`
  ? ['metadata', Map, Key]
  : P extends string
    ? Dots<P>
    : P;

type Child<T, Key> = T extends readonly (infer Item)[] ? Item : Key extends keyof T ? T[Key] : never;

type ValueAt<T, Rest> = Rest extends readonly [infer Key, ...infer Tail]
  ? unknown extends T
    ? unknown
    : ValueAt<Child<NonNullable<T>, Key>, Tail>
  : T;

type PathProblem<T, P> = [P] extends [undefined]
  ? never
  : [P] extends [Field]
    ? [P] extends [Field<T>]
      ? never
      : 'This field belongs to another kind'
    : [P] extends [string]
      ? string extends P
        ? 'The compiler can check only a literal path: write it in place, or keep Kind.field(path) in a constant'
        : DottedProblem<T, Segments<P>, ''>
      : TupleProblem<T, P, []>;

type DottedProblem<T, Rest, At extends string> = Rest extends [infer Key extends string, ...infer Tail]
  ? unknown extends T
    ? never
    : NonNullable<T> extends infer Node
      ? [Node] extends [readonly unknown[]]
        ? `${At}${Key} goes into a list: use a tuple, with an index or the fields to pick an item by`
        : [Node] extends [object]
          ? Key extends keyof Node
            ? string extends keyof Node
              ? [Tail, NonNullable<Node[Key]>] extends [[string, ...string[]], string | number | boolean]
                ? `${At}${Key} is a key of a map and has no fields: for a key with a dot in it, use a tuple`
                : DottedProblem<Node[Key], Tail, `${At}${Key}.`>
              : DottedProblem<Node[Key], Tail, `${At}${Key}.`>
            : `${At}${keyof Node & string}`
          : `${At}${Key} does not exist: the field before it has no fields`
      : never
  : never;

type TupleProblem<T, Rest, At extends unknown[]> = Rest extends readonly [infer Key, ...infer Tail]
  ? unknown extends T
    ? never
    : NonNullable<T> extends infer Node
      ? [Node] extends [readonly (infer Item)[]]
        ? [Key, keyof Key] extends [number, unknown] | [Partial<Item> & object, keyof Item]
          ? TupleProblem<Item, Tail, [...At, Key]>
          : readonly [...At, number | Partial<Item>, ...Tail]
        : [Node] extends [object]
          ? Key extends keyof Node
            ? TupleProblem<Node[Key], Tail, [...At, Key]>
            : readonly [...At, keyof Node, ...Tail]
          : readonly [...At, 'The field before this one has no fields', ...Tail]
      : never
  : never;
