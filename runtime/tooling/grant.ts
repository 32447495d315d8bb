import type { KindDefinition } from '../kube/kind.js';

/** Where the operator serves; its home namespace; the whole cluster; or one other namespace. */
export type Reach = 'served' | 'home' | 'cluster' | { readonly namespace: string };

/** Something that an operator must be allowed to do. */
export interface Grant {
  readonly kind: Pick<KindDefinition, 'group' | 'plural' | 'namespaced'>;
  readonly subresource?: string | undefined;
  readonly verbs: readonly string[];
  /** Only the objects with these names. */
  readonly names?: readonly string[] | undefined;
  readonly reach: Reach;
  /** For the reader of the manifest. */
  readonly reason: string;
}

/** Patching a kind's status. Where its definition does not say whether that is a subresource, either may be needed. */
export function statusGrants(kind: KindDefinition, rest: Omit<Grant, 'kind' | 'verbs'>): Grant[] {
  const isOpen = kind.statusSubresource === undefined;
  const subresources = isOpen ? [undefined, 'status'] : [kind.statusSubresource ? 'status' : undefined];
  return subresources.map((subresource) => ({ ...rest, kind, subresource, verbs: ['patch'] }));
}

/** The names of an operator's roles, by reach. The prefix keeps an operator named "admin" off the cluster's own role. */
export const roleNames = (account: string): { main: string; home: string; extra: string } => ({
  main: `opgen:${account}`,
  home: `opgen:${account}:home`,
  extra: `opgen:${account}:extra`,
});

/** On the ServiceAccount of an operator whose code sets `prefix`, for the tools that have deploy/ alone. */
export const PREFIX_ANNOTATION = 'opgen.dev/prefix';
