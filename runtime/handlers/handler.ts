import { channel } from 'node:diagnostics_channel';
import { rejectUnknown, UserError } from '../common/errors.js';
import type { SomeKind } from '../kube/kind.js';
import type { KubeObject, ObjectRef } from '../kube/object.js';
import { type FailurePolicy, failurePolicy } from './failure.js';
import { type CompiledFilter, compileFilter, filterOptionNames } from './filter.js';
import { checkLimit, type LimitOption, type LimitRule } from './limit.js';

/** A plain value that `defineOperator` collects. It is not registered anywhere by being made. */
export interface Handler {
  readonly 'opgen:handler': true;
}

export interface IdOption {
  /** Names the handler in state, logs and metrics. By default it is the name of its export. */
  readonly id?: string;
}

/** What the runtime knows of any handler. `id` is empty until `defineOperator` fills it in. */
export interface BaseHandler<Type extends string = string> extends Handler {
  readonly type: Type;
  readonly id: string;
  /** A module lists its exports alphabetically, so the order as written is kept here. */
  readonly order: number;
  readonly policy: FailurePolicy;
  fn(context: never): unknown;
}

export interface ObjectHandler<Type extends string = string> extends BaseHandler<Type> {
  readonly kind: SomeKind;
  readonly filter: CompiledFilter;
  readonly limit?: LimitRule | undefined;
}

export interface ChangeHandler extends ObjectHandler<'create' | 'update' | 'field' | 'delete' | 'resume'> {
  /** For delete handlers. */
  readonly finalizer?: boolean;
  readonly unmatched?: boolean;
  readonly watches?: readonly WatchRule[];
  readonly condition?: string | undefined;
}

type Keys = string | number | undefined | readonly (string | number | undefined)[];

/** Two objects are related if they have a key in common. */
export interface RelatedKeys<Other, T> {
  /** The keys of an object of the watched kind. */
  readonly other: (other: Other) => Keys;
  /** The keys of the handler's object. */
  readonly object: (object: T) => Keys;
}

export interface ReferenceRule {
  readonly kind: SomeKind;
  readonly protect: boolean;
  references(object: KubeObject): string | ObjectRef | undefined | readonly (string | ObjectRef | undefined)[];
}

export const protects = (rule: WatchRule): rule is ReferenceRule => 'references' in rule && rule.protect;

/** Another kind whose changes concern the reconciled one. */
export type WatchRule =
  | ReferenceRule
  | { readonly kind: SomeKind; readonly keys: RelatedKeys<KubeObject, KubeObject> }
  | { readonly kind: SomeKind; related(other: KubeObject, object: KubeObject): boolean };

export interface ReconcileHandler extends ObjectHandler<'reconcile'> {
  readonly owns: readonly SomeKind[];
  readonly watches: readonly WatchRule[];
  readonly prune: boolean;
  readonly condition: string | undefined;
  /** One for each running operator that has this handler. */
  readonly triggers: Set<(ref: ObjectRef) => void>;
}

export interface IndexHandler extends ObjectHandler<'index'> {
  /** By running operator. An entry is undefined until the index is complete. */
  readonly tables: Map<object, IndexTable | undefined>;
}

export interface IndexTable {
  get(key: unknown): unknown[];
  keys(): unknown[];
  /** The key of an object that it lacked when it was last read, if that was after this time, by `performance.now()`. */
  missedSince(time: number): string | undefined;
}

export const isHandler = (value: unknown): value is BaseHandler =>
  (value as Partial<Handler> | undefined)?.['opgen:handler'] === true;

let made = 0;

/** Tells the order of each handler as it is made, so that the generator can find those that no operator has. */
export const handlerMade = channel('opgen:handler');

/** Splits `(options?, fn)`. */
export function argumentsOf<Options>(args: readonly unknown[], place: string): [Options, BaseHandler['fn']] {
  const [options, fn] = args.length === 1 ? [{}, args[0]] : args;
  if (typeof fn !== 'function' || typeof options !== 'object' || !options)
    throw new UserError(`${place} takes options, if any, and then a function`);
  return [options as Options, fn as BaseHandler['fn']];
}

/** A text such as `'false'`, from the environment, would turn them on. */
const SWITCHES = ['prune', 'finalizer', 'unmatched', 'sharp'];

/** `known` are the options of this type of handler, beside `id`. */
export function baseHandler<Type extends string>(
  type: Type,
  options: IdOption,
  fn: BaseHandler['fn'],
  known: readonly string[],
  place: string,
): BaseHandler<Type> {
  rejectUnknown(options, ['id', ...known], place);
  for (const [name, value] of Object.entries(options))
    if (SWITCHES.includes(name) && value !== undefined && typeof value !== 'boolean')
      throw new UserError(`${name} in ${place} must be true or false, not ${JSON.stringify(value)}`);
  handlerMade.publish(made);
  return {
    'opgen:handler': true,
    type,
    id: options.id ?? '',
    order: made++,
    policy: failurePolicy(options as object, place),
    fn,
  };
}

export function checkKind(kind: SomeKind, place: string): SomeKind {
  if (typeof kind?.plural === 'string' && typeof kind.apiVersion === 'string') return kind;
  throw new UserError(`${place} takes a kind, such as ConfigMap from opgen/k8s, not ${String(kind)}`);
}

/** Reads `(kind, options?, fn)`, and gives the options back for those in `known`. */
export function objectHandler<Type extends string, Options extends IdOption = IdOption>(
  type: Type,
  [kind, ...rest]: readonly unknown[],
  known: readonly string[],
): { handler: ObjectHandler<Type>; options: Options; place: string } {
  const call = type === 'index' ? 'index' : `on.${type}`;
  const checked = checkKind(kind as SomeKind, call);
  const place = `${call}(${checked.kind ?? checked.plural})`;
  const [options, fn] = argumentsOf<Options>(rest, place);
  const base = baseHandler(type, options, fn, [...filterOptionNames, ...known], place);
  const limit = checkLimit((options as LimitOption<never>).limit, place);
  return { handler: { ...base, kind: checked, filter: compileFilter(options, place), limit }, options, place };
}
