import { UserError } from '../common/errors.js';
import { ApiError, absentKind, unlessAbsent, unlessMissing } from './api-error.js';
import type { Client, List, Request } from './client.js';
import type { SomeKind } from './kind.js';
import { type ManagedFieldsEntry, withManagedFields } from './managed-fields.js';
import type { KubeObject, ObjectRef } from './object.js';
import type { Preconditions } from './preconditions.js';
import { orphansByDefault, type Propagation, policyOf, propagationBy } from './propagation.js';

/** A kind of which all is known that a request needs. */
export type ResolvedKind = SomeKind & {
  readonly kind: string;
  readonly namespaced: boolean;
  readonly statusSubresource: boolean;
};

export interface Selectors {
  /** Only the objects with these labels, such as `'tier=web'`. */
  readonly labelSelector?: string | undefined;
  /** Only the objects with these fields, such as `'spec.nodeName=a'`. */
  readonly fieldSelector?: string | undefined;
}

export type RequestOptions = Pick<Request, 'signal' | 'guard' | 'urgent' | 'timeout' | 'accept' | 'query'>;

export interface PatchOptions extends RequestOptions {
  readonly subresource?: string | undefined;
  readonly type?: 'merge' | 'json' | 'apply';
}

export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
}

const patchTypes = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  apply: 'application/apply-patch+yaml',
};

/** For `accept`. A server that cannot send metadata alone sends whole objects. */
export const metadataAlone = {
  list: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
  watch: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json',
};

export const rootOf = (apiVersion: string): string =>
  apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;

function segment(text: unknown, what: string): string {
  // An empty name would address the whole collection.
  if (typeof text !== 'string' || /^\.{0,2}$/.test(text))
    throw new UserError(`${what} is needed, not ${JSON.stringify(text)}`);
  return encodeURIComponent(text);
}

/** The kinds that the server has in one group and version. */
export async function discover(client: Client, apiVersion: string): Promise<ResolvedKind[]> {
  type Listed = { name: string; kind: string; namespaced: boolean };
  const { resources } = await client.request<{ resources: Listed[] }>({ path: rootOf(apiVersion) });
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  const hasStatus = (plural: string): boolean => resources.some(({ name }) => name === `${plural}/status`);
  return resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced }) => ({
      group,
      version,
      apiVersion,
      plural: name,
      kind,
      namespaced,
      statusSubresource: hasStatus(name),
    }));
}

/** The requests for one kind. Objects come back with their `apiVersion` and `kind`, and without `managedFields`. */
export class Resource<T extends KubeObject = KubeObject> {
  #resolved: ResolvedKind | undefined;

  constructor(
    readonly client: Client,
    readonly kind: SomeKind,
  ) {
    if (![kind.kind, kind.namespaced, kind.statusSubresource].includes(undefined))
      this.#resolved = kind as ResolvedKind;
  }

