// Generated from the API of Kubernetes 1.34 by npm run generate:k8s. Do not edit.
import { defineKind } from '../kube/kind.js';
import type * as opgen from './opgen.js';
import type { EventSource, ObjectReference } from './core.js';

export interface EventsV1Event {
  apiVersion: 'events.k8s.io/v1';
  kind: 'Event';
  metadata: opgen.NamespacedMeta;
  action?: string;
  deprecatedCount?: number;
  deprecatedFirstTimestamp?: string | null;
  deprecatedLastTimestamp?: string | null;
  deprecatedSource: EventSource;
  eventTime: string | null;
  note?: string;
  reason?: string;
  regarding: ObjectReference;
  related?: ObjectReference;
  reportingController?: string;
  reportingInstance?: string;
  series?: EventsV1EventSeries;
  type?: string;
}

export interface EventsV1EventInput {
  apiVersion?: 'events.k8s.io/v1';
  kind?: 'Event';
  metadata?: opgen.MetaInput;
  action?: string;
  deprecatedCount?: number;
  deprecatedFirstTimestamp?: string | null;
  deprecatedLastTimestamp?: string | null;
  deprecatedSource?: EventSource;
  eventTime: string | null;
  note?: string;
  reason?: string;
  regarding?: ObjectReference;
  related?: ObjectReference;
  reportingController?: string;
  reportingInstance?: string;
  series?: EventsV1EventSeries;
  type?: string;
}

export const EventsV1Event = /* @__PURE__ */ defineKind<EventsV1Event, EventsV1EventInput>({
  group: 'events.k8s.io',
  version: 'v1',
  kind: 'Event',
  plural: 'events',
  namespaced: true,
  statusSubresource: false,
});

export type EventsV1EventFilter<P extends opgen.Path = opgen.Field<EventsV1Event>> = opgen.Filter<EventsV1Event, P>;

export interface EventsV1EventSeries {
  count: number;
  lastObservedTime: string;
}
