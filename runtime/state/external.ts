import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { digest, OWNED_BY } from '../common/names.js';
import type { Secret } from '../k8s/index.js';
import { hasCode } from '../kube/api-error.js';
import { keyOf } from '../kube/object.js';
import type { RequestOptions, Resource } from '../kube/resource.js';
import { isCopy, type RecordType, uidAnnotation } from './copies.js';
import { damaged } from './state.js';

export const STATE_OF = 'opgen.dev/state-of';
const SUBJECT = 'opgen.dev/object';
const PARTS = 'opgen.dev/parts';
/** A Secret holds at most 1 MiB. */
const PART_SIZE = 900 * 1024;

/** The store's requests name no field manager, so the server takes the first word of their user agent. */
export const stateRecord: RecordType = {
  prefix: 'opgen.dev',
  label: STATE_OF,
  isOurManager: (manager) => manager === 'opgen',
};

/** The object that some state belongs to. */
export interface Subject {
  readonly uid: string;
  /** As in `widgets.example.com`. */
  readonly resource: string;
  readonly key: string;
}

export function subjectOf({ metadata }: Secret): Subject | undefined {
  const uid = metadata.labels?.[STATE_OF];
  const [, resource, key] = /^([^/]+)\/(.+)$/.exec(metadata.annotations?.[SUBJECT] ?? '') ?? [];
  return uid && resource && key ? { uid, resource, key } : undefined;
}

/** The Secret that a read starts from, as against a further part. */
export const isHead = ({ metadata }: Secret): boolean => metadata.name.endsWith(`.${metadata.labels?.[STATE_OF]}`);

export const titleOfState = ({ metadata }: Secret): string =>
  `Secret ${keyOf(metadata)} (the state of ${metadata.annotations?.[SUBJECT]})`;

/** Undefined unless these are a head and all its parts, intact. */
export function textIn(secrets: readonly (Secret | undefined)[]): string | undefined {
  try {
    return gunzipSync(Buffer.concat(secrets.map((part) => Buffer.from(part?.data?.state ?? '', 'base64')))).toString();
  } catch {
    return undefined;
  }
}

/** What spares the store its reads. Without one, every read is live. */
export interface SecretMemory {
  read(name: string): Secret | undefined;
  namesOf(uid: string): readonly string[];
  absorb(secret: Secret): void;
  noteDeleted(name: string): void;
}

/**
 * State in Secrets of the home namespace, gzipped. What does not fit in the head Secret goes in parts that are named by
 * the content and written first, so that the one write of the head switches from old to new.
 */
export class ExternalStore {
  constructor(
    private readonly secrets: Resource<Secret>,
    private readonly operator: string,
    readonly namespace: string,
    private readonly memory?: SecretMemory,
  ) {}

  async read(uid: string, { live }: { live: boolean }): Promise<string | undefined> {
    const head = await this.#get(this.headName(uid), live);
    if (!head) return undefined;
    const parts = await Promise.all(
      this.#partNames(head).map(async (name) => (await this.#get(name, false)) ?? this.#get(name, true)),
    );
    const text = textIn([head, ...parts]);
    if (text === undefined) throw damaged(`its state in the Secret ${this.namespace}/${head.metadata.name}`);
    return text;
  }

  async write({ uid, resource, key }: Subject, text: string, options?: RequestOptions): Promise<void> {
    const packed = gzipSync(text);
    const count = Math.ceil(packed.length / PART_SIZE);
    const name = this.headName(uid);
    const annotations = { [SUBJECT]: `${resource}/${key}`, [PARTS]: count > 1 ? `${digest(text, 10)}/${count}` : '' };
    const secretOf = (name: string, position: number) => ({
      type: 'opgen.dev/state',
      metadata: { name, labels: { [OWNED_BY]: this.operator, [STATE_OF]: uid }, annotations },
      data: { state: packed.subarray(position * PART_SIZE, (position + 1) * PART_SIZE).toString('base64') },
    });
    const parts = this.#partNames({ metadata: { name, annotations } });
    for (const [position, part] of parts.entries()) await this.#put(secretOf(part, position + 1), options);
    await this.#put(secretOf(name, 0), options);
    await this.#deleteAll(uid, [name, ...parts], options);
  }

