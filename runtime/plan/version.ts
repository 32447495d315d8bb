import type { Marks } from '../common/names.js';
import { own } from '../diff/json.js';
import type { WatchedKind } from '../handlers/definition.js';
import type { KubeObject } from '../kube/object.js';
import { fingerprint } from '../state/bookkeeping.js';
import type { Form, Forms } from '../state/form.js';

export interface VersionedKind extends Pick<WatchedKind, 'queued'> {
  readonly forms: Forms;
  readonly marks: Marks;
}

/** One version of an object, with what is derived from it. That is costly, so it is worked out once and on demand. */
export class Version {
  #form: Form | undefined;
  #fingerprint: string | undefined;

  constructor(
    readonly object: KubeObject,
    private readonly kind: VersionedKind,
  ) {}

  /** What change handlers follow. */
  get form(): Form {
    this.#form ??= this.kind.forms.of(this.object);
    return this.#form;
  }

  /** What reconcile handlers follow. A kept condition must name each generation, even one that only undoes an edit. */
  get fingerprint(): string {
    if (this.#fingerprint) return this.#fingerprint;
    const isDated = this.kind.queued.some((handler) => handler.type === 'reconcile' && handler.condition);
    const generation = isDated ? `@${this.object.metadata.generation}` : '';
    this.#fingerprint = fingerprint(this.object) + (this.retryToken ?? '') + generation;
    return this.#fingerprint;
  }

  /** `opgen retry` changes it. */
  get retryToken(): string | undefined {
    return own(this.object.metadata.annotations, this.kind.marks.retryAnnotation);
  }
}
