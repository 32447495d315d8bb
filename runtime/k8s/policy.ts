// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { Condition, LabelSelector } from './meta.js';

export interface PodDisruptionBudget {
  apiVersion: 'policy/v1';
  kind: 'PodDisruptionBudget';
  metadata: opgen.NamespacedMeta;
  spec: PodDisruptionBudgetSpec;
  status: PodDisruptionBudgetStatus;
}

export interface PodDisruptionBudgetInput {
  apiVersion?: 'policy/v1';
  kind?: 'PodDisruptionBudget';
  metadata?: opgen.MetaInput;
  spec?: PodDisruptionBudgetSpec;
  status?: PodDisruptionBudgetStatus;
}

export const PodDisruptionBudget = /* @__PURE__ */ defineKind<PodDisruptionBudget, PodDisruptionBudgetInput>({
  group: 'policy',
  version: 'v1',
  kind: 'PodDisruptionBudget',
  plural: 'poddisruptionbudgets',
  namespaced: true,
  statusSubresource: true,
});

export type PodDisruptionBudgetFilter<P extends opgen.Path = opgen.Field<PodDisruptionBudget>> = opgen.Filter<PodDisruptionBudget, P>;

export interface PodDisruptionBudgetSpec {
  maxUnavailable?: number | string;
  minAvailable?: number | string;
  selector?: LabelSelector;
  unhealthyPodEvictionPolicy?: 'AlwaysAllow' | 'IfHealthyBudget';
}

export interface PodDisruptionBudgetStatus {
  conditions?: Condition[];
  currentHealthy: number;
  desiredHealthy: number;
  disruptedPods?: { [key: string]: string };
  disruptionsAllowed: number;
  expectedPods: number;
  observedGeneration?: number;
}
