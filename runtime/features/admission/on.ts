import type { Duration } from '../../common/duration-types.js';
import { rejectUnknown, UserError } from '../../common/errors.js';
import type { Settings } from '../../common/settings.js';
import type { Path } from '../../diff/path-types.js';
import {
  type BaseHandler,
  baseHandler,
  checkKind,
  type Handler,
  type IdOption,
  type ObjectHandler,
  objectHandler,
} from '../../handlers/handler.js';
import type { Api } from '../../kube/api.js';
import type { ObjectFilter } from '../../kube/filter-types.js';
import { type Kind, resourceName, type SomeKind } from '../../kube/kind.js';
import type { KubeObject, MetaInput } from '../../kube/object.js';
import type { Logger } from '../../telemetry/log.js';

/** A field that is at fault. */
interface FieldCause {
  /** Its path, such as `spec.ports[0].name`. */
  readonly field: string;
  /** What is wrong with it. */
  readonly message: string;
  /** `FieldValueInvalid` by default. */
  readonly reason?: string;
}

/** Denies a request. The client sees the message, and `code` as the HTTP status: 403 by default, and 422 with `causes`. */
export class AdmissionError extends Error {
  override readonly name: string = 'AdmissionError';
  readonly code: number;
  /** The client gets them as the `causes` of the refusal. With the code 422, kubectl lists them in place of the message. */
  readonly causes: readonly FieldCause[];

  constructor(
    message: string,
    options: {
      /** The HTTP status, from 400 to 599. */
      code?: number;
      /** The error that led to this one. */
      cause?: unknown;
      /** The fields that are at fault. */
      causes?: readonly FieldCause[];
    } = {},
  ) {
    super(message, options);
    this.code = options.code ?? (options.causes?.length ? 422 : 403);
    if (!Number.isInteger(this.code) || this.code < 400 || this.code > 599)
      throw new UserError(`The code of an AdmissionError must be from 400 to 599, not ${this.code}`);
    this.causes = options.causes ?? [];
    const isCause = (one?: FieldCause): boolean => typeof one?.field === 'string' && typeof one.message === 'string';
    if (!Array.isArray(this.causes) || !this.causes.every(isCause))
      throw new UserError('The causes of an AdmissionError must be a list of { field, message }');
  }
}

const allOperations = ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'] as const;
/** Requests for these carry the whole object. Others carry a kind of their own, such as Scale or Eviction. */
const wholeObjectSubresources = ['status', 'ephemeralcontainers', 'resize', 'approval', 'finalize'] as const;

export type Operation = (typeof allOperations)[number];

/** Who made the request, as the API server authenticated them. */
export interface UserInfo {
  readonly username: string;
  readonly groups: readonly string[];
  readonly uid?: string;
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}

interface Scale {
  apiVersion: 'autoscaling/v1';
  kind: 'Scale';
  metadata: MetaInput;
  /** `replicas` is left out when it is 0. */
  spec: { replicas?: number };
  status: { replicas: number; selector?: string };
}

type Other = { apiVersion: string; kind: string; metadata?: MetaInput; [field: string]: unknown };
type IsWhole<Sub> = [Sub] extends [undefined | (typeof wholeObjectSubresources)[number]] ? true : false;
type Carried<T, Sub> = IsWhole<Sub> extends true ? T : Sub extends 'scale' ? Scale : Other;
type DefaultOperation<Sub> = 'CREATE' | 'UPDATE' | (IsWhole<Sub> extends true ? never : ConnectFor<Sub>);
type ConnectFor<Sub> = Sub extends 'scale' ? never : 'CONNECT';

/** An object for which the server has not yet set these parts of the metadata. */
type Lacking<T, Unset extends keyof MetaInput> = {
  [Key in keyof T]: Key extends 'metadata' ? Omit<T[Key], Unset> & Pick<MetaInput, Unset> : T[Key];
};
type ServerSet = 'uid' | 'resourceVersion' | 'creationTimestamp';

export interface Request {
  /** Undefined in a mutating CREATE that uses `generateName`. */
  readonly name: string | undefined;
  /** Undefined for a cluster-scoped kind. */
  readonly namespace: string | undefined;
  /** Who made the request, as the API server authenticated them. */
  readonly user: UserInfo;
  /** Nothing will be stored, so cause no side effect. */
  readonly dryRun: boolean;
}

interface OperationView<Op, New, Old> {
  /** What the client asks for. A test of it narrows `object` and `old`. */
  readonly operation: Op;
  /** The object as it is to be. Undefined for a DELETE. */
  readonly object: New;
  /** The object as it is stored, for an UPDATE or a DELETE. */
  readonly old: Old;
}

