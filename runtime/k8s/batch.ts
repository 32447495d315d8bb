// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { ObjectReference, PodTemplateSpec } from './core.js';
import type { LabelSelector } from './meta.js';

export interface CronJob {
  apiVersion: 'batch/v1';
  kind: 'CronJob';
  metadata: opgen.NamespacedMeta;
  spec: CronJobSpec;
  status: CronJobStatus;
}

export interface CronJobInput {
  apiVersion?: 'batch/v1';
  kind?: 'CronJob';
  metadata?: opgen.MetaInput;
  spec?: CronJobSpec;
  status?: CronJobStatus;
}

export const CronJob = /* @__PURE__ */ defineKind<CronJob, CronJobInput>({
  group: 'batch',
  version: 'v1',
  kind: 'CronJob',
  plural: 'cronjobs',
  namespaced: true,
  statusSubresource: true,
});

export type CronJobFilter<P extends opgen.Path = opgen.Field<CronJob>> = opgen.Filter<CronJob, P>;

export interface Job {
  apiVersion: 'batch/v1';
  kind: 'Job';
  metadata: opgen.NamespacedMeta;
  spec: JobSpec;
  status: JobStatus;
}

export interface JobInput {
  apiVersion?: 'batch/v1';
  kind?: 'Job';
  metadata?: opgen.MetaInput;
  spec?: JobSpec;
  status?: JobStatus;
}

export const Job = /* @__PURE__ */ defineKind<Job, JobInput>({
  group: 'batch',
  version: 'v1',
  kind: 'Job',
  plural: 'jobs',
  namespaced: true,
  statusSubresource: true,
});

export type JobFilter<P extends opgen.Path = opgen.Field<Job>> = opgen.Filter<Job, P>;

export interface CronJobSpec {
  concurrencyPolicy?: 'Allow' | 'Forbid' | 'Replace';
  failedJobsHistoryLimit?: number;
  jobTemplate: JobTemplateSpec;
  schedule: string;
  startingDeadlineSeconds?: number;
  successfulJobsHistoryLimit?: number;
  suspend?: boolean;
  timeZone?: string;
}

export interface CronJobStatus {
  active?: ObjectReference[];
  lastScheduleTime?: string | null;
  lastSuccessfulTime?: string | null;
}

export interface JobCondition {
  lastProbeTime?: string | null;
  lastTransitionTime?: string | null;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

export interface JobSpec {
  activeDeadlineSeconds?: number;
  backoffLimit?: number;
  backoffLimitPerIndex?: number;
  completionMode?: 'Indexed' | 'NonIndexed';
  completions?: number;
  managedBy?: string;
  manualSelector?: boolean;
  maxFailedIndexes?: number;
  parallelism?: number;
  podFailurePolicy?: PodFailurePolicy;
  podReplacementPolicy?: 'Failed' | 'TerminatingOrFailed';
  selector?: LabelSelector;
  successPolicy?: SuccessPolicy;
  suspend?: boolean;
  template: PodTemplateSpec;
  ttlSecondsAfterFinished?: number;
}

export interface JobStatus {
  active?: number;
  completedIndexes?: string;
  completionTime?: string | null;
  conditions?: JobCondition[];
  failed?: number;
  failedIndexes?: string;
  ready?: number;
  startTime?: string | null;
  succeeded?: number;
  terminating?: number;
  uncountedTerminatedPods?: UncountedTerminatedPods;
}

export interface JobTemplateSpec {
  metadata?: opgen.MetaInput;
  spec?: JobSpec;
}

export interface PodFailurePolicy {
  rules: PodFailurePolicyRule[];
}

export interface PodFailurePolicyOnExitCodesRequirement {
  containerName?: string;
  operator: 'In' | 'NotIn';
  values: number[];
}

export interface PodFailurePolicyOnPodConditionsPattern {
  status: string;
  type: string;
}

export interface PodFailurePolicyRule {
  action: 'Count' | 'FailIndex' | 'FailJob' | 'Ignore';
  onExitCodes?: PodFailurePolicyOnExitCodesRequirement;
  onPodConditions?: PodFailurePolicyOnPodConditionsPattern[];
}

export interface SuccessPolicy {
  rules: SuccessPolicyRule[];
}

export interface SuccessPolicyRule {
  succeededCount?: number;
  succeededIndexes?: string;
}

export interface UncountedTerminatedPods {
  failed?: string[];
  succeeded?: string[];
}
