// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { LabelSelector } from './meta.js';
import type { PersistentVolumeClaimInput, PodTemplateSpec } from './core.js';

export interface ControllerRevision {
  apiVersion: 'apps/v1';
  kind: 'ControllerRevision';
  metadata: opgen.NamespacedMeta;
  data?: { [key: string]: unknown };
  revision: number;
}

export interface ControllerRevisionInput {
  apiVersion?: 'apps/v1';
  kind?: 'ControllerRevision';
  metadata?: opgen.MetaInput;
  data?: { [key: string]: unknown };
  revision: number;
}

export const ControllerRevision = /* @__PURE__ */ defineKind<ControllerRevision, ControllerRevisionInput>({
  group: 'apps',
  version: 'v1',
  kind: 'ControllerRevision',
  plural: 'controllerrevisions',
  namespaced: true,
  statusSubresource: false,
});

export type ControllerRevisionFilter<P extends opgen.Path = opgen.Field<ControllerRevision>> = opgen.Filter<ControllerRevision, P>;

export interface DaemonSet {
  apiVersion: 'apps/v1';
  kind: 'DaemonSet';
  metadata: opgen.NamespacedMeta;
  spec: DaemonSetSpec;
  status: DaemonSetStatus;
}

export interface DaemonSetInput {
  apiVersion?: 'apps/v1';
  kind?: 'DaemonSet';
  metadata?: opgen.MetaInput;
  spec?: DaemonSetSpec;
  status?: DaemonSetStatus;
}

export const DaemonSet = /* @__PURE__ */ defineKind<DaemonSet, DaemonSetInput>({
  group: 'apps',
  version: 'v1',
  kind: 'DaemonSet',
  plural: 'daemonsets',
  namespaced: true,
  statusSubresource: true,
});

export type DaemonSetFilter<P extends opgen.Path = opgen.Field<DaemonSet>> = opgen.Filter<DaemonSet, P>;

export interface Deployment {
  apiVersion: 'apps/v1';
  kind: 'Deployment';
  metadata: opgen.NamespacedMeta;
  spec: DeploymentSpec;
  status: DeploymentStatus;
}

export interface DeploymentInput {
  apiVersion?: 'apps/v1';
  kind?: 'Deployment';
  metadata?: opgen.MetaInput;
  spec?: DeploymentSpec;
  status?: DeploymentStatus;
}

export const Deployment = /* @__PURE__ */ defineKind<Deployment, DeploymentInput>({
  group: 'apps',
  version: 'v1',
  kind: 'Deployment',
  plural: 'deployments',
  namespaced: true,
  statusSubresource: true,
});

export type DeploymentFilter<P extends opgen.Path = opgen.Field<Deployment>> = opgen.Filter<Deployment, P>;

export interface ReplicaSet {
  apiVersion: 'apps/v1';
  kind: 'ReplicaSet';
  metadata: opgen.NamespacedMeta;
  spec: ReplicaSetSpec;
  status: ReplicaSetStatus;
}

export interface ReplicaSetInput {
  apiVersion?: 'apps/v1';
  kind?: 'ReplicaSet';
  metadata?: opgen.MetaInput;
  spec?: ReplicaSetSpec;
  status?: ReplicaSetStatus;
}

export const ReplicaSet = /* @__PURE__ */ defineKind<ReplicaSet, ReplicaSetInput>({
  group: 'apps',
  version: 'v1',
  kind: 'ReplicaSet',
  plural: 'replicasets',
  namespaced: true,
  statusSubresource: true,
});

export type ReplicaSetFilter<P extends opgen.Path = opgen.Field<ReplicaSet>> = opgen.Filter<ReplicaSet, P>;

export interface StatefulSet {
  apiVersion: 'apps/v1';
  kind: 'StatefulSet';
  metadata: opgen.NamespacedMeta;
  spec: StatefulSetSpec;
  status: StatefulSetStatus;
}

export interface StatefulSetInput {
  apiVersion?: 'apps/v1';
  kind?: 'StatefulSet';
  metadata?: opgen.MetaInput;
  spec?: StatefulSetSpec;
  status?: StatefulSetStatus;
}

export const StatefulSet = /* @__PURE__ */ defineKind<StatefulSet, StatefulSetInput>({
  group: 'apps',
  version: 'v1',
  kind: 'StatefulSet',
  plural: 'statefulsets',
  namespaced: true,
  statusSubresource: true,
});