/** What each operation carries. A test of `operation` narrows `object` and `old`. */
type View<Op, Stored, Created, Updated> = Request &
  (
    | (Op extends 'CREATE' | 'CONNECT' ? OperationView<Op, Created, undefined> : never)
    | (Op extends 'UPDATE' ? OperationView<Op, Updated, Stored> : never)
    | (Op extends 'DELETE' ? OperationView<Op, undefined, Stored> : never)
  );

type ValidateView<T, Op> = View<Op, T, Lacking<T, 'resourceVersion'>, T>;
type MutateView<T, Op> = View<Op, T, Lacking<T, ServerSet | 'name'>, Lacking<T, ServerSet>>;

export interface ReviewTools {
  /** Each line names the handler and the object. */
  readonly log: Logger;
  /** It refuses writes in a dry run, and once `signal` is aborted. */
  readonly api: Api;
  /** Aborted when the API server is about to stop waiting. */
  readonly signal: AbortSignal;
  /** The operator's settings, after flags and variables. */
  readonly settings: Settings;
  /** The present time, which `advance` moves in a test. */
  now(): Date;
  /** Shows the client a warning, whether or not the request is allowed. */
  warn(message: string): void;
}

/** What a validating handler gets. */
export type ValidateContext<T, Op extends Operation = 'CREATE' | 'UPDATE'> = ValidateView<T, Op> & ReviewTools;
/** What a mutating handler gets. The schema has not been checked yet, so even a required field may be missing. */
export type MutateContext<T, Op extends Operation = 'CREATE' | 'UPDATE'> = MutateView<T, Op> & ReviewTools;

interface ReviewOptions<Op, Sub, D = string> extends IdOption {
  /** CREATE and UPDATE by default, and CONNECT too for a subresource such as `exec`. */
  readonly operations?: readonly Op[];
  /** Reviews the requests for this subresource, such as `status` or `scale`, instead of those for the object. */
  readonly subresource?: Sub;
  /** Whether a request is refused (the default) or let through when the handler has a fault or is out of reach. */
  readonly failurePolicy?: 'Fail' | 'Ignore';
  /** From `'1s'` to `'30s'`; `'10s'` by default. */
  readonly timeout?: Duration<D>;
}

interface MutateOptions {
  /** Run again if a later webhook changes the object. */
  readonly reinvoke?: boolean;
}

type Review<Context> = (context: Context) => void | Promise<void>;

interface OnValidate {
  /** Reviews requests for the API server, on every replica. It denies one by throwing `AdmissionError`. */
  <T extends KubeObject>(kind: Kind<T>, fn: NoInfer<Review<ValidateContext<T>>>): Handler;
  <
    T extends KubeObject,
    const P extends Path | undefined = undefined,
    const Sub extends string | undefined = undefined,
    const Op extends Operation = DefaultOperation<Sub>,
    D extends string = string,
  >(
    kind: Kind<T>,
    options: ReviewOptions<Op, Sub, D> & ObjectFilter<NoInfer<T>, P, ValidateView<Carried<T, Sub>, Op>>,
    fn: NoInfer<Review<ValidateContext<Carried<T, Sub>, Op>>>,
  ): Handler;
}

interface OnMutate {
  /** Edits `object` in place before the API server stores it, on every replica. */
  <T extends KubeObject>(kind: Kind<T>, fn: NoInfer<Review<MutateContext<T>>>): Handler;
  <
    T extends KubeObject,
    const P extends Path | undefined = undefined,
    const Sub extends string | undefined = undefined,
    const Op extends Exclude<Operation, 'DELETE'> = DefaultOperation<Sub>,
    D extends string = string,
  >(
    kind: Kind<T>,
    options: ReviewOptions<Op, Sub, D> & MutateOptions & ObjectFilter<NoInfer<T>, P, MutateView<Carried<T, Sub>, Op>>,
    fn: NoInfer<Review<MutateContext<Carried<T, Sub>, Op>>>,
  ): Handler;
}

type Body<Input> = { [Key in keyof Input as Exclude<Key, 'apiVersion' | 'kind' | 'metadata'>]: Input[Key] };

/** The top-level fields that cannot carry over as they are. */
type Differing<From, To> = {
  [Key in keyof To]-?: Key extends keyof From
    ? NonNullable<From[Key]> extends To[Key]
      ? never
      : Key
    : undefined extends To[Key]
      ? never
      : Key;
}[keyof To];

/** Fields that are left out, and all other metadata, carry over. */
type Converted<From, To> = { [Key in Differing<From, To> & keyof To]: To[Key] } & {
  [Key in keyof To]?: To[Key] | undefined;
} & { metadata?: Pick<MetaInput, 'labels' | 'annotations'> };

type Convert<From, Input> = (
  object: Lacking<From, ServerSet | 'name'>,
) => Converted<From, Body<Input>> | Promise<Converted<From, Body<Input>>>;

