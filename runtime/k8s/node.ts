// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { Toleration } from './core.js';

export interface RuntimeClass {
  apiVersion: 'node.k8s.io/v1';
  kind: 'RuntimeClass';
  metadata: opgen.ObjectMeta;
  handler: string;
  overhead?: Overhead;
  scheduling?: Scheduling;
}

export interface RuntimeClassInput {
  apiVersion?: 'node.k8s.io/v1';
  kind?: 'RuntimeClass';
  metadata?: opgen.MetaInput;
  handler: string;
  overhead?: Overhead;
  scheduling?: Scheduling;
}

export const RuntimeClass = /* @__PURE__ */ defineKind<RuntimeClass, RuntimeClassInput>({
  group: 'node.k8s.io',
  version: 'v1',
  kind: 'RuntimeClass',
  plural: 'runtimeclasses',
  namespaced: false,
  statusSubresource: false,
});

export type RuntimeClassFilter<P extends opgen.Path = opgen.Field<RuntimeClass>> = opgen.Filter<RuntimeClass, P>;

export interface Overhead {
  podFixed?: { [key: string]: number | string };
}

export interface Scheduling {
  nodeSelector?: { [key: string]: string };
  tolerations?: Toleration[];
}
