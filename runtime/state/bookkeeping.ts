import { hash } from 'node:crypto';
import { isEmpty, isObject, type JsonObject } from '../diff/json.js';
import type { KubeObject } from '../kube/object.js';

export const KOPF_PREFIX = 'kopf.zalando.org';
export const KOPF_FINALIZER = 'kopf.zalando.org/KopfFinalizerMarker';

/** It goes by the name and not by the prefix, since users' own annotations may share an operator's prefix. */
function isBookkeeping(key: string, value: string): boolean {
  const slash = key.indexOf('/');
  if (slash < 0) return false;
  const [prefix, name] = [key.slice(0, slash), key.slice(slash + 1)];
  return (
    /^(opgen-(state|retry|owner|retained|uid|namespace|child-\w+)$|kopf-managed$|touch-dummy|last-handled-)/.test(
      name,
    ) ||
    key === 'kubectl.kubernetes.io/last-applied-configuration' ||
    `.${prefix}`.endsWith(`.${KOPF_PREFIX}`) ||
    /^\{"started":.*"retries":/.test(value) // Kopf's progress under a prefix of its user's
  );
}

export function realAnnotations(annotations: Record<string, string> | undefined): Record<string, string> | undefined {
  if (!annotations) return undefined;
  const real = Object.entries(annotations).filter(([key, value]) => !isBookkeeping(key, value));
  return real.length === 0 ? undefined : Object.fromEntries(real);
}

export function realStatus(object: object): unknown {
  const { status } = object as JsonObject;
  if (!isObject(status)) return status;
  const { opgen, kopf, ...real } = status;
  return isEmpty(real) ? undefined : real;
}

/** All of an object that is no operator's bookkeeping. */
export function realPart(object: KubeObject): unknown {
  const { resourceVersion, generation, finalizers, annotations, ...metadata } = object.metadata;
  // Nor apiVersion and kind: a list and a watch give them in different orders, which a fingerprint would tell apart.
  const { apiVersion, kind, status, ...rest } = object as KubeObject & { status?: unknown };
  return [{ ...rest, metadata }, realAnnotations(annotations), realStatus(object)];
}

export const fingerprint = (object: KubeObject): string => hash('sha1', JSON.stringify(realPart(object)), 'base64');
