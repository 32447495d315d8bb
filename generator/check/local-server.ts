// Only an API server knows a rule's cost, all of CEL's functions, and whether a CRD fits into etcd.
import { connect } from '../../runtime/connect.js';
import { type ApiError, isRefusal } from '../../runtime/kube/api-error.js';
import type { Client } from '../../runtime/kube/client.js';
import { startControlPlane } from '../../runtime/testing/control-plane.js';
import type { Location } from '../../runtime/tooling/yaml/audit.js';
import type { Finding } from './finding.js';
import type { ReleasedCrd } from './release.js';

const LONGEST_MESSAGE = 600;

/** The server's refusal of a new CRD, if it has one. */
export async function refusalOf(client: Client, body: object, dryRun?: 'All'): Promise<ApiError | undefined> {
  const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
  try {
    await client.request({ method: 'POST', path, body, query: { fieldValidation: 'Strict', dryRun } });
    return undefined;
  } catch (error) {
    if (isRefusal(error)) return error;
    throw error;
  }
}

/** The server moves what all versions have in common up to `spec`, and names it there. */
function locationOf(field: string): Location {
  const path = field
    .replace(/^spec\.validation\b/, 'spec.versions[0].schema')
    .replace(/^spec\.(?=subresources|additionalPrinterColumns|selectableFields)/, 'spec.versions[0].');
  return [...path.matchAll(/\[(.*?)\]|[^.[]+/g)].map(([word, key]) =>
    /^\d+$/.test(key ?? '') ? Number(key) : (key ?? word),
  );
}

function findingsOf({ name, describe }: ReleasedCrd, refusal: ApiError): Finding[] {
  const causes = refusal.causes.length > 0 ? refusal.causes : [{ field: 'spec', message: refusal.message }];
  const firsts = causes.filter(({ field }, index) => causes.findIndex((cause) => cause.field === field) === index);
  return firsts.map(({ field, message }) => {
    // It quotes the whole of a rule or a schema before it says what is wrong, and draws the place after.
    const reason = message
      .replace(/^Invalid value: \S*\{.*?\}: /s, '')
      .replace(/\n \|.*/g, '')
      .replaceAll('\n', '; ');
    return {
      severity: 'error',
      rule: 'crd-refused',
      subject: name,
      problem: describe(locationOf(field), `is refused by the API server: ${reason.slice(0, LONGEST_MESSAGE)}`),
      remedy: 'Correct it in crds/. If only a newer Kubernetes than the local one takes it, allow this finding.',
    };
  });
}

/** Creates the CRDs on a throw-away server, and gives its refusals. Throws `UserError` if there can be no such server. */
export async function askLocalServer(crds: readonly ReleasedCrd[]): Promise<Finding[]> {
  if (crds.length === 0) return [];
  await using plane = await startControlPlane();
  const client = await connect({ kubeconfig: plane.kubeconfig });
  try {
    const findings: Finding[] = [];
    for (const crd of crds) {
      const refusal = await refusalOf(client, crd.manifest);
      if (refusal) findings.push(...findingsOf(crd, refusal));
    }
    return findings;
  } finally {
    client.close();
  }
}