  async remove(uid: string, options?: RequestOptions): Promise<void> {
    // The head goes first: parts alone are litter, while a head without them is damage.
    await this.#delete(this.headName(uid), options);
    await this.#deleteAll(uid, [this.headName(uid)], options);
  }

  titleOf(uid: string): string {
    return `Secret ${this.namespace}/${this.headName(uid)}`;
  }

  has(uid: string): boolean {
    return (this.memory?.namesOf(uid).length ?? 0) > 0;
  }

  /** The key that makes the digests of Secret values useless to whoever can read only the state. */
  async digestKey(): Promise<Buffer> {
    const metadata = {
      name: `${this.operator}.digest-key`,
      namespace: this.namespace,
      labels: { [OWNED_BY]: this.operator },
    };
    const fresh = {
      type: 'opgen.dev/key',
      immutable: true,
      metadata,
      data: { key: randomBytes(32).toString('base64') },
    };
    const secret = (await this.secrets.get(metadata)) ?? (await this.secrets.create(this.namespace, fresh));
    if (!secret.data?.key)
      throw new Error(`The Secret ${this.namespace}/${metadata.name} has no key. Delete it, and a new one is made`);
    return Buffer.from(secret.data.key, 'base64');
  }

  headName(uid: string): string {
    return `${this.operator}.state.${uid}`;
  }

  #partNames({ metadata }: { metadata: { name: string; annotations?: Record<string, string> } }): string[] {
    const [, content, count = 1] = /^(\w+)\/(\d{1,3})$/.exec(metadata.annotations?.[PARTS] ?? '') ?? [];
    return Array.from({ length: Number(count) - 1 }, (_, position) => `${metadata.name}.${content}.${position + 1}`);
  }

  async #get(name: string, live: boolean): Promise<Secret | undefined> {
    if (this.memory && !live) return this.memory.read(name);
    const secret = await this.secrets.get({ name, namespace: this.namespace });
    if (secret) this.memory?.absorb(secret);
    return secret;
  }

  /** Guarded by the resourceVersion, so that a former leader's late request cannot undo a newer write. */
  async #put(secret: { metadata: { name: string } }, options: RequestOptions | undefined): Promise<void> {
    const { name } = secret.metadata;
    const send = (existing: Secret | undefined): Promise<Secret> => {
      if (!existing) return this.secrets.create(this.namespace, secret, options);
      const metadata = { ...secret.metadata, resourceVersion: existing.metadata.resourceVersion };
      return this.secrets.patch({ name, namespace: this.namespace }, { ...secret, metadata }, options);
    };
    const written = await send(await this.#get(name, false)).catch(async (error) =>
      hasCode(error, 404, 409) ? send(await this.#get(name, true)) : Promise.reject(error),
    );
    const { uid } = written.metadata;
    const confirmation = { metadata: { uid, annotations: { [uidAnnotation(stateRecord.prefix)]: uid } } };
    const isOwn = !isCopy(written, stateRecord);
    this.memory?.absorb(isOwn ? written : await this.secrets.patch(written.metadata, confirmation, options));
  }

  async #deleteAll(uid: string, except: readonly string[], options: RequestOptions | undefined): Promise<void> {
    for (const name of this.memory?.namesOf(uid) ?? []) if (!except.includes(name)) await this.#delete(name, options);
  }

  async #delete(name: string, options: RequestOptions | undefined): Promise<void> {
    await this.secrets.delete({ name, namespace: this.namespace }, undefined, options);
    this.memory?.noteDeleted(name);
  }
}
