import { messageWithCauses } from '../../common/errors.js';
import { formatDuration, LONGEST_TIMER, settlesWithin } from '../../common/time.js';
import { SecretValues } from '../../handlers/secret-values.js';
import { withoutUrlPasswords } from '../../kube/redaction.js';
import type { Logger } from '../../telemetry/log.js';
import { type ReadKey, readKey } from './key.js';

/** A client of a frozen server may never close, and must not keep the operator from stopping. */
const CLOSING_LIMIT = 3000;

interface Rules {
  open(key: unknown): unknown;
  close(value: unknown): unknown;
  readonly idle: number;
}

/** The run of a handler that asks for a value. */
interface Holder {
  readonly signal: AbortSignal | undefined;
  readonly secrets: Pick<SecretValues, 'addTexts'>;
  atEnd(release: () => void): void;
}

interface Entry {
  readonly key: ReadKey;
  readonly value: Promise<unknown>;
  readonly holders: Set<unknown>;
  isOpen: boolean;
  idleTimer?: NodeJS.Timeout;
}

/** The values of one `shared` in one running operator. */
export class Pool {
  readonly #entries = new Map<string, Entry>();
  readonly #closing = new Set<Promise<unknown>>();
  #isClosed = false;

  constructor(
    private readonly rules: Rules,
    private readonly log: Logger,
  ) {}

  async use(given: unknown, { signal, secrets, atEnd }: Holder): Promise<unknown> {
    signal?.throwIfAborted();
    const key = readKey(given);
    secrets.addTexts(key.credentials);
    const entry = this.#entries.get(key.id) ?? this.#open(key, given);
    clearTimeout(entry.idleTimer);
    // By its secrets a run is known, so a daemon that asks without end holds the value once.
    if (!entry.holders.has(secrets)) atEnd(() => this.#release(entry, secrets));
    entry.holders.add(secrets);
    if (entry.isOpen) return entry.value;

    const opening = entry.value.catch((error) => {
      // The error stays as it is, for the handler to tell by its class or code. It may quote any part of the key.
      secrets.addTexts(key.texts);
      throw error;
    });
    await settlesWithin(opening, Infinity, signal);
    // It may hang for ever, and runs that overlap would never all have left it. So the next begins another.
    if (!entry.isOpen) this.#forget(entry);
    signal?.throwIfAborted();
    return opening;
  }

  /** What a run still holds is closed when that ends. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const entry of this.#entries.values()) if (entry.holders.size === 0) this.#close(entry);
    if (!(await settlesWithin(Promise.all(this.#closing), CLOSING_LIMIT)))
      this.log.warn(`A shared client has not closed within ${formatDuration(CLOSING_LIMIT)}, and is left as it is`);
  }

  #open(key: ReadKey, given: unknown): Entry {
    const value = (async () => this.rules.open(given))();
    const entry: Entry = { key, value, holders: new Set(), isOpen: false };
    this.#entries.set(key.id, entry);
    value.then(
      () => (entry.isOpen = true),
      () => this.#forget(entry),
    );
    return entry;
  }

  #release(entry: Entry, holder: unknown): void {
    entry.holders.delete(holder);
    if (entry.holders.size > 0) return;
    if (this.#isClosed || !entry.isOpen || this.#entries.get(entry.key.id) !== entry) this.#close(entry);
    else entry.idleTimer = setTimeout(() => this.#close(entry), Math.min(this.rules.idle, LONGEST_TIMER)).unref();
  }

  #forget(entry: Entry): void {
    if (this.#entries.get(entry.key.id) === entry) this.#entries.delete(entry.key.id);
  }

  #close(entry: Entry): void {
    clearTimeout(entry.idleTimer);
    this.#forget(entry);
    const closing = entry.value
      .then(this.rules.close, () => {})
      .catch((error) => this.#warn(error, entry.key))
      .finally(() => this.#closing.delete(closing));
    // Nothing waits for an open that was given up.
    if (entry.isOpen) this.#closing.add(closing);
  }

  #warn(error: unknown, { texts }: ReadKey): void {
    const secrets = new SecretValues();
    secrets.addTexts(texts);
    this.log.warn(`A shared client failed to close: ${withoutUrlPasswords(secrets.hide(messageWithCauses(error)))}`);
  }
}
