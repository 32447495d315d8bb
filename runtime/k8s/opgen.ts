// The types that generated code takes from 'opgen', for the generated files in this folder.
export type { Field, Path } from '../diff/path-types.js';
export type { Filter } from '../kube/filter-types.js';
export type { MetaInput, NamespacedMeta, ObjectMeta } from '../kube/object.js';
