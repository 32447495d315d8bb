import { pino } from 'pino';
import type { Settings } from '../common/settings.js';
import { withoutValuesOf } from '../kube/api-error.js';
import { type KubeObject, keyOf } from '../kube/object.js';

export type LogFields = Readonly<Record<string, unknown>>;

export interface Logger {
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
  /** A logger that adds these fields to every line. */
  child(fields: LogFields): Logger;
}

/** One line of the log. */
export interface LogRecord extends LogFields {
  readonly level: string;
  readonly time: string;
  readonly msg: string;
}

const colours: Record<string, number> = { debug: 90, info: 32, warn: 33, error: 31 };

export function formatRecord({
  level,
  time,
  msg,
  operator,
  kind,
  object,
  handler,
  stack,
  ...fields
}: LogRecord): string {
  const paint = (colour: number | undefined, text: string): string =>
    process.stderr.isTTY && !process.env.NO_COLOR ? `\x1b[${colour}m${text}\x1b[0m` : text;
  const subject = [kind, object, handler].filter(Boolean).join(' ');
  const rest = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const head = `${paint(90, time.slice(11, 23))} ${paint(colours[level], level.toUpperCase().padEnd(5))}`;
  return `${head} ${subject && paint(36, `[${subject}] `)}${msg}${paint(90, rest.join(''))}\n${stack ? `${paint(90, String(stack))}\n` : ''}`;
}

// pino's own children serialise their fields at once, which most handler runs would never use.
class FieldLogger implements Logger {
  constructor(
    private readonly target: pino.Logger,
    private readonly fields: LogFields,
    private readonly subject?: KubeObject,
  ) {}

  readonly debug = (message: string, fields?: LogFields): void => this.#write('debug', message, fields);
  readonly info = (message: string, fields?: LogFields): void => this.#write('info', message, fields);
  readonly warn = (message: string, fields?: LogFields): void => this.#write('warn', message, fields);
  readonly error = (message: string, fields?: LogFields): void => this.#write('error', message, fields);

  child(fields: LogFields, subject = this.subject): Logger {
    return new FieldLogger(this.target, { ...this.fields, ...fields }, subject);
  }

  #write(level: 'debug' | 'info' | 'warn' | 'error', message: string, fields: LogFields = {}): void {
    if (!this.target.isLevelEnabled(level)) return;
    const redacted = (value: unknown): unknown =>
      this.subject && typeof value === 'string' ? withoutValuesOf(this.subject, value) : value;
    const safe = Object.entries(fields).map(([key, value]) => [key, redacted(loggable(value))]);
    this.target[level]({ ...this.fields, ...Object.fromEntries(safe) }, '%s', redacted(message));
  }
}

/** A logger whose lines name the object, and never show its values if it is a Secret. */
export const logFor = (log: Logger, object: KubeObject, handler?: string): Logger =>
  (log as FieldLogger).child({ kind: object.kind, object: keyOf(object.metadata), handler }, object);

function loggable(value: unknown): unknown {
  if (value instanceof Error) return value.stack ?? value.message;
  const { kind, metadata } = (value ?? {}) as { kind?: unknown; metadata?: { name?: string } };
  return kind === 'Secret' ? `Secret ${metadata?.name} [redacted]` : value;
}

/** Logs to standard error, or to `sink` if there is one. `mixin` is asked for further fields at each line. */
export function createLogger(
  { name, logLevel, logFormat }: Pick<Settings, 'name' | 'logLevel' | 'logFormat'>,
  sink?: (record: LogRecord) => void,
  mixin?: () => LogFields,
): Logger {
  const write = (line: string): void => {
    if (sink) sink(JSON.parse(line));
    else process.stderr.write(logFormat === 'json' ? line : formatRecord(JSON.parse(line)));
  };
  const options = {
    level: logLevel,
    mixin,
    base: { operator: name },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  return new FieldLogger(pino(options, { write }), {});
}
