export { defineKind, type Kind } from './kube/kind.js';
export type { KubeObject, MetaInput, NamespacedMeta, ObjectMeta } from './kube/object.js';
