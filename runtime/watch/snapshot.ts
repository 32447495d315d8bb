import { managedFieldsOf, withManagedFields } from '../kube/managed-fields.js';
import { type KubeObject, keyOf } from '../kube/object.js';

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
const bytesOf = (value: unknown): ArrayBuffer => encoder.encode(JSON.stringify(value)).buffer;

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
  readonly #bytes: ArrayBuffer;
  readonly #managedFields: ArrayBuffer | undefined;

  /** It shares strings with the `earlier` snapshot of that name, since the maps of objects still hold those. */
  constructor(object: KubeObject, keepsManagedFields: boolean, earlier?: Snapshot) {
    const { uid, resourceVersion } = object.metadata;
    this.key = earlier?.key ?? keyOf(object.metadata);
    this.uid = earlier && earlier.uid === uid ? earlier.uid : uid;
    this.resourceVersion = resourceVersion;
    this.#bytes = bytesOf(object);
    const managedFields = keepsManagedFields ? managedFieldsOf(object) : undefined;
    this.#managedFields = managedFields && bytesOf(managedFields);
  }

  /** Without `managedFields`. */
  get json(): string {
    return decoder.decode(this.#bytes);
  }

  /** A copy of the caller's own, for those who need no `managedFields`. */
  content<T extends KubeObject = KubeObject>(): T {
    return JSON.parse(this.json);
  }

  /** The same with them, if they are kept. */
  object<T extends KubeObject>(): T {
    const object = this.content<T>();
    return this.#managedFields ? withManagedFields(object, JSON.parse(decoder.decode(this.#managedFields))) : object;
  }
}
