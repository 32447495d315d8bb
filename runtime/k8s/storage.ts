// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { LabelSelector } from './meta.js';
import type { PersistentVolumeSpec, TopologySelectorTerm } from './core.js';

export interface CSIDriver {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'CSIDriver';
  metadata: opgen.ObjectMeta;
  spec: CSIDriverSpec;
}

export interface CSIDriverInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'CSIDriver';
  metadata?: opgen.MetaInput;
  spec: CSIDriverSpec;
}

export const CSIDriver = /* @__PURE__ */ defineKind<CSIDriver, CSIDriverInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'CSIDriver',
  plural: 'csidrivers',
  namespaced: false,
  statusSubresource: false,
});

export type CSIDriverFilter<P extends opgen.Path = opgen.Field<CSIDriver>> = opgen.Filter<CSIDriver, P>;

export interface CSINode {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'CSINode';
  metadata: opgen.ObjectMeta;
  spec: CSINodeSpec;
}

export interface CSINodeInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'CSINode';
  metadata?: opgen.MetaInput;
  spec: CSINodeSpec;
}

export const CSINode = /* @__PURE__ */ defineKind<CSINode, CSINodeInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'CSINode',
  plural: 'csinodes',
  namespaced: false,
  statusSubresource: false,
});

export type CSINodeFilter<P extends opgen.Path = opgen.Field<CSINode>> = opgen.Filter<CSINode, P>;

export interface CSIStorageCapacity {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'CSIStorageCapacity';
  metadata: opgen.NamespacedMeta;
  capacity?: number | string;
  maximumVolumeSize?: number | string;
  nodeTopology?: LabelSelector;
  storageClassName: string;
}

export interface CSIStorageCapacityInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'CSIStorageCapacity';
  metadata?: opgen.MetaInput;
  capacity?: number | string;
  maximumVolumeSize?: number | string;
  nodeTopology?: LabelSelector;
  storageClassName: string;
}

export const CSIStorageCapacity = /* @__PURE__ */ defineKind<CSIStorageCapacity, CSIStorageCapacityInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'CSIStorageCapacity',
  plural: 'csistoragecapacities',
  namespaced: true,
  statusSubresource: false,
});

export type CSIStorageCapacityFilter<P extends opgen.Path = opgen.Field<CSIStorageCapacity>> = opgen.Filter<CSIStorageCapacity, P>;

export interface StorageClass {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'StorageClass';
  metadata: opgen.ObjectMeta;
  allowVolumeExpansion?: boolean;
  allowedTopologies?: TopologySelectorTerm[];
  mountOptions?: string[];
  parameters?: { [key: string]: string };
  provisioner: string;
  reclaimPolicy?: 'Delete' | 'Recycle' | 'Retain';
  volumeBindingMode?: 'Immediate' | 'WaitForFirstConsumer';
}

export interface StorageClassInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'StorageClass';
  metadata?: opgen.MetaInput;
  allowVolumeExpansion?: boolean;
  allowedTopologies?: TopologySelectorTerm[];
  mountOptions?: string[];
  parameters?: { [key: string]: string };
  provisioner: string;
  reclaimPolicy?: 'Delete' | 'Recycle' | 'Retain';
  volumeBindingMode?: 'Immediate' | 'WaitForFirstConsumer';
}

export const StorageClass = /* @__PURE__ */ defineKind<StorageClass, StorageClassInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
  namespaced: false,
  statusSubresource: false,
});

export type StorageClassFilter<P extends opgen.Path = opgen.Field<StorageClass>> = opgen.Filter<StorageClass, P>;

export interface VolumeAttachment {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'VolumeAttachment';
  metadata: opgen.ObjectMeta;
  spec: VolumeAttachmentSpec;
  status: VolumeAttachmentStatus;
}

export interface VolumeAttachmentInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'VolumeAttachment';
  metadata?: opgen.MetaInput;
  spec: VolumeAttachmentSpec;
  status?: VolumeAttachmentStatus;
}

export const VolumeAttachment = /* @__PURE__ */ defineKind<VolumeAttachment, VolumeAttachmentInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'VolumeAttachment',
  plural: 'volumeattachments',
  namespaced: false,
  statusSubresource: true,
});

export type VolumeAttachmentFilter<P extends opgen.Path = opgen.Field<VolumeAttachment>> = opgen.Filter<VolumeAttachment, P>;

export interface VolumeAttributesClass {
  apiVersion: 'storage.k8s.io/v1';
  kind: 'VolumeAttributesClass';
  metadata: opgen.ObjectMeta;
  driverName: string;
  parameters?: { [key: string]: string };
}

export interface VolumeAttributesClassInput {
  apiVersion?: 'storage.k8s.io/v1';
  kind?: 'VolumeAttributesClass';
  metadata?: opgen.MetaInput;
  driverName: string;
  parameters?: { [key: string]: string };
}

export const VolumeAttributesClass = /* @__PURE__ */ defineKind<VolumeAttributesClass, VolumeAttributesClassInput>({
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'VolumeAttributesClass',
  plural: 'volumeattributesclasses',
  namespaced: false,
  statusSubresource: false,
});

export type VolumeAttributesClassFilter<P extends opgen.Path = opgen.Field<VolumeAttributesClass>> = opgen.Filter<VolumeAttributesClass, P>;

export interface CSIDriverSpec {
  attachRequired?: boolean;
  fsGroupPolicy?: string;
  nodeAllocatableUpdatePeriodSeconds?: number;
  podInfoOnMount?: boolean;
  requiresRepublish?: boolean;
  seLinuxMount?: boolean;
  storageCapacity?: boolean;
  tokenRequests?: TokenRequest[];
  volumeLifecycleModes?: string[];
}

export interface CSINodeDriver {
  allocatable?: VolumeNodeResources;
  name: string;
  nodeID: string;
  topologyKeys?: string[];
}

export interface CSINodeSpec {
  drivers: CSINodeDriver[] | null;
}

export interface TokenRequest {
  audience: string;
  expirationSeconds?: number;
}

export interface VolumeAttachmentSource {
  inlineVolumeSpec?: PersistentVolumeSpec;
  persistentVolumeName?: string;
}

export interface VolumeAttachmentSpec {
  attacher: string;
  nodeName: string;
  source: VolumeAttachmentSource;
}

export interface VolumeAttachmentStatus {
  attachError?: VolumeError;
  attached: boolean;
  attachmentMetadata?: { [key: string]: string };
  detachError?: VolumeError;
}

export interface VolumeError {
  errorCode?: number;
  message?: string;
  time?: string | null;
}

export interface VolumeNodeResources {
  count?: number;
}
