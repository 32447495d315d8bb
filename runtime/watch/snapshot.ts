import { getHeapStatistics } from 'node:v8';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { managedFieldsOf, withManagedFields } from '../kube/managed-fields.js';
import { type KubeObject, keyOf } from '../kube/object.js';

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
/** zlib's default buffers take longer to set up than an object takes to compress. */
const SMALL = { level: 1, memLevel: 4, windowBits: 13, chunkSize: 2048 };

/** Compressing costs several times as much as parsing, so it begins only when an eighth of a Pod's limit is taken. */
function isMemoryShort(): boolean {
  const { external_memory: taken, heap_size_limit: halfOfLimit } = getHeapStatistics();
  return taken > halfOfLimit / 4;
}

/** By kind, the start of the first text that was compressed. Alone, a small object has little that repeats. */
const dictionaries = new Map<string, Uint8Array>();

function dictionaryFor({ kind }: KubeObject, text: string): Uint8Array {
  if (!dictionaries.has(kind)) dictionaries.set(kind, encoder.encode(text.slice(0, 4096)));
  return dictionaries.get(kind) as Uint8Array;
}

/**
 * One version of an object. As JSON it is small, and nobody can damage it. That is kept as bytes, outside the heap,
 * to which Node gives only half of a Pod's limit.
 */
export class Snapshot {
  readonly key: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** It came as the answer to a request, and the watch has yet to deliver it. */
  ahead = false;
  /** One line for the object, and one for its `managedFields` if they are kept. */
  readonly #bytes: ArrayBuffer;
  /** Undefined unless they are compressed. */
  readonly #dictionary: Uint8Array | undefined;

  /** It shares strings with the `earlier` snapshot of that name, since the maps of objects still hold those. */
  constructor(object: KubeObject, keepsManagedFields: boolean, earlier?: Snapshot) {
    const { uid, resourceVersion } = object.metadata;
    this.key = earlier?.key ?? keyOf(object.metadata);
    this.uid = earlier && earlier.uid === uid ? earlier.uid : uid;
    this.resourceVersion = resourceVersion;
    const managedFields = keepsManagedFields ? managedFieldsOf(object) : undefined;
    const text = JSON.stringify(object) + (managedFields ? `\n${JSON.stringify(managedFields)}` : '');
    const dictionary = isMemoryShort() ? dictionaryFor(object, text) : undefined;
    // A copy, since zlib gives a part of a larger buffer.
    const bytes = dictionary ? new Uint8Array(deflateRawSync(text, { ...SMALL, dictionary })) : encoder.encode(text);
    this.#bytes = bytes.buffer;
    this.#dictionary = dictionary;
  }

  /** Without `managedFields`. */
  get json(): string {
    return this.#lines()[0];
  }

  /** A copy of the caller's own, for those who need no `managedFields`. */
  content<T extends KubeObject = KubeObject>(): T {
    return JSON.parse(this.json);
  }

  /** The same with them, if they are kept. */
  object<T extends KubeObject>(): T {
    const [json, managedFields] = this.#lines();
    return managedFields ? withManagedFields(JSON.parse(json), JSON.parse(managedFields)) : JSON.parse(json);
  }

  #lines(): [string, string?] {
    const options = this.#dictionary && { ...SMALL, dictionary: this.#dictionary };
    return decoder.decode(options ? inflateRawSync(this.#bytes, options) : this.#bytes).split('\n') as [string];
  }
}
