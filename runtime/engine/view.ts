import { diff } from '../diff/diff.js';
import { clone } from '../diff/json.js';
import { valueAt } from '../diff/path.js';
import type { ChangeView } from '../handlers/context.js';
import type { ChangeHandler } from '../handlers/handler.js';
import type { KubeObject } from '../kube/object.js';
import { type Form, type Forms, viewOfObject } from '../progress/form.js';

export interface View extends ChangeView<KubeObject> {
  readonly field?: { readonly from: unknown; readonly to: unknown };
  readonly interrupted: KubeObject | undefined;
}

/** A copy for the user's code, without the operators' state in its status. */
export function copyOf(object: KubeObject): KubeObject {
  const { status } = object as { status?: { opgen?: unknown } };
  return clone(status?.opgen ? { ...object, status: { ...status, opgen: undefined } } : object);
}

/** What a change handler and its `when` see. Each part is copied when it is first read, as most never are. */
export function changeView(
  { type, filter: { field } }: ChangeHandler,
  { object: present, forms }: { object: KubeObject; forms: Forms },
  version: KubeObject,
  from?: Form,
  interrupted?: Form,
): View {
  const handled = (form: Form | undefined): KubeObject | undefined => form && clone(forms.handled(form, present));
  const object = once(() => copyOf(version));
  const old = once(() => handled(from));
  const followed = (source: KubeObject | undefined): Form | undefined => source && viewOfObject(source, field);
  const changes = once(() => clone(diff(withMaps(followed(handled(from))), withMaps(followed(version)))));
  return {
    cause: type === 'field' ? (from ? 'update' : 'create') : type,
    get object() {
      return object();
    },
    get old() {
      return old();
    },
    get diff() {
      return changes();
    },
    interrupted: handled(interrupted),
    ...(field && { field: { from: valueAt(old(), field), to: clone(valueAt(version, field)) } }),
  };
}

/** So that the first label shows as that label being added, like every later one. */
const withMaps = (form: Form | undefined): Form | undefined =>
  form && {
    ...form,
    metadata: { ...form.metadata, labels: form.metadata.labels ?? {}, annotations: form.metadata.annotations ?? {} },
  };

function once<T>(make: () => T): () => T {
  let made: [T] | undefined;
  return () => {
    made ??= [make()];
    return made[0];
  };
}
