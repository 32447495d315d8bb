import { limiter } from '../../common/async.js';
import { UserError } from '../../common/errors.js';
import type { Rendered } from '../../handlers/context.js';
import { WaitingError } from '../../handlers/failure.js';
import { resourceOf } from '../../kube/api.js';
import type { Client } from '../../kube/client.js';
import type { SomeKind } from '../../kube/kind.js';
import type { KubeObject } from '../../kube/object.js';
import { isNotReady } from './calls.js';
import { type AnyKind, type Child, idOf, titleOf } from './child.js';
import { inStages } from './manifests.js';

const AT_ONCE = 8;

/** One manifest that has passed all checks. */
export interface Planned {
  readonly manifest: Rendered;
  readonly child: Child;
  apply(): Promise<KubeObject>;
}

/** The kind of a manifest, which must be among `owns` at that very version. */
export async function kindAmong(client: Client, owns: readonly SomeKind[], manifest: Rendered): Promise<AnyKind> {
  const { apiVersion, kind: name } = manifest;
  const candidates = owns.filter((kind) => kind.apiVersion === apiVersion);
  const typed = candidates.find(({ kind }) => kind === name);
  if (typed) return typed as AnyKind;
  for (const kind of candidates)
    if (!kind.kind && (await resourceOf(client, kind).resolve()).kind === name) return kind as AnyKind;
  const namesake = owns.find(({ kind }) => kind === name);
  const advice = namesake ? `That has ${name} as ${namesake.apiVersion}` : 'Add it there';
  throw new UserError(
    `applyAll has applied nothing, since the kind of ${name} ${manifest.metadata.name} (${apiVersion}) is not in the handler's owns. ${advice}`,
  );
}

/** Gives the children in the order given. A failure ends it after that stage, and a child that is not ready does not. */
export async function applyInStages(planned: readonly Planned[]): Promise<KubeObject[]> {
  const ids = new Set<string>();
  for (const { child } of planned) {
    const id = idOf(child.kind, child.ref);
    if (ids.has(id)) {
      const title = titleOf({ kind: child.kind.kind, metadata: { ...child.ref, uid: '' } });
      throw new UserError(`applyAll has applied nothing, since it was given ${title} twice`);
    }
    ids.add(id);
  }
  const limit = limiter(AT_ONCE);
  const results = new Map<Planned, Promise<KubeObject>>();
  for (const stage of inStages(planned)) {
    for (const item of stage) results.set(item, limit(item.apply));
    // A claim may be bound only once its Pod exists, and a failed workload may be mended by what comes after it.
    for (const ended of await Promise.allSettled(stage.map((item) => results.get(item))))
      if (ended.status === 'rejected' && !(ended.reason instanceof WaitingError) && !isNotReady(ended.reason))
        throw ended.reason;
  }
  return Promise.all(planned.map((item) => results.get(item) as Promise<KubeObject>));
}
