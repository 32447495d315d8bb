import { BoundedMap } from '../common/bounded-map.js';
import { withoutSecrets } from './api-error.js';

/** `request` is the method and path that first drew the warning. */
export type OnWarning = (text: string, request: string) => void;

/** The texts of an answer's Warning headers, which Node joins with commas and reads as Latin-1. */
const warningsIn = (header: string): string[] =>
  [
    ...Buffer.from(header, 'latin1')
      .toString()
      .matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g),
  ].map(([, text = '']) => text.replace(/\\(.)/g, '$1'));

/** Passes each warning on once: a deprecated kind draws the same one with every request. A webhook's may quote `secrets`. */
export function warningReporter(onWarning: OnWarning) {
  const seen = new BoundedMap<string, true>(1000);
  return (header: string, request: string, secrets: readonly unknown[]): void => {
    for (const warning of warningsIn(header)) {
      const text = secrets.reduce<string>(withoutSecrets, warning);
      const isNew = !seen.delete(text);
      // Set again, so that one that keeps coming is the last to be forgotten.
      seen.set(text, true);
      if (isNew) onWarning(text, request);
    }
  };
}
