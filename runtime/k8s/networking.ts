// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { TypedLocalObjectReference } from './core.js';
import type { Condition, LabelSelector } from './meta.js';

export interface IPAddress {
  apiVersion: 'networking.k8s.io/v1';
  kind: 'IPAddress';
  metadata: opgen.ObjectMeta;
  spec: IPAddressSpec;
}

export interface IPAddressInput {
  apiVersion?: 'networking.k8s.io/v1';
  kind?: 'IPAddress';
  metadata?: opgen.MetaInput;
  spec?: IPAddressSpec;
}

export const IPAddress = /* @__PURE__ */ defineKind<IPAddress, IPAddressInput>({
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'IPAddress',
  plural: 'ipaddresses',
  namespaced: false,
  statusSubresource: false,
});

export type IPAddressFilter<P extends opgen.Path = opgen.Field<IPAddress>> = opgen.Filter<IPAddress, P>;

export interface Ingress {
  apiVersion: 'networking.k8s.io/v1';
  kind: 'Ingress';
  metadata: opgen.NamespacedMeta;
  spec: IngressSpec;
  status: IngressStatus;
}

export interface IngressInput {
  apiVersion?: 'networking.k8s.io/v1';
  kind?: 'Ingress';
  metadata?: opgen.MetaInput;
  spec?: IngressSpec;
  status?: IngressStatus;
}

export const Ingress = /* @__PURE__ */ defineKind<Ingress, IngressInput>({
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'Ingress',
  plural: 'ingresses',
  namespaced: true,
  statusSubresource: true,
});

export type IngressFilter<P extends opgen.Path = opgen.Field<Ingress>> = opgen.Filter<Ingress, P>;

export interface IngressClass {
  apiVersion: 'networking.k8s.io/v1';
  kind: 'IngressClass';
  metadata: opgen.ObjectMeta;
  spec: IngressClassSpec;
}

export interface IngressClassInput {
  apiVersion?: 'networking.k8s.io/v1';
  kind?: 'IngressClass';
  metadata?: opgen.MetaInput;
  spec?: IngressClassSpec;
}

export const IngressClass = /* @__PURE__ */ defineKind<IngressClass, IngressClassInput>({
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'IngressClass',
  plural: 'ingressclasses',
  namespaced: false,
  statusSubresource: false,
});

export type IngressClassFilter<P extends opgen.Path = opgen.Field<IngressClass>> = opgen.Filter<IngressClass, P>;

export interface NetworkPolicy {
  apiVersion: 'networking.k8s.io/v1';
  kind: 'NetworkPolicy';
  metadata: opgen.NamespacedMeta;
  spec: NetworkPolicySpec;
}

export interface NetworkPolicyInput {
  apiVersion?: 'networking.k8s.io/v1';
  kind?: 'NetworkPolicy';
  metadata?: opgen.MetaInput;
  spec?: NetworkPolicySpec;
}

export const NetworkPolicy = /* @__PURE__ */ defineKind<NetworkPolicy, NetworkPolicyInput>({
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'NetworkPolicy',
  plural: 'networkpolicies',
  namespaced: true,
  statusSubresource: false,
});

export type NetworkPolicyFilter<P extends opgen.Path = opgen.Field<NetworkPolicy>> = opgen.Filter<NetworkPolicy, P>;

export interface ServiceCIDR {
  apiVersion: 'networking.k8s.io/v1';
  kind: 'ServiceCIDR';
  metadata: opgen.ObjectMeta;
  spec: ServiceCIDRSpec;
  status: ServiceCIDRStatus;
}

export interface ServiceCIDRInput {
  apiVersion?: 'networking.k8s.io/v1';
  kind?: 'ServiceCIDR';
  metadata?: opgen.MetaInput;
  spec?: ServiceCIDRSpec;
  status?: ServiceCIDRStatus;
}

export const ServiceCIDR = /* @__PURE__ */ defineKind<ServiceCIDR, ServiceCIDRInput>({
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'ServiceCIDR',
  plural: 'servicecidrs',
  namespaced: false,
  statusSubresource: true,
});

export type ServiceCIDRFilter<P extends opgen.Path = opgen.Field<ServiceCIDR>> = opgen.Filter<ServiceCIDR, P>;

export interface HTTPIngressPath {
  backend: IngressBackend;
  path?: string;
  pathType: 'Exact' | 'ImplementationSpecific' | 'Prefix';
}

export interface HTTPIngressRuleValue {
  paths: HTTPIngressPath[];
}

export interface IPAddressSpec {
  parentRef: ParentReference;
}

export interface IPBlock {
  cidr: string;
  except?: string[];
}

export interface IngressBackend {
  resource?: TypedLocalObjectReference;
  service?: IngressServiceBackend;
}

export interface IngressClassParametersReference {
  apiGroup?: string;
  kind: string;
  name: string;
  namespace?: string;
  scope?: string;
}

export interface IngressClassSpec {
  controller?: string;
  parameters?: IngressClassParametersReference;
}

export interface IngressLoadBalancerIngress {
  hostname?: string;
  ip?: string;
  ports?: IngressPortStatus[];
}

export interface IngressLoadBalancerStatus {
  ingress?: IngressLoadBalancerIngress[];
}

export interface IngressPortStatus {
  error?: string;
  port: number;
  protocol: 'SCTP' | 'TCP' | 'UDP';
}

export interface IngressRule {
  host?: string;
  http?: HTTPIngressRuleValue;
}

export interface IngressServiceBackend {
  name: string;
  port?: ServiceBackendPort;
}

export interface IngressSpec {
  defaultBackend?: IngressBackend;
  ingressClassName?: string;
  rules?: IngressRule[];
  tls?: IngressTLS[];
}

export interface IngressStatus {
  loadBalancer?: IngressLoadBalancerStatus;
}

export interface IngressTLS {
  hosts?: string[];
  secretName?: string;
}

export interface NetworkPolicyEgressRule {
  ports?: NetworkPolicyPort[];
  to?: NetworkPolicyPeer[];
}

export interface NetworkPolicyIngressRule {
  from?: NetworkPolicyPeer[];
  ports?: NetworkPolicyPort[];
}

export interface NetworkPolicyPeer {
  ipBlock?: IPBlock;
  namespaceSelector?: LabelSelector;
  podSelector?: LabelSelector;
}

export interface NetworkPolicyPort {
  endPort?: number;
  port?: number | string;
  protocol?: 'SCTP' | 'TCP' | 'UDP';
}

export interface NetworkPolicySpec {
  egress?: NetworkPolicyEgressRule[];
  ingress?: NetworkPolicyIngressRule[];
  podSelector?: LabelSelector;
  policyTypes?: ('Egress' | 'Ingress')[];
}

export interface ParentReference {
  group?: string;
  name: string;
  namespace?: string;
  resource: string;
}

export interface ServiceBackendPort {
  name?: string;
  number?: number;
}

export interface ServiceCIDRSpec {
  cidrs?: string[];
}

export interface ServiceCIDRStatus {
  conditions?: Condition[];
}
