import { rejectUnknown, UserError } from '../common/errors.js';
import { checkSettings, type SettingsInput, settingTable } from '../common/settings.js';
import { type Kind, kindKey, resourceName, type SomeKind } from '../kube/kind.js';
import type { KubeObject } from '../kube/object.js';
import type { Selectors } from '../kube/resource.js';
import type { MetricsSource } from '../telemetry/metrics.js';
import {
  type BaseHandler,
  type ChangeHandler,
  checkKind,
  isHandler,
  type ObjectHandler,
  protects,
  type ReconcileHandler,
  type WatchRule,
} from './handler.js';

const stores = ['status', 'external', 'annotations', 'memory'] as const;

export type Store = (typeof stores)[number];

export interface ResourceOptions<T = never> extends Selectors {
  /** Where the state of change handlers lives. */
  readonly store?: Store;
  /** The cluster need not have the kind. When it comes or goes, the reconcile handlers that name it run again. */
  readonly optional?: boolean;
  /** Trims each object before it is cached. It changes the object, or returns what to keep of it. */
  // biome-ignore lint/suspicious/noConfusingVoidType: most return nothing
  readonly transform?: (object: T) => object | void;
}

export interface ResourceConfig extends ResourceOptions {
  /** The kind that these options are for. */
  readonly kind: SomeKind;
}

/** Sets the scope and the store of one kind. The API server applies the selectors. */
export function resource<T extends KubeObject = KubeObject>(
  kind: Kind<T> | SomeKind,
  options: ResourceOptions<NoInfer<T>> = {},
): ResourceConfig {
  const place = `resource(${checkKind(kind, 'resource').kind ?? kind.plural})`;
  rejectUnknown(options, ['labelSelector', 'fieldSelector', 'store', 'optional', 'transform'], place);
  if (options.transform !== undefined && typeof options.transform !== 'function')
    throw new UserError(`transform in ${place} must be a function`);
  if (options.optional !== undefined && typeof options.optional !== 'boolean')
    throw new UserError(`optional in ${place} must be true or false, not ${JSON.stringify(options.optional)}`);
  if (options.store !== undefined && !stores.includes(options.store)) {
    throw new UserError(`store in ${place} must be one of ${stores.join(', ')}, not ${JSON.stringify(options.store)}`);
  }
  return Object.freeze({ ...options, kind });
}

export type Verb =
  | 'get'
  | 'list'
  | 'watch'
  | 'create'
  | 'update'
  | 'patch'
  | 'delete'
  | 'deletecollection'
  | 'bind'
  | 'escalate'
  | 'use';

/** An RBAC rule that cannot be read from the code. */
export interface Permission {
  /** The kind that the rule is for. */
  readonly kind: SomeKind;
  /** What the operator may do with it. */
  readonly verbs: readonly Verb[];
  /** Such as `'status'`, in place of the object itself. */
  readonly subresource?: string;
  /** Only the objects with these names. */
  readonly names?: readonly string[];
  /** Only in these namespaces. By default, wherever the operator serves. */
  readonly namespaces?: readonly string[];
}

export interface Adoption {
  /** Take over the objects of a Kopf operator. A string is its annotation prefix, if that was changed. */
  readonly kopf?: boolean | string;
  /** Trust state that was written for another uid, as after a restore from a backup. */
  readonly copies?: boolean;
}

export interface OperatorConfig extends SettingsInput {
  /** Its state, finalizer and Lease carry this name, so keep it once the operator is deployed. */
  readonly name: string;
  /** Modules or objects whose values are handlers, or handlers that have an `id`. */
  readonly handlers: readonly object[];
  /** What `resource()` gives, for the kinds that need a selector or another store. */
  readonly resources?: readonly ResourceConfig[];
  /** RBAC rules beyond those that `opgen generate` reads from the code. */
  readonly permissions?: readonly Permission[];
  /** Which state to trust that this operator did not write. */
  readonly adopt?: Adoption;
  /** Added to `/metrics`. */
  readonly metrics?: readonly MetricsSource[];
  /** Sends OpenTelemetry spans to the collector that the `OTEL_*` variables name. */
  readonly tracing?: boolean;
}

/** One watched kind, with all that the operator does with it. */
export interface WatchedKind extends ResourceConfig {
  readonly store: Store;
  /** Change and reconcile handlers, in the order written. */
  readonly queued: readonly (ChangeHandler | ReconcileHandler)[];
  readonly changes: readonly ChangeHandler[];
  readonly background: readonly ObjectHandler[];
  readonly events: readonly ObjectHandler[];
  /** It has handlers that the gate holds back, or a `resource()` entry that keeps its finalizers looked after. */
  readonly isHandled: boolean;
  /** The user's code is given its objects: it has a handler or an index, or is in `related`. */
  readonly isRead: boolean;
  /** It is in some `references` with `protect`. */
  readonly isProtected: boolean;
  /** The types of the conditions that show a deletion. */
  readonly deletionConditions: readonly string[];
}

