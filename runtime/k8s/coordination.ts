// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';

export interface Lease {
  apiVersion: 'coordination.k8s.io/v1';
  kind: 'Lease';
  metadata: opgen.NamespacedMeta;
  spec: LeaseSpec;
}

export interface LeaseInput {
  apiVersion?: 'coordination.k8s.io/v1';
  kind?: 'Lease';
  metadata?: opgen.MetaInput;
  spec?: LeaseSpec;
}

export const Lease = /* @__PURE__ */ defineKind<Lease, LeaseInput>({
  group: 'coordination.k8s.io',
  version: 'v1',
  kind: 'Lease',
  plural: 'leases',
  namespaced: true,
  statusSubresource: false,
});

export type LeaseFilter<P extends opgen.Path = opgen.Field<Lease>> = opgen.Filter<Lease, P>;

export interface LeaseSpec {
  acquireTime?: string | null;
  holderIdentity?: string;
  leaseDurationSeconds?: number;
  leaseTransitions?: number;
  preferredHolder?: string;
  renewTime?: string | null;
  strategy?: string;
}
