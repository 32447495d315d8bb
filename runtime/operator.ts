import { checkSettings, resolveSettings, type Settings, type SettingsInput } from './common/settings.js';
import { define, type OperatorConfig, withDefinition } from './handlers/definition.js';

export interface StartOptions extends SettingsInput {
  /** Stops the operator when aborted. */
  readonly signal?: AbortSignal | undefined;
}

export interface OperatorHandle {
  readonly settings: Settings;
  /** The ports that it got, where it serves them. */
  readonly ports: { readonly health: number | undefined; readonly webhook: number | undefined };
  /** Whether this replica is the one that handles objects. */
  readonly isActive: boolean;
  /** Settles when the operator has stopped. It rejects if that did not go cleanly. */
  readonly done: Promise<void>;
  stop(): Promise<void>;
}

export interface Operator {
  /** Runs it in this process. Options beat `OPGEN_*` variables, which beat the definition. */
  start(options?: StartOptions): Promise<OperatorHandle>;
}

export function defineOperator(config: OperatorConfig): Operator {
  const definition = define(config);
  const start = async ({ signal, ...overrides }: StartOptions = {}): Promise<OperatorHandle> => {
    const settings = resolveSettings(definition.settings, process.env, checkSettings(overrides, 'start()'));
    throw new Error(`${settings.name} ${signal}`);
  };
  return withDefinition({ start }, definition);
}
