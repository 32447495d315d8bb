// An object that goes without the finalizer leaves nothing behind. So the active replica says in its Lease which
// deletions it has dealt with, and the next one sees to the rest.
import { isLater, versionBefore } from '../kube/object.js';
import type { Checkpoint } from '../peering/checkpoints.js';
import type { Span } from '../watch/store.js';
import type { Handover } from './types.js';

/** An object left the cache after one resourceVersion, and by another. A relist leaves a wide span. */
export interface Deletion extends Span {
  readonly uid: string;
}

/** Whether the replica that wrote the checkpoint had dealt with the deletion by then. */
export function handoverOf({ uid, after, by }: Deletion, checkpoint: Checkpoint | undefined): Handover {
  if (!checkpoint) return 'unknown';
  if (checkpoint.pending?.includes(uid) || !isLater(checkpoint.version, after)) return 'unhandled';
  return isLater(by, checkpoint.version) ? 'unknown' : 'handled';
}

/** What a term has found on the Lease about one object. */
export interface Takeover {
  readonly checkpoint: Checkpoint | undefined;
  readonly isFinal: boolean;
  readonly isStateOnObject: boolean;
}

/**
 * A replica that is killed may have got past its last checkpoint. Only the state on an object's very last version can
 * then tell what is left to do.
 */
export function handoverAtTakeover(deletion: Deletion | undefined, takeover: Takeover | undefined): Handover {
  if (!deletion || !takeover) return deletion ? 'unhandled' : 'unknown';
  const { checkpoint, isFinal, isStateOnObject } = takeover;
  const handover = handoverOf(deletion, checkpoint);
  const hasLastState = isStateOnObject && deletion.after === versionBefore(deletion.by);
  const isSure = isFinal && !isLater(checkpoint?.unsureUntil ?? deletion.after, deletion.after);
  return handover === 'unhandled' && !isSure && !hasLastState ? 'unknown' : handover;
}

/** Whether a replica that is not active must remember a deletion, in case it becomes so. */
export const keepsEntry = (deletion: Deletion, checkpoint: Checkpoint | undefined, isLedByAnother: boolean): boolean =>
  checkpoint ? handoverOf(deletion, checkpoint) !== 'handled' : !isLedByAnother;
