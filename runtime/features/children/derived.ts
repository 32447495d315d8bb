// The server works some fields out from others, but only where they are missing. No manager holds such a field, so an
// apply leaves it as it is when the others change. This finds what an edit outdates, by what the managers give before
// and after it. So an input that is the same outdates nothing, and restarts no Pod.
import { equal, isEmpty, isObject, own } from '../../diff/json.js';
import { withValueAt } from '../../diff/path.js';
import { ApiError } from '../../kube/api-error.js';
import { podSpecOf } from '../../kube/built-in.js';
import { resourceName, type SomeKind } from '../../kube/kind.js';
import type { KubeObject } from '../../kube/object.js';
import type { Input } from './child.js';
import { fieldOf, objectOr, type Place, placesAt } from './places.js';

/** A field's value, if some manager gives it. */
type Given = (name: string) => unknown;

interface Derivation {
  readonly parent: string;
  readonly field: string;
  /** What it depends on, among the parent's fields. */
  readonly from: (given: Given) => unknown;
  /** Whoever changes one of two names for a value comes to hold both, so holding one says nothing. */
  readonly isAlias?: boolean;
}

const isSet = (name: string) => (given: Given) => given(name) != null && given(name) !== '';
/** No tag and no digest mean `latest` too. */
const isLatest = (name: string) => (given: Given) => /:latest(@|$)|(^|\/)[^:@/]+$/.test(String(given(name) ?? ''));

// A Pod's requests follow its limits, and its host ports `hostNetwork`, but the server refuses a change of either.
const inPodSpec = (spec: string): Derivation[] => [
  { parent: spec, field: 'serviceAccount', from: isSet('serviceAccountName'), isAlias: true },
  { parent: spec, field: 'serviceAccountName', from: (given) => given('serviceAccount'), isAlias: true },
  { parent: `${spec}.containers.[]`, field: 'imagePullPolicy', from: isLatest('image') },
  { parent: `${spec}.initContainers.[]`, field: 'imagePullPolicy', from: isLatest('image') },
  { parent: `${spec}.volumes.[].image`, field: 'pullPolicy', from: isLatest('reference') },
];

const isHeadless = (given: Given): boolean => [given('clusterIP'), given('clusterIPs')].flat().includes('None');
/** Such a Service may have IP families that the cluster lacks, and has both by default. */
const isOnlyAName = (given: Given): boolean => isHeadless(given) && isEmpty(objectOr(given('selector')));

const rollingUpdate = { parent: 'spec.updateStrategy', field: 'rollingUpdate', from: (given: Given) => given('type') };

const BY_KIND: Readonly<Record<string, readonly Derivation[]>> = {
  'daemonsets.apps': [rollingUpdate],
  'statefulsets.apps': [rollingUpdate, { parent: 'spec.updateStrategy', field: 'type', from: isSet('rollingUpdate') }],
  'jobs.batch': [
    { parent: 'spec', field: 'completions', from: isSet('parallelism') },
    { parent: 'spec', field: 'parallelism', from: isSet('completions') },
  ],
  'networkpolicies.networking.k8s.io': [
    { parent: 'spec', field: 'policyTypes', from: (given) => isEmpty(given('egress') ?? []) },
  ],
  persistentvolumeclaims: [
    { parent: 'spec', field: 'dataSource', from: isSet('dataSourceRef'), isAlias: true },
    { parent: 'spec', field: 'dataSourceRef', from: isSet('dataSource'), isAlias: true },
  ],
  services: [
    { parent: 'spec', field: 'ipFamilies', from: isOnlyAName },
    { parent: 'spec', field: 'ports.[].nodePort', from: (given) => given('allocateLoadBalancerNodePorts') === false },
  ],
};

function derivationsOf(kind: SomeKind): Derivation[] {
  const spec = podSpecOf(kind);
  return [...(spec ? inPodSpec(spec) : []), ...(own(BY_KIND, resourceName(kind)) ?? [])];
}

const before =
  (parent: Place): Given =>
  (name) => {
    const { ours, theirs, live } = fieldOf(parent, name);
    return ours || theirs ? live : undefined;
  };

const after =
  (parent: Place): Given =>
  (name) => {
    const { wanted, theirs, live } = fieldOf(parent, name);
    return wanted ?? (theirs && live);
  };

/** The fields that must go with this apply, so that the server works them out anew. */
export const outdatedIn = (kind: SomeKind, root: Place): Place[] =>
  derivationsOf(kind).flatMap(({ parent, field, from, isAlias }) =>
    placesAt(root, parent.split('.'))
      .filter((place) => isObject(place.wanted) && !equal(from(before(place)), from(after(place))))
      .flatMap((place) => placesAt(place, field.split('.')))
      .filter(({ wanted, live, ours, theirs }) => wanted == null && live != null && (theirs ? isAlias : !ours)),
  );

const ipFamilyPolicyOf = (given: Given): unknown =>
  given('ipFamilyPolicy') ?? (isOnlyAName(given) ? 'RequireDualStack' : 'SingleStack');

/**
 * The input to send. Two fields of a Service come back from the old one when they are missing. The IP family policy
 * can be named instead. Nothing asks for an address in place of `None`, so that is refused here. So is the reverse,
 * at which the server hangs up if the Service is to be dual-stack.
 */
export function withKeptFieldsReset(kind: SomeKind, root: Place): Input {
  const [wanted, spec] = [root.wanted as Input, fieldOf(root, 'spec')];
  const [was, will] = [before(spec), after(spec)];
  if (resourceName(kind) !== 'services' || will('type') === 'ExternalName') return wanted;
  const address = fieldOf(spec, 'clusterIP').live;
  if (address && isHeadless(was) !== isHeadless(will) && (address === 'None') !== isHeadless(will)) {
    const [field, message] = ['spec.clusterIPs[0]', 'may not change to or from None'];
    const { name } = (root.live as KubeObject).metadata;
    const causes = [{ reason: 'FieldValueInvalid', field, message }];
    throw new ApiError(`Service "${name}" is invalid: ${field}: ${message}`, 422, 'Invalid', undefined, causes);
  }
  const policy = ipFamilyPolicyOf(will);
  return policy === ipFamilyPolicyOf(was) ? wanted : (withValueAt(wanted, ['spec', 'ipFamilyPolicy'], policy) as Input);
}