export type StatefulSetFilter<P extends opgen.Path = opgen.Field<StatefulSet>> = opgen.Filter<StatefulSet, P>;

export interface DaemonSetCondition {
  lastTransitionTime?: string | null;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

export interface DaemonSetSpec {
  minReadySeconds?: number;
  revisionHistoryLimit?: number;
  selector: LabelSelector;
  template: PodTemplateSpec;
  updateStrategy?: DaemonSetUpdateStrategy;
}

export interface DaemonSetStatus {
  collisionCount?: number;
  conditions?: DaemonSetCondition[];
  currentNumberScheduled: number;
  desiredNumberScheduled: number;
  numberAvailable?: number;
  numberMisscheduled: number;
  numberReady: number;
  numberUnavailable?: number;
  observedGeneration?: number;
  updatedNumberScheduled?: number;
}

export interface DaemonSetUpdateStrategy {
  rollingUpdate?: RollingUpdateDaemonSet;
  type?: 'OnDelete' | 'RollingUpdate';
}

export interface DeploymentCondition {
  lastTransitionTime?: string | null;
  lastUpdateTime?: string | null;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

export interface DeploymentSpec {
  minReadySeconds?: number;
  paused?: boolean;
  progressDeadlineSeconds?: number;
  replicas?: number;
  revisionHistoryLimit?: number;
  selector: LabelSelector;
  strategy?: DeploymentStrategy;
  template: PodTemplateSpec;
}

export interface DeploymentStatus {
  availableReplicas?: number;
  collisionCount?: number;
  conditions?: DeploymentCondition[];
  observedGeneration?: number;
  readyReplicas?: number;
  replicas?: number;
  terminatingReplicas?: number;
  unavailableReplicas?: number;
  updatedReplicas?: number;
}

export interface DeploymentStrategy {
  rollingUpdate?: RollingUpdateDeployment;
  type?: 'Recreate' | 'RollingUpdate';
}

export interface ReplicaSetCondition {
  lastTransitionTime?: string | null;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

export interface ReplicaSetSpec {
  minReadySeconds?: number;
  replicas?: number;
  selector: LabelSelector;
  template?: PodTemplateSpec;
}

export interface ReplicaSetStatus {
  availableReplicas?: number;
  conditions?: ReplicaSetCondition[];
  fullyLabeledReplicas?: number;
  observedGeneration?: number;
  readyReplicas?: number;
  replicas: number;
  terminatingReplicas?: number;
}

export interface RollingUpdateDaemonSet {
  maxSurge?: number | string;
  maxUnavailable?: number | string;
}

export interface RollingUpdateDeployment {
  maxSurge?: number | string;
  maxUnavailable?: number | string;
}

export interface RollingUpdateStatefulSetStrategy {
  maxUnavailable?: number | string;
  partition?: number;
}

export interface StatefulSetCondition {
  lastTransitionTime?: string | null;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

export interface StatefulSetOrdinals {
  start?: number;
}

export interface StatefulSetPersistentVolumeClaimRetentionPolicy {
  whenDeleted?: string;
  whenScaled?: string;
}

export interface StatefulSetSpec {
  minReadySeconds?: number;
  ordinals?: StatefulSetOrdinals;
  persistentVolumeClaimRetentionPolicy?: StatefulSetPersistentVolumeClaimRetentionPolicy;
  podManagementPolicy?: 'OrderedReady' | 'Parallel';
  replicas?: number;
  revisionHistoryLimit?: number;
  selector: LabelSelector;
  serviceName?: string;
  template: PodTemplateSpec;
  updateStrategy?: StatefulSetUpdateStrategy;
  volumeClaimTemplates?: PersistentVolumeClaimInput[];
}

export interface StatefulSetStatus {
  availableReplicas?: number;
  collisionCount?: number;
  conditions?: StatefulSetCondition[];
  currentReplicas?: number;
  currentRevision?: string;
  observedGeneration?: number;
  readyReplicas?: number;
  replicas: number;
  updateRevision?: string;
  updatedReplicas?: number;
}

export interface StatefulSetUpdateStrategy {
  rollingUpdate?: RollingUpdateStatefulSetStrategy;
  type?: 'OnDelete' | 'RollingUpdate';
}