  async resolve(): Promise<ResolvedKind> {
    const { apiVersion, plural } = this.kind;
    this.#resolved ??= await this.discover();
    if (!this.#resolved) throw new ApiError(absentKind(apiVersion, plural), 404);
    return this.#resolved;
  }

  /** Asks the server whether it has the kind now. */
  async isServed(): Promise<boolean> {
    return (await this.discover()) !== undefined;
  }

  async collectionPath(namespace: string | undefined): Promise<string> {
    const { apiVersion, plural, namespaced } = this.#resolved ?? (await this.resolve());
    const within = namespaced && namespace !== undefined ? `/namespaces/${segment(namespace, 'A namespace')}` : '';
    return `${rootOf(apiVersion)}${within}/${plural}`;
  }

  /** Undefined if the object is missing. A missing kind is an error. */
  async get(ref: ObjectRef, options?: RequestOptions): Promise<T | undefined> {
    const object = await this.client.request<T>({ ...options, path: await this.pathOf(ref) }).catch(unlessMissing);
    return object === undefined ? undefined : this.tidy(object);
  }

  /** Pages of one consistent list: the latest, or the one `at` a resourceVersion. They have what `pack` leaves of each object. */
  async *pages<Item = T>(
    namespace: string | undefined,
    selectors: Selectors,
    options?: RequestOptions & { at?: string | undefined },
    pack: (object: T) => Item | undefined = (object) => object as unknown as Item,
  ): AsyncGenerator<Page<Item>> {
    const path = await this.collectionPath(namespace);
    const { labelSelector, fieldSelector } = selectors;
    let next: string | undefined;
    do {
      const exact = options?.at && !next && { resourceVersion: options.at, resourceVersionMatch: 'Exact' };
      const query = { labelSelector, fieldSelector, limit: 500, continue: next, ...exact, ...options?.query };
      const { items, metadata }: List<Item> = await this.client.list({ ...options, path, query }, (item: T) =>
        pack(this.tidy(item)),
      );
      yield { items, resourceVersion: metadata.resourceVersion };
      next = metadata.continue;
    } while (next);
  }

  async list(namespace: string | undefined, selectors: Selectors = {}, options?: RequestOptions): Promise<T[]> {
    const all: T[] = [];
    for await (const { items } of this.pages(namespace, selectors, options)) for (const item of items) all.push(item);
    return all;
  }

  async create(namespace: string | undefined, object: object, options?: RequestOptions): Promise<T> {
    const { apiVersion, kind } = await this.resolve();
    const path = await this.collectionPath(await this.#namespaceOf({ namespace }));
    return this.tidy(
      await this.client.request({ ...options, method: 'POST', path, body: { ...object, apiVersion, kind } }),
    );
  }

  async patch(ref: ObjectRef, body: unknown, options: PatchOptions = {}): Promise<T> {
    const path =
      (await this.pathOf(ref)) + (options.subresource ? `/${segment(options.subresource, 'A subresource')}` : '');
    const contentType = patchTypes[options.type ?? 'merge'];
    return this.tidy(await this.client.request({ ...options, method: 'PATCH', path, body, contentType }));
  }

  /** False if the object was missing. */
  async delete(
    ref: ObjectRef,
    preconditions?: Preconditions,
    { propagation, ...options }: RequestOptions & { readonly propagation?: Propagation | undefined } = {},
  ): Promise<boolean> {
    if (propagation === undefined && orphansByDefault(this.kind)) {
      const object = await this.get(ref, { signal: options.signal });
      propagation = propagationBy(object?.metadata.finalizers);
    }
    const body = { preconditions, propagationPolicy: propagation === undefined ? undefined : policyOf(propagation) };
    const path = await this.pathOf(ref);
    const answer = await this.client.request({ ...options, method: 'DELETE', path, body }).catch(unlessMissing);
    return answer !== undefined;
  }

  /** It changes the object that it is given. */
  tidy(object: T): T {
    type Whole = T['metadata'] & { managedFields?: ManagedFieldsEntry[] };
    const { managedFields = [], ...metadata } = object.metadata as Whole;
    object.metadata = metadata as T['metadata'];
    const { apiVersion, kind } = this.#resolved ?? this.kind;
    if (object.kind === 'PartialObjectMetadata') Object.assign(object, { apiVersion, kind });
    return withManagedFields(object.kind ? object : ({ apiVersion, kind, ...(object as object) } as T), managedFields);
  }

  /** What the server says of the kind now. */
  async discover(): Promise<ResolvedKind | undefined> {
    const { apiVersion, plural } = this.kind;
    const kinds = await discover(this.client, apiVersion).catch(unlessAbsent);
    return kinds?.find((kind) => kind.plural === plural);
  }

  async pathOf(ref: ObjectRef): Promise<string> {
    const what = `The name of a ${this.kind.kind ?? 'resource'}`;
    if (ref.name === undefined) throw new UserError(`${what} is needed. Give { name }, or an object's metadata`);
    return `${await this.collectionPath(await this.#namespaceOf(ref))}/${segment(ref.name, what)}`;
  }

  async #namespaceOf({ namespace }: Pick<ObjectRef, 'namespace'>): Promise<string | undefined> {
    const { namespaced, kind } = this.#resolved ?? (await this.resolve());
    if (namespaced && !namespace) throw new UserError(`A ${kind} lives in a namespace, and none was given`);
    return namespace;
  }
}