type OnConvert = <Older extends KubeObject, OlderInput, Newer extends KubeObject, NewerInput>(
  older: Kind<Older, OlderInput>,
  newer: Kind<Newer, NewerInput>,
  functions: NoInfer<
    IdOption & {
      /** From the older version to the newer. Fields that it leaves out carry over. */
      readonly up: Convert<Older, NewerInput>;
      /** From the newer version to the older. Fields that it leaves out carry over. */
      readonly down: Convert<Newer, OlderInput>;
    }
  >,
) => Handler;

export interface ReviewHandler extends ObjectHandler<'validate' | 'mutate'> {
  readonly operations: readonly Operation[];
  readonly subresource: string | undefined;
  readonly carriesWholeObject: boolean;
  /** It was written for the object, and is given that in place of the request's Scale. */
  readonly readsScaledObject?: boolean;
  readonly failurePolicy: 'Fail' | 'Ignore';
  readonly timeoutSeconds: number;
  readonly reinvoke: boolean;
}

export interface ConvertHandler extends BaseHandler<'convert'> {
  /** The newer version. */
  readonly kind: SomeKind;
  readonly older: SomeKind;
  up(object: never): unknown;
  down(object: never): unknown;
}

const reviewHandler =
  (type: ReviewHandler['type']) =>
  (...args: unknown[]): ReviewHandler => {
    const known = ['operations', 'subresource', 'failurePolicy', 'timeout', ...(type === 'mutate' ? ['reinvoke'] : [])];
    type Options = ReviewOptions<Operation, string> & MutateOptions;
    const { handler, options, place } = objectHandler<typeof type, Options>(type, args, known);
    const { subresource, failurePolicy = 'Fail', reinvoke = false } = options;
    const refuse = (problem: string): never => {
      throw new UserError(`${place}: ${problem}`);
    };

    if (subresource !== undefined && !/^[a-z][-a-z0-9]*$/.test(subresource))
      refuse(`subresource must name one, such as 'status', not ${JSON.stringify(subresource)}`);
    const carriesWholeObject = !subresource || wholeObjectSubresources.some((name) => name === subresource);
    const { labels, annotations, field } = handler.filter;
    if (!carriesWholeObject && (labels || annotations || field))
      refuse(`a request for ${subresource} does not carry the object, so only name and when can filter it`);

    const mayConnect = !carriesWholeObject && subresource !== 'scale';
    const possible = allOperations.filter((name) =>
      name === 'CONNECT' ? mayConnect : name !== 'DELETE' || (type === 'validate' && !subresource),
    );
    const { operations = possible.filter((name) => name !== 'DELETE') } = options;
    if (!Array.isArray(operations) || operations.length === 0 || operations.some((name) => !possible.includes(name)))
      refuse(`operations must list some of ${possible.join(', ')}, not ${JSON.stringify(operations)}`);

    if (failurePolicy !== 'Fail' && failurePolicy !== 'Ignore')
      refuse(`failurePolicy must be 'Fail' or 'Ignore', not ${JSON.stringify(failurePolicy)}`);
    const timeoutSeconds = (handler.policy.timeout ?? 10_000) / 1000;
    if (!Number.isInteger(timeoutSeconds) || timeoutSeconds < 1 || timeoutSeconds > 30)
      refuse(`timeout must be whole seconds from 1s to 30s, not ${options.timeout}`);

    return {
      ...handler,
      operations: possible.filter((name) => operations.includes(name)),
      subresource,
      carriesWholeObject,
      failurePolicy,
      timeoutSeconds,
      reinvoke,
    };
  };

function convertHandler(older: SomeKind, newer: SomeKind, functions: object): ConvertHandler {
  const [name, other] = [older, newer].map((kind) => resourceName(checkKind(kind, 'on.convert')));
  const place = `on.convert(${newer.kind ?? newer.plural})`;
  if (name !== other || older.version === newer.version)
    throw new UserError(
      `${place} takes two versions of one kind, not ${name} ${older.version} and ${other} ${newer.version}`,
    );
  rejectUnknown(functions ?? {}, ['id', 'up', 'down'], place);
  const { up, down, ...options } = (functions ?? {}) as Pick<ConvertHandler, 'up' | 'down'> & IdOption;
  if (typeof up !== 'function' || typeof down !== 'function')
    throw new UserError(`${place} needs two functions, up and down`);
  return { ...baseHandler('convert', options, up, [], place), kind: newer, older, up, down };
}

export interface OnWebhooks {
  /** For the API server, on every replica. It denies a request by throwing `AdmissionError`. */
  readonly validate: OnValidate;
  /** For the API server, on every replica. It edits `object` in place. */
  readonly mutate: OnMutate;
  /** Translates between two versions of a CRD for the API server. */
  readonly convert: OnConvert;
}

export const onWebhooks: OnWebhooks = {
  validate: reviewHandler('validate'),
  mutate: reviewHandler('mutate'),
  convert: convertHandler,
};
