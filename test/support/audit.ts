import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';

export interface AuditEntry {
  verb: string;
  resource?: string;
  subresource?: string;
  name?: string;
  namespace?: string;
  userAgent: string;
  user: string;
  uri: string;
  /** Missing if the server was killed before it answered. */
  code?: number;
}

type Plane = { kubeconfig: string; auditLog: string };

export const isWrite = (entry: AuditEntry) => /^(create|update|patch|delete|deletecollection)$/.test(entry.verb);

/**
 * Every request that the server had received by now, once each and in order, on a plane started with `audit: true`.
 * `operator` keeps the requests of the operator of that name. To count from some moment, slice by an earlier length.
 */
export async function readAudit(plane: Plane, operator?: string): Promise<AuditEntry[]> {
  const marker = `/version?barrier=${randomUUID()}`;
  await send(plane, marker);
  // A client can have its answer before the server logs it. Only a request cut off by a restart is never answered.
  for (const deadline = Date.now() + 20_000; ; await sleep(10)) {
    const entries = parse(plane.auditLog);
    const end = entries.findIndex((entry) => entry.uri === marker);
    if (end < 0) throw new Error('The audit log lacks a request that was just answered.');
    const wanted = entries
      .slice(0, end)
      .filter((entry) => !entry.uri.includes('?barrier='))
      .filter((entry) => !operator || entry.userAgent.split(' ')[0] === `opgen/${operator}`);
    if (wanted.every((entry) => entry.code) || Date.now() > deadline) return wanted;
  }
}

function parse(file: string): AuditEntry[] {
  const entries = new Map<string, AuditEntry>();
  for (const line of readFileSync(file, 'utf8').split('\n').slice(0, -1)) {
    const { auditID, verb, objectRef = {}, userAgent = '', user, requestURI, responseStatus } = JSON.parse(line);
    const { resource, subresource, name, namespace } = objectRef;
    const entry = { verb, resource, subresource, name, namespace, userAgent, user: user.username, uri: requestURI };
    entries.set(auditID, { ...entry, code: responseStatus?.code });
  }
  return [...entries.values()];
}

function send(plane: Plane, path: string) {
  const { clusters, users } = JSON.parse(readFileSync(plane.kubeconfig, 'utf8'));
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  const options = { ca: Buffer.from(ca, 'base64'), headers: { authorization: `Bearer ${users[0].user.token}` } };
  return new Promise((resolve, reject) => {
    get(server + path, options, (response) => response.resume().on('end', resolve)).on('error', reject);
  });
}
