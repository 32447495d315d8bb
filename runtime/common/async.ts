import { setMaxListeners } from 'node:events';
import { Line } from './line.js';

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** A controller whose signal many may listen to without Node's leak warning. */
export function sharedAbort(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

const abortListeners = new WeakMap<AbortSignal, Set<(reason: unknown) => void>>();

/** The listeners to add to and delete from, for a signal that outlives many of them. An EventTarget is slow at that. */
export function listenersOf(signal: AbortSignal): Set<(reason: unknown) => void> {
  const known = abortListeners.get(signal);
  if (known) return known;
  const listeners = new Set<(reason: unknown) => void>();
  abortListeners.set(signal, listeners);
  signal.addEventListener('abort', () => {
    for (const listener of listeners) listener(signal.reason);
  });
  return listeners;
}

/** Runs at most `bound` tasks at once, in the order given. */
export function limiter(bound: number): <T>(task: () => T | Promise<T>) => Promise<T> {
  const waiting = new Line<() => void>();
  let free = bound;
  return async (task) => {
    if (free > 0) free--;
    else await new Promise<void>((resolve) => waiting.add(resolve));
    try {
      return await task();
    } finally {
      const next = waiting.take();
      if (next) next();
      else free++;
    }
  };
}

/** Runs `task` one call at a time. Calls made while it runs share one further run. */
export function coalesced(task: () => Promise<void>): () => Promise<void> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<void> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return task();
    });
    last = next.catch(() => {});
    return next;
  };
}
