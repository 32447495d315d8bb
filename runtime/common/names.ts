import { hash } from 'node:crypto';

export const digest = (text: string, length = 16): string => hash('sha256', text).slice(0, length);

/** Marks an object as an opgen operator's own, and names that operator. No handler ever sees such an object. */
export const OWNED_BY = 'opgen.dev/bookkeeping-of';

/** On the operator's Pods and other manifests, with its name. */
export const NAME_LABEL = 'app.kubernetes.io/name';

const LONGEST_FIELD_MANAGER = 128;

/** The name by a handler's id alone, which is not unique. */
export const fieldManagerOf = (prefix: string, handlerId: string): string =>
  `${prefix}/${handlerId}`.slice(0, LONGEST_FIELD_MANAGER);

export interface FieldManagers {
  readonly fieldManager: string;
  /** The name that an earlier release used. An apply takes over what that one has applied. */
  readonly formerFieldManager: string | undefined;
}

/** Each handler has its own, so that no apply erases another's fields. An id is unique only within its `resource`. */
export function fieldManagersOf(
  prefix: string,
  resource: string,
  handlerId: string,
): Record<keyof FieldManagers, string> {
  const name = `${prefix}/${resource}:${handlerId}`;
  return {
    fieldManager:
      name.length > LONGEST_FIELD_MANAGER ? `${name.slice(0, LONGEST_FIELD_MANAGER - 9)}-${digest(name, 8)}` : name,
    formerFieldManager: fieldManagerOf(prefix, handlerId),
  };
}

/** The field manager of `opgen migrate`, whose writes change nothing. */
export const MIGRATION_MANAGER = 'opgen-migrate';

/** On each child, with its owner's uid. */
export const ownerLabel = (prefix: string): string => `${prefix}/owner`;

/** The names under which one operator leaves its marks on objects. */
export type Marks = Readonly<Record<'name' | 'prefix' | 'finalizer' | 'stateAnnotation' | 'retryAnnotation', string>>;

export const marksOf = ({ name, prefix }: { name: string; prefix: string }): Marks => ({
  name,
  prefix,
  finalizer: `${prefix}/finalizer`,
  stateAnnotation: `${prefix}/opgen-state`,
  retryAnnotation: `${prefix}/opgen-retry`,
});
