import { UserError } from '../../common/errors.js';
import {
  isUnsafeInteger,
  mayHoldUnsafeInteger,
  roundingRefusal,
  unsafeIntegerPaths,
} from '../../diff/unsafe-integers.js';

/** A string, which is passed over, or a number. */
const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export interface ExactJson {
  readonly value: unknown;
  /** The numbers in `value` that stand for integers which JavaScript cannot hold. */
  readonly standIns: ReadonlyMap<number, string>;
  /** Writes the integers that came in with all their digits. */
  stringify(value: unknown): string;
}

/**
 * Kubernetes has 64-bit integers, which JavaScript rounds. One that a handler only moves or leaves alone must go back
 * as it came, so each gets a nearby number of its own to stand for it.
 */
export function parseExactly(text: string): ExactJson {
  const rounded = JSON.parse(text);
  const digitsOf = new Map<number, string>();
  if (!mayHoldUnsafeInteger(text)) return { value: rounded, standIns: digitsOf, stringify: JSON.stringify };
  const standIns = new Map<string, number>();
  /** The last stand-in given out for each rounded value, so that a run of close integers is not searched again. */
  const lastNear = new Map<number, number>();

  const standInFor = (token: string): string => {
    const near = Number(token);
    if (!/^-?\d{16,19}$/.test(token) || !isUnsafeInteger(near)) return token;
    let standIn = standIns.get(token);
    if (standIn === undefined) {
      standIn = lastNear.get(near) ?? near;
      // Away from the nearer end of the range, so that it is still known for an unsafe integer.
      while (digitsOf.has(standIn)) standIn *= Math.abs(near) < 2 ** 62 ? 1 + Number.EPSILON : 1 - Number.EPSILON;
      digitsOf.set(standIn, token);
      standIns.set(token, standIn);
      lastNear.set(near, standIn);
    }
    return String(standIn);
  };
  return {
    value: JSON.parse(text.replace(tokens, standInFor)),
    standIns: digitsOf,
    stringify: (value) => JSON.stringify(value).replace(tokens, (token) => digitsOf.get(Number(token)) ?? token),
  };
}

/** Of the unsafe integers in what a handler has made, only those that came with the request can be written exactly. */
export function refuseRounded(result: unknown, standIns: ExactJson['standIns']): void {
  const paths = unsafeIntegerPaths(result, standIns);
  if (paths.length > 0) throw new UserError(roundingRefusal(paths));
}
