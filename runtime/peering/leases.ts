import { OWNED_BY } from '../common/names.js';
import type { Lease } from '../k8s/index.js';
import type { KubeObject } from '../kube/object.js';

/** On the Lease named after the operator, whose holder is the active replica. */
export const PAUSED = 'opgen.dev/paused';
/** On the Lease that each replica keeps to show that it is there. */
export const PRIORITY = 'opgen.dev/priority';
export const SCOPE = 'opgen.dev/scope';

export const leaseSelector = (operator: string): string => `${OWNED_BY}=${operator}`;

export const leaseMetadata = (operator: string, name = operator): { name: string; labels: Record<string, string> } => ({
  name,
  labels: { [OWNED_BY]: operator },
});

export interface Peer {
  readonly identity: string;
  readonly priority: number;
  readonly scope: string;
}

/** The scope of a replica that has neither namespaces nor selectors. */
export const WHOLE_CLUSTER = 'all namespaces';

export function peerOf({ metadata: { annotations = {} }, spec }: Lease): Peer | undefined {
  if (annotations[PRIORITY] === undefined || !spec.holderIdentity) return undefined;
  return { identity: spec.holderIdentity, priority: Number(annotations[PRIORITY]), scope: annotations[SCOPE] ?? '' };
}

export const isPaused = (lease: KubeObject | undefined): boolean => lease?.metadata.annotations?.[PAUSED] !== undefined;

/** A Lease's times need six fractional digits. They are for people: no replica reads them. */
export const microTime = (): string => new Date().toISOString().replace('Z', '000Z');

export const renewal = (holderIdentity: string, duration: number): Lease['spec'] => ({
  holderIdentity,
  renewTime: microTime(),
  leaseDurationSeconds: Math.ceil(duration / 1000),
});

/** Of the Lease's duration. Its holder renews it after the first, and stops handling after the second. */
export const RENEW_AFTER = 1 / 5;
export const GIVE_UP_AFTER = 2 / 3;
