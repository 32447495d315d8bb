/** A piece of work that gets a span. None of it may be a value from an object. */
export type Work =
  | {
      readonly type: 'handler';
      readonly id: string;
      readonly cause: string;
      readonly kind?: string;
      readonly object?: { readonly name: string; readonly namespace?: string };
      readonly attempt?: number;
    }
  | { readonly type: 'step'; readonly id: string; readonly key: string | undefined }
  | { readonly type: 'request'; readonly method: string; readonly path: string; readonly isWatch: boolean }
  | {
      readonly type: 'review';
      readonly webhook: string;
      readonly request: Readonly<Record<string, unknown>>;
      readonly headers: object;
    };

/** How work has ended that did not throw. A number is an HTTP status. */
export type Ending = { readonly outcome: string | number; readonly error?: unknown };

/** Calls `call` at once, in a span. It gets the id of the trace, if that is recorded. */
export type Trace = <T>(
  work: Work,
  call: (traceId?: string) => T,
  endingOf?: (result: Awaited<T>) => Ending,
) => T | Promise<Awaited<T>>;

export const untraced: Trace = (_, call) => call();
