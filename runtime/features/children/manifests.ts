// What `applyAll` makes of its input before it writes anything.
import { UserError } from '../../common/errors.js';
import { isObject, type JsonObject } from '../../diff/json.js';
import type { Rendered } from '../../handlers/context.js';
import { isBuiltIn } from '../../kube/built-in.js';
import type { Input } from './child.js';

/** What others need comes before them. All kinds that are not named here come at the `*`. */
const ORDER = [
  'Namespace CustomResourceDefinition PriorityClass StorageClass RuntimeClass IngressClass',
  'ResourceQuota LimitRange NetworkPolicy ServiceAccount Role ClusterRole PersistentVolume',
  'Secret ConfigMap PersistentVolumeClaim RoleBinding ClusterRoleBinding Service PodDisruptionBudget',
  'Pod ReplicationController ReplicaSet Deployment StatefulSet DaemonSet Job CronJob',
  '*',
  // Until their Pods run, these would refuse the requests for the others.
  'APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicyBinding MutatingAdmissionPolicyBinding',
].map((stage) => stage.split(' '));

function stageOf(manifest: Rendered): number {
  const at = (name: string): number => ORDER.findIndex((stage) => stage.includes(name));
  return isBuiltIn(manifest) && at(manifest.kind) >= 0 ? at(manifest.kind) : at('*');
}

/** The items in groups that are applied one after the other. */
export const inStages = <T extends { readonly manifest: Rendered }>(items: readonly T[]): T[][] =>
  ORDER.map((_, stage) => items.filter(({ manifest }) => stageOf(manifest) === stage)).filter(({ length }) => length);

/** The objects in YAML texts, objects, lists of either, and `List`s. No error quotes a value. */
export async function manifestsIn(given: unknown): Promise<(Rendered & Input)[]> {
  // As from a renderer that has failed. With `prune`, all children would go.
  if (typeof given === 'string' ? given.trim() === '' : !isObject(given) && !Array.isArray(given))
    throw new UserError('applyAll was given nothing. It takes YAML or objects, or [] if there are to be none');
  const found: (Rendered & Input)[] = [];
  const take = (value: unknown, place: () => string): void => {
    if (value === null || value === undefined) return;
    const items = isObject(value) && /List$/.test(String(value.kind)) && 'items' in value ? (value.items ?? []) : value;
    if (!Array.isArray(items)) found.push(checked(value, place));
    else for (const [position, item] of items.entries()) take(item, () => `${place()}, item ${position + 1}`);
  };
  const parts: unknown[] = [given].flat(Infinity);
  for (const [position, part] of parts.entries()) {
    const name = parts.length > 1 ? `input ${position + 1} of applyAll` : 'the input of applyAll';
    if (typeof part !== 'string') take(part, () => name);
    else {
      // Only now, since the parser takes time and memory.
      const { documentsIn, placeOf } = await import('../../tooling/yaml/documents.js');
      for (const document of documentsIn(name, part)) take(document.value, () => placeOf(document, []));
    }
  }
  return found;
}

function checked(value: unknown, place: () => string): Rendered & Input {
  const { apiVersion, kind, metadata } = isObject(value) ? value : ({} as JsonObject);
  const needed = { apiVersion, kind, 'metadata.name': isObject(metadata) && metadata.name };
  const [lacking] = Object.entries(needed).find(([, text]) => typeof text !== 'string' || text === '') ?? [];
  if (lacking) throw new UserError(`${place()}: a manifest needs a text as its ${lacking}`);
  // A template leaves `labels:` or `namespace: ""` where it has nothing to say.
  const said = Object.entries(metadata as JsonObject).filter(([, part]) => part !== null && part !== '');
  const text = JSON.stringify({ ...(value as JsonObject), metadata: Object.fromEntries(said) }, (_, part) =>
    // Such a number is then refused as in any other request, unless the server would round it too.
    typeof part === 'bigint' ? Number(part) : part,
  );
  return JSON.parse(text);
}