/** A checked operator, with every handler named. */
export interface Definition extends Required<Pick<OperatorConfig, 'permissions' | 'adopt' | 'metrics' | 'tracing'>> {
  readonly settings: SettingsInput & { readonly name: string };
  /** In the order written. */
  readonly handlers: readonly BaseHandler[];
  readonly kinds: readonly WatchedKind[];
}

const changeTypes = ['create', 'update', 'field', 'delete', 'resume'];
const watchingTypes = [...changeTypes, 'reconcile', 'timer', 'daemon', 'event', 'index'];

export const handlersOf = <H extends BaseHandler>(handlers: readonly BaseHandler[], ...types: string[]): H[] =>
  handlers.filter((handler): handler is H => types.includes(handler.type));

export const watchesOf = (handlers: readonly BaseHandler[]): WatchRule[] =>
  handlersOf<ReconcileHandler | ChangeHandler>(handlers, 'reconcile', 'delete').flatMap(({ watches = [] }) => watches);

/** Whether the operator keeps, or may have to keep, Secrets with state in its home namespace. */
export const usesExternalState = ({ kinds }: Definition): boolean =>
  kinds.some(({ changes, store }) => changes.length > 0 && store !== 'memory');

export function checkSharding(kinds: readonly WatchedKind[], { sharding, standalone }: SettingsInput): void {
  if (!sharding) return;
  if (standalone) throw new UserError('sharding needs the Lease, and standalone takes none. Turn one of them off');
  const forgetful = kinds.find(({ changes, store }) => changes.length > 0 && store === 'memory');
  if (forgetful)
    throw new UserError(
      `With sharding, the store of ${resourceName(forgetful.kind)} cannot be 'memory': each object that moves to another replica would be created again`,
    );
}

export function define(config: OperatorConfig): Definition {
  rejectUnknown(
    config,
    ['handlers', 'resources', 'permissions', 'adopt', 'metrics', 'tracing', ...Object.keys(settingTable)],
    'defineOperator',
  );
  const {
    handlers: sources,
    resources = [],
    permissions = [],
    adopt = {},
    metrics = [],
    tracing = false,
    ...settings
  } = config;
  if (!config.name) throw new UserError('defineOperator needs a name');
  if (!Array.isArray(sources)) throw new UserError('defineOperator needs handlers: a list of modules');
  if (typeof tracing !== 'boolean') throw new UserError('tracing in defineOperator must be true or false');
  if (!Array.isArray(metrics)) throw new UserError('metrics in defineOperator must be a list, as in [registry]');
  if (resources.some((entry) => 'plural' in entry))
    throw new UserError('resources in defineOperator takes what resource() gives, as in [resource(ConfigMap)]');
  rejectUnknown(adopt, ['kopf', 'copies'], 'adopt in defineOperator');
  for (const permission of permissions) {
    rejectUnknown(permission, ['kind', 'verbs', 'subresource', 'names', 'namespaces'], 'permissions in defineOperator');
    checkKind(permission.kind, 'permissions in defineOperator');
  }
  const handlers = collect(sources).map(withReady);
  const checked = { ...checkSettings(settings, 'defineOperator'), name: config.name };
  // A later change would have no effect, so it throws.
  for (const part of [config, sources, resources, adopt, config.namespaces]) Object.freeze(part);
  const kinds = watchedKinds(handlers, resources);
  checkSharding(kinds, checked);
  return { settings: checked, handlers, kinds, permissions, adopt, metrics, tracing };
}

function collect(sources: readonly object[]): BaseHandler[] {
  const named = new Map<BaseHandler, BaseHandler>();
  const visit = (value: unknown, name: string): void => {
    if (Array.isArray(value)) for (const item of value) visit(item, '');
    if (!isHandler(value) || named.has(value)) return;
    const id = value.id || name;
    if (!id) throw new UserError(`A handler (on.${value.type}) has no name: export it from a module, or give it an id`);
    if (!/^[\w$][\w$./-]{0,99}$/.test(id) || id === '__proto__') {
      throw new UserError(`The handler id ${JSON.stringify(id)} must be up to 100 letters, digits and _ $ . / -`);
    }
    named.set(value, { ...value, id });
  };
  for (const [position, source] of sources.entries()) {
    if (typeof source !== 'object' || !source)
      throw new UserError(`handlers[${position}] in defineOperator is neither a module nor a handler`);
    if (isHandler(source) || Array.isArray(source)) visit(source, '');
    else for (const [name, value] of Object.entries(source)) visit(value, name);
  }

  const handlers = [...named.values()].sort((a, b) => a.order - b.order);
  const taken = new Set<string>();
  for (const handler of handlers) {
    const scope = 'kind' in handler ? resourceName(handler.kind as SomeKind) : `on.${handler.type}`;
    if (taken.has(`${scope} ${handler.id}`))
      throw new UserError(`Two handlers for ${scope} have the id "${handler.id}". Rename one, or give it an id`);
    taken.add(`${scope} ${handler.id}`);
  }
  return handlers;
}

