// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';

export interface PriorityClass {
  apiVersion: 'scheduling.k8s.io/v1';
  kind: 'PriorityClass';
  metadata: opgen.ObjectMeta;
  description?: string;
  globalDefault?: boolean;
  preemptionPolicy?: 'Never' | 'PreemptLowerPriority';
  value: number;
}

export interface PriorityClassInput {
  apiVersion?: 'scheduling.k8s.io/v1';
  kind?: 'PriorityClass';
  metadata?: opgen.MetaInput;
  description?: string;
  globalDefault?: boolean;
  preemptionPolicy?: 'Never' | 'PreemptLowerPriority';
  value: number;
}

export const PriorityClass = /* @__PURE__ */ defineKind<PriorityClass, PriorityClassInput>({
  group: 'scheduling.k8s.io',
  version: 'v1',
  kind: 'PriorityClass',
  plural: 'priorityclasses',
  namespaced: false,
  statusSubresource: false,
});

export type PriorityClassFilter<P extends opgen.Path = opgen.Field<PriorityClass>> = opgen.Filter<PriorityClass, P>;
