// The types that generated code takes from 'opgen', for the generated files in this folder.
export type { MetaInput, NamespacedMeta, ObjectMeta } from '../kube/object.js';
