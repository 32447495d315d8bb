import { messageOf, UserError } from '../../common/errors.js';
import { clone, isObject, type JsonObject } from '../../diff/json.js';
import { valueAt, withValueAt } from '../../diff/path.js';
import { roundingWarner } from '../../diff/unsafe-integers.js';
import type { Host } from '../../handlers/host.js';
import { keyOf, type MetaInput } from '../../kube/object.js';
import { refuseRounded } from './exact-json.js';
import { bookkeepingAnnotations } from './exemptions.js';
import { type Call, Refusal, type Route } from './http.js';
import { convertersOf } from './manifests.js';
import type { ConvertHandler } from './on.js';

/** A whole list can come in one request. */
const MAX_BYTES = 64 * 2 ** 20;

export type Convertible = JsonObject & { apiVersion: string; metadata: MetaInput };

interface Step {
  readonly handler: ConvertHandler;
  readonly direction: 'up' | 'down';
  readonly from: string;
  readonly to: string;
}

/** The object in its new version. All that a function of `on.convert` has not returned carries over. */
export function withResult(object: Convertible, result: unknown, apiVersion: string): Convertible {
  if (!isObject(result)) throw new UserError('it must return the fields of the other version');
  // Of the metadata, the API server lets only these change.
  const { labels, annotations } = { ...object.metadata, ...(result.metadata as MetaInput | undefined) };
  const metadata = { ...object.metadata, labels, annotations };
  return clone({ ...object, ...result, apiVersion, kind: object.kind, metadata });
}

/** The fewest steps between two versions: v1 to v2 and v2 to v3 also take v3 to v1. */
export function stepsBetween(handlers: readonly ConvertHandler[], from: string, to: string): Step[] {
  const steps = handlers.flatMap((handler): Step[] => [
    { handler, direction: 'up', from: handler.older.apiVersion, to: handler.kind.apiVersion },
    { handler, direction: 'down', from: handler.kind.apiVersion, to: handler.older.apiVersion },
  ]);
  const ways = new Map<string, Step[]>([[from, []]]);
  for (const [version, way] of ways) {
    if (version === to) return way;
    for (const step of steps) if (step.from === version && !ways.has(step.to)) ways.set(step.to, [...way, step]);
  }
  throw new UserError(`no on.convert leads from ${from} to ${to}`);
}

const isConvertible = (value: unknown): value is Convertible =>
  isObject(value) && typeof value.apiVersion === 'string' && isObject(value.metadata);

const nameOf = ({ metadata: { name = '(unnamed)', namespace } }: Convertible): string => keyOf({ name, namespace });

type Bounds = Pick<Call, 'deadline' | 'standIns'>;
type Converter = (object: Convertible, apiVersion: string, bounds: Bounds) => Promise<Convertible>;

export function converterOf(host: Host, crd: string): Converter {
  const handlers = convertersOf(host.definition, crd);
  const bookkeeping = [
    ['status', 'opgen'],
    ...bookkeepingAnnotations(host.settings).map((key) => ['metadata', 'annotations', key]),
  ];

  const warnOfRounding = roundingWarner();

  async function take({ handler, direction, to }: Step, object: Convertible, { deadline, standIns }: Bounds) {
    const started = deadline.elapsed;
    const count = (outcome: 'success' | 'failure'): void =>
      host.metrics.handlerRan(crd, handler.id, outcome, (deadline.elapsed - started) / 1000);
    try {
      const copy = clone({ ...object, metadata: { ...object.metadata, managedFields: undefined } });
      if (standIns.size > 0) {
        const log = host.log.child({ kind: object.kind, object: nameOf(object), handler: handler.id });
        warnOfRounding(handler.id, copy, log);
      }
      const running = host.within(() => handler[direction](copy as never));
      const converted = withResult(object, await deadline.bound(running, 'it did not finish'), to);
      refuseRounded(converted, standIns);
      count('success');
      return bookkeeping.reduce(
        (rest, path) => withValueAt(rest, path, valueAt(object, path)) as typeof rest,
        converted,
      );
    } catch (error) {
      count('failure');
      const message = `${direction} of the handler ${handler.id} failed on ${nameOf(object)}: ${messageOf(error)}`;
      throw new UserError(message, { cause: error });
    }
  }

  return async (object, apiVersion, bounds) => {
    let converted = object;
    for (const step of stepsBetween(handlers, object.apiVersion, apiVersion))
      converted = await take(step, converted, bounds);
    return converted;
  };
}

/** It waits for no index: the caches may be waiting for it. */
export function conversionRoute(host: Host, crd: string): Route {
  const convert = converterOf(host, crd);
  async function answer({ request: { objects, desiredAPIVersion }, ...bounds }: Call): Promise<object> {
    if (typeof desiredAPIVersion !== 'string' || !Array.isArray(objects) || !objects.every(isConvertible))
      throw new Refusal(400, 'The review lacks objects, or the version to convert them to');
    try {
      const convertedObjects: Convertible[] = [];
      for (const object of objects) convertedObjects.push(await convert(object, desiredAPIVersion, bounds));
      return { convertedObjects, result: { status: 'Success' } };
    } catch (error) {
      const { cause } = error as Error;
      const stack = cause instanceof Error && !(cause instanceof UserError) ? cause.stack : undefined;
      host.log.error(`Cannot convert: ${messageOf(error)}`, { kind: objects[0]?.kind, stack });
      return { result: { status: 'Failure', message: messageOf(error) } };
    }
  }

  return {
    name: `convert ${crd}`,
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'ConversionReview',
    maxBytes: MAX_BYTES,
    answer,
  };
}
