// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { LabelSelector } from './meta.js';

export interface ClusterRole {
  apiVersion: 'rbac.authorization.k8s.io/v1';
  kind: 'ClusterRole';
  metadata: opgen.ObjectMeta;
  aggregationRule?: AggregationRule;
  rules?: PolicyRule[] | null;
}

export interface ClusterRoleInput {
  apiVersion?: 'rbac.authorization.k8s.io/v1';
  kind?: 'ClusterRole';
  metadata?: opgen.MetaInput;
  aggregationRule?: AggregationRule;
  rules?: PolicyRule[] | null;
}

export const ClusterRole = /* @__PURE__ */ defineKind<ClusterRole, ClusterRoleInput>({
  group: 'rbac.authorization.k8s.io',
  version: 'v1',
  kind: 'ClusterRole',
  plural: 'clusterroles',
  namespaced: false,
  statusSubresource: false,
});

export type ClusterRoleFilter<P extends opgen.Path = opgen.Field<ClusterRole>> = opgen.Filter<ClusterRole, P>;

export interface ClusterRoleBinding {
  apiVersion: 'rbac.authorization.k8s.io/v1';
  kind: 'ClusterRoleBinding';
  metadata: opgen.ObjectMeta;
  roleRef: RoleRef;
  subjects?: Subject[];
}

export interface ClusterRoleBindingInput {
  apiVersion?: 'rbac.authorization.k8s.io/v1';
  kind?: 'ClusterRoleBinding';
  metadata?: opgen.MetaInput;
  roleRef: RoleRef;
  subjects?: Subject[];
}

export const ClusterRoleBinding = /* @__PURE__ */ defineKind<ClusterRoleBinding, ClusterRoleBindingInput>({
  group: 'rbac.authorization.k8s.io',
  version: 'v1',
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
  namespaced: false,
  statusSubresource: false,
});

export type ClusterRoleBindingFilter<P extends opgen.Path = opgen.Field<ClusterRoleBinding>> = opgen.Filter<ClusterRoleBinding, P>;

export interface Role {
  apiVersion: 'rbac.authorization.k8s.io/v1';
  kind: 'Role';
  metadata: opgen.NamespacedMeta;
  rules?: PolicyRule[] | null;
}

export interface RoleInput {
  apiVersion?: 'rbac.authorization.k8s.io/v1';
  kind?: 'Role';
  metadata?: opgen.MetaInput;
  rules?: PolicyRule[] | null;
}

export const Role = /* @__PURE__ */ defineKind<Role, RoleInput>({
  group: 'rbac.authorization.k8s.io',
  version: 'v1',
  kind: 'Role',
  plural: 'roles',
  namespaced: true,
  statusSubresource: false,
});

export type RoleFilter<P extends opgen.Path = opgen.Field<Role>> = opgen.Filter<Role, P>;

export interface RoleBinding {
  apiVersion: 'rbac.authorization.k8s.io/v1';
  kind: 'RoleBinding';
  metadata: opgen.NamespacedMeta;
  roleRef: RoleRef;
  subjects?: Subject[];
}

export interface RoleBindingInput {
  apiVersion?: 'rbac.authorization.k8s.io/v1';
  kind?: 'RoleBinding';
  metadata?: opgen.MetaInput;
  roleRef: RoleRef;
  subjects?: Subject[];
}

export const RoleBinding = /* @__PURE__ */ defineKind<RoleBinding, RoleBindingInput>({
  group: 'rbac.authorization.k8s.io',
  version: 'v1',
  kind: 'RoleBinding',
  plural: 'rolebindings',
  namespaced: true,
  statusSubresource: false,
});

export type RoleBindingFilter<P extends opgen.Path = opgen.Field<RoleBinding>> = opgen.Filter<RoleBinding, P>;

export interface AggregationRule {
  clusterRoleSelectors?: LabelSelector[];
}

export interface PolicyRule {
  apiGroups?: string[];
  nonResourceURLs?: string[];
  resourceNames?: string[];
  resources?: string[];
  verbs: string[];
}

export interface RoleRef {
  apiGroup: string;
  kind: string;
  name: string;
}

export interface Subject {
  apiGroup?: string;
  kind: string;
  name: string;
  namespace?: string;
}
