// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';

export interface SelfSubjectReview {
  apiVersion: 'authentication.k8s.io/v1';
  kind: 'SelfSubjectReview';
  metadata: opgen.ObjectMeta;
  status: SelfSubjectReviewStatus;
}

export interface SelfSubjectReviewInput {
  apiVersion?: 'authentication.k8s.io/v1';
  kind?: 'SelfSubjectReview';
  metadata?: opgen.MetaInput;
  status?: SelfSubjectReviewStatus;
}

export const SelfSubjectReview = /* @__PURE__ */ defineKind<SelfSubjectReview, SelfSubjectReviewInput>({
  group: 'authentication.k8s.io',
  version: 'v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
  namespaced: false,
  statusSubresource: false,
});

export type SelfSubjectReviewFilter<P extends opgen.Path = opgen.Field<SelfSubjectReview>> = opgen.Filter<SelfSubjectReview, P>;

export interface TokenReview {
  apiVersion: 'authentication.k8s.io/v1';
  kind: 'TokenReview';
  metadata: opgen.ObjectMeta;
  spec: TokenReviewSpec;
  status: TokenReviewStatus;
}

export interface TokenReviewInput {
  apiVersion?: 'authentication.k8s.io/v1';
  kind?: 'TokenReview';
  metadata?: opgen.MetaInput;
  spec: TokenReviewSpec;
  status?: TokenReviewStatus;
}

export const TokenReview = /* @__PURE__ */ defineKind<TokenReview, TokenReviewInput>({
  group: 'authentication.k8s.io',
  version: 'v1',
  kind: 'TokenReview',
  plural: 'tokenreviews',
  namespaced: false,
  statusSubresource: false,
});

export type TokenReviewFilter<P extends opgen.Path = opgen.Field<TokenReview>> = opgen.Filter<TokenReview, P>;

export interface SelfSubjectReviewStatus {
  userInfo?: UserInfo;
}

export interface TokenReviewSpec {
  audiences?: string[];
  token?: string;
}

export interface TokenReviewStatus {
  audiences?: string[];
  authenticated?: boolean;
  error?: string;
  user?: UserInfo;
}

export interface UserInfo {
  extra?: { [key: string]: string[] };
  groups?: string[];
  uid?: string;
  username?: string;
}
