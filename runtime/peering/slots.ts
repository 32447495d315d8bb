import { crc32 } from 'node:zlib';

/** With sharding, the objects are divided into so many slots, and each slot has one replica. */
export const SLOTS = 64;

/** By name and not by uid: an object that is made again must wait for the cleanup of its namesake, on one replica. */
export const slotOf = (key: string): number => crc32(key) % SLOTS;

/** Undefined stands for all of them, as without sharding. */
export type Slot = number | undefined;

export class BySlot<T> extends Map<Slot, T> {
  /** For the object with this key. */
  of(key: string): T | undefined {
    return this.get(undefined) ?? (this.size > 0 ? this.get(slotOf(key)) : undefined);
  }
}
