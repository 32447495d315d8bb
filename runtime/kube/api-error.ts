import { isObject, type JsonObject } from '../diff/json.js';
import { withMissingRule } from './forbidden.js';
import { redact, spellingsOf, valuesOf } from './redaction.js';

/** One of the server's grounds for a refusal. What it does not give is empty. */
export interface ApiErrorCause {
  /** Such as `FieldValueInvalid`. */
  readonly reason: string;
  /** Such as `spec.ports[0].name`. */
  readonly field: string;
  /** What is wrong with the field. */
  readonly message: string;
}

/** The API server's refusal of a request. */
export class ApiError extends Error {
  override readonly name: string = 'ApiError';

  constructor(
    message: string,
    /** The HTTP status. */
    readonly code: number,
    /** Kubernetes' word for it, such as `AlreadyExists`. Empty if the answer was no Status. */
    readonly reason: string = '',
    /** The server's Retry-After, in milliseconds. */
    readonly retryAfter?: number,
    readonly causes: readonly ApiErrorCause[] = [],
  ) {
    super(message);
  }
}

/** From another cluster, so that it says nothing of the operator's own rights. */
export class RemoteApiError extends ApiError {}

export const hasCode = (error: unknown, ...codes: number[]): error is ApiError =>
  error instanceof ApiError && codes.includes(error.code);

export const unlessAbsent = (error: unknown): undefined | Promise<never> =>
  hasCode(error, 404) ? undefined : Promise.reject(error);

/** The object is missing, as opposed to its whole kind, for which the server has no Status. */
export const isMissing = (error: unknown): boolean => hasCode(error, 404) && error.reason === 'NotFound';

export const unlessMissing = (error: unknown): undefined | Promise<never> =>
  isMissing(error) ? undefined : Promise.reject(error);

/** A namespace that is being deleted takes nothing new. That is no fault of the operator's. */
export const isNamespaceTerminating = (error: unknown): boolean =>
  hasCode(error, 403) && error.causes.some(({ reason }) => reason === 'NamespaceTerminating');

export const isDenial = (error: unknown): error is ApiError =>
  hasCode(error, 401, 403) && !isNamespaceTerminating(error) && !(error instanceof RemoteApiError);

/** The server or its admission has turned this content down. `isLasting` tells whether it will again. */
export const isRefusal = (error: unknown): error is ApiError =>
  hasCode(error, 400, 413, 422) ||
  // From admission. What RBAC refuses can be granted, and is sent again.
  (hasCode(error, 403) && error.reason === 'Forbidden' && !/ cannot \w+ resource "/.test(error.message)) ||
  (error instanceof ApiError &&
    /denied (the )?request|request is too large|larger than max|not declared in schema/.test(error.message));

/** Whether a refusal will come again for the same content. */
export function isLasting(error: unknown): boolean {
  if (!isRefusal(error)) return false;
  // A policy whose parameters are missing or not yet cached denies with 422, as one that has judged the content does.
  if (/denied request: failed to configure (policy|binding)/.test(error.message)) return false;
  // The server passes on the code of a webhook, also of one that has crashed or is overloaded.
  if (/denied (the )?request/.test(error.message)) return error.code < 500 && !hasCode(error, 408, 409, 429);
  // Built-in admission answers 403 for a quota, a cold cache, a failed lookup, or an object that is not there yet.
  return error.code !== 403;
}

/** A `uid` or `resourceVersion` that the caller gave is not the object's. */
export const preconditionFailed = (field: 'uid' | 'resourceVersion', given: string): ApiError =>
  new ApiError(`Precondition failed: the object no longer has the ${field} ${given}`, 409, 'Conflict');

/** The object that a deletion or an eviction named by its uid is gone, and another has its name. */
export const isReplaced = (error: unknown): boolean =>
  hasCode(error, 409) && /UID in (the )?precondition/.test(error.message);

/** Set if a PodDisruptionBudget forbids an eviction, which the server answers with the code for too many requests. */
export const budgetCause = (error: unknown): ApiErrorCause | undefined =>
  hasCode(error, 429) ? error.causes.find(({ reason }) => reason === 'DisruptionBudget') : undefined;

/** How long the server has asked to be left alone. */
export const retryAfter = (error: unknown): number => (error instanceof ApiError && error.retryAfter) || 0;

/** Hides the values of a Secret, plain and encoded, in a text that may be logged or stored. */
export const withoutSecrets = (text: string, secret: unknown): string =>
  redact(text, valuesOf(secret).flatMap(spellingsOf));

/** The text, without the object's values if that is a Secret. */
export const withoutValuesOf = (object: { kind: string }, text: string): string =>
  object.kind === 'Secret' ? withoutSecrets(text, object) : text;

/** Empty if the text is not JSON. */
export function objectIn(body: string): JsonObject {
  try {
    return JSON.parse(body) ?? {};
  } catch {
    return {};
  }
}

interface Status {
  message?: unknown;
  reason?: unknown;
  details?: { retryAfterSeconds?: number; causes?: unknown };
}

const KIND_IN_PATH = /^\/apis\/([^/]+\/[^/]+)(?:(?:\/namespaces\/[^/]+)?\/([^/]+))?/;

export const absentKind = (apiVersion: string, plural?: string): string =>
  `The API server does not have ${apiVersion}${plural ? ` ${plural}` : ''}; is the CRD installed?`;

/** `secret` is the Secret that was sent, if any, and `wait` the Retry-After header. */
export function apiErrorOf(
  code: number,
  body: string,
  { path = '', secret, wait }: { path?: string; secret?: unknown; wait?: string | undefined } = {},
): ApiError {
  const status: Status = objectIn(body);
  const said = typeof status.message === 'string' ? status.message : `HTTP ${code} ${body.trim()}`.trim();
  const reason =
    typeof status.reason === 'string' && !said.includes('could not find the requested resource') ? status.reason : '';
  // That is all that the server says of a kind that it lacks.
  const isAbsent = code === 404 && /page not found|could not find the requested resource/.test(said);
  const [, apiVersion, plural] = (isAbsent && KIND_IN_PATH.exec(path)) || [];
  if (apiVersion) return new ApiError(absentKind(apiVersion, plural), code);
  // Strict validation quotes the whole object before it comes to the point.
  const message = withoutSecrets(said.replace(/^.*strict decoding error: /s, ''), secret).slice(0, 2000);
  const seconds = Number(wait ?? status.details?.retryAfterSeconds);
  return new ApiError(
    code === 403 ? withMissingRule(message) : message,
    code,
    reason,
    seconds >= 0 ? Math.min(seconds, 300) * 1000 : undefined,
    causesIn(status.details?.causes, secret),
  );
}

/** A cause quotes the value, which may be a whole Pod template, before it says what is wrong with it. */
const shortened = (text: string): string =>
  text.length > 2000 ? `${text.slice(0, 1500)}...${text.slice(-497)}` : text;

function causesIn(causes: unknown, secret: unknown): ApiErrorCause[] {
  const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');
  return (Array.isArray(causes) ? causes : []).filter(isObject).map(({ reason, field, message }) => ({
    reason: textOf(reason),
    field: textOf(field),
    message: shortened(withoutSecrets(textOf(message), secret)),
  }));
}
