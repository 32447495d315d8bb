// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { ObjectReference } from './core.js';

export interface EndpointSlice {
  apiVersion: 'discovery.k8s.io/v1';
  kind: 'EndpointSlice';
  metadata: opgen.NamespacedMeta;
  addressType: 'FQDN' | 'IPv4' | 'IPv6';
  endpoints: Endpoint[] | null;
  ports?: DiscoveryV1EndpointPort[] | null;
}

export interface EndpointSliceInput {
  apiVersion?: 'discovery.k8s.io/v1';
  kind?: 'EndpointSlice';
  metadata?: opgen.MetaInput;
  addressType: 'FQDN' | 'IPv4' | 'IPv6';
  endpoints: Endpoint[] | null;
  ports?: DiscoveryV1EndpointPort[] | null;
}

export const EndpointSlice = /* @__PURE__ */ defineKind<EndpointSlice, EndpointSliceInput>({
  group: 'discovery.k8s.io',
  version: 'v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
  statusSubresource: false,
});

export type EndpointSliceFilter<P extends opgen.Path = opgen.Field<EndpointSlice>> = opgen.Filter<EndpointSlice, P>;

export interface Endpoint {
  addresses: string[];
  conditions?: EndpointConditions;
  deprecatedTopology?: { [key: string]: string };
  hints?: EndpointHints;
  hostname?: string;
  nodeName?: string;
  targetRef?: ObjectReference;
  zone?: string;
}

export interface EndpointConditions {
  ready?: boolean;
  serving?: boolean;
  terminating?: boolean;
}

export interface EndpointHints {
  forNodes?: ForNode[];
  forZones?: ForZone[];
}

export interface DiscoveryV1EndpointPort {
  appProtocol?: string;
  name?: string;
  port?: number;
  protocol?: 'SCTP' | 'TCP' | 'UDP';
}

export interface ForNode {
  name: string;
}

export interface ForZone {
  name: string;
}