const conditionsOf = (handlers: readonly BaseHandler[], type: string): string[] =>
  handlersOf<ReconcileHandler>(handlers, type).flatMap(({ condition }) => condition ?? []);

/** A delete handler keeps `Ready` if a reconcile handler of its kind does. */
function withReady(handler: BaseHandler, _: number, all: readonly BaseHandler[]): BaseHandler {
  const { kind, finalizer, condition } = handler as ChangeHandler;
  if (!finalizer || condition) return handler;
  const its = handlersOf<ObjectHandler>(all, 'reconcile').filter((other) => kindKey(other.kind) === kindKey(kind));
  return conditionsOf(its, 'reconcile').includes('Ready')
    ? ({ ...handler, condition: 'Ready' } as BaseHandler)
    : handler;
}

function watchedKinds(all: readonly BaseHandler[], resources: readonly ResourceConfig[]): WatchedKind[] {
  const handlers = handlersOf<ObjectHandler>(all, ...watchingTypes);
  const others = handlersOf<ReconcileHandler>(all, 'reconcile', 'delete').flatMap(({ owns = [], watches }) => [
    ...owns,
    ...watches.map(({ kind }) => kind),
  ]);
  const named = [
    ...others,
    ...[...resources, ...handlers].map(({ kind }) => checkKind(kind, 'resources in defineOperator')),
  ];
  const used = new Set([...others, ...handlers.map(({ kind }) => kind)].map(kindKey));

  const related = watchesOf(all).filter((rule) => !('references' in rule));
  const read = new Set([...handlers, ...related].map(({ kind }) => kindKey(kind)));

  const kinds = [...new Map(named.map((kind) => [kindKey(kind), kind]))].map(([key, kind]): WatchedKind => {
    const [config, repeated] = resources.filter((entry) => resourceName(entry.kind) === resourceName(kind));
    if (repeated) throw new UserError(`resources in defineOperator has ${resourceName(kind)} twice`);
    const its = handlers.filter((handler) => kindKey(handler.kind) === key);
    const queued = handlersOf<ChangeHandler | ReconcileHandler>(its, ...changeTypes, 'reconcile');
    const background = handlersOf<ObjectHandler>(its, 'timer', 'daemon');
    const kept = conditionsOf(its, 'reconcile');
    const shared = kept.find((type, position) => kept.indexOf(type) !== position);
    if (shared)
      throw new UserError(
        `Two handlers for ${resourceName(kind)} keep the condition ${shared}, and would overwrite each other`,
      );
    const isProtected = watchesOf(all).some((rule) => protects(rule) && kindKey(rule.kind) === key);
    if (isProtected && (config?.labelSelector || config?.fieldSelector))
      throw new UserError(`${resourceName(kind)} is in references with protect, so no selector may hide any of them`);
    if (config?.store === 'status' && kind.statusSubresource === false) {
      throw new UserError(`${resourceName(kind)} has no status subresource, so its store cannot be 'status'`);
    }
    if (config?.transform && handlersOf(its, ...changeTypes).length > 0) {
      throw new UserError(
        `${resourceName(kind)} has change handlers, which compare whole objects, so it can have no transform`,
      );
    }
    return {
      ...config,
      kind,
      store: config?.store ?? (kind.own && kind.statusSubresource ? 'status' : 'external'),
      queued,
      changes: handlersOf(its, ...changeTypes),
      background,
      events: handlersOf(its, 'event'),
      isHandled:
        queued.length + background.length > 0 ||
        isProtected ||
        !(used.has(key) || config?.optional || config?.transform),
      isProtected,
      deletionConditions: [...new Set([...kept.filter((type) => type === 'Ready'), ...conditionsOf(its, 'delete')])],
      isRead: read.has(key),
    };
  });

  const handled = kinds.filter(({ isHandled }) => isHandled).map(({ kind }) => resourceName(kind));
  const twice = handled.find((name, position) => handled.indexOf(name) !== position);
  if (twice)
    throw new UserError(
      `${twice} is handled at two versions. They are the same objects: use one version for all its handlers`,
    );
  return kinds;
}

const DEFINITION = Symbol.for('opgen.definition');

export const withDefinition = <T extends object>(operator: T, definition: Definition): T =>
  Object.freeze({ ...operator, [DEFINITION]: definition });

export function definitionOf(operator: unknown): Definition {
  const definition = (operator as { [DEFINITION]?: Definition } | undefined)?.[DEFINITION];
  if (!definition)
    throw new UserError('Expected what defineOperator() returns. Is that the default export of src/operator.ts?');
  return definition;
}
