import { pathToFileURL } from 'node:url';
import { UserError } from '../../runtime/common/errors.js';
import type { OperatorModule } from '../bundle/bundle.js';

/** What to show of an error from the user's code: its stack down to where it leaves the project, or our own message. */
export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.name === 'UserError' || !error.stack) return error.message;
  return error.stack.replace(/\n {4}at .*(node:internal|node_modules\/opgen\/|\/generator\/|@oclif).*/g, '');
}

export async function loadOperator(bundle: string): Promise<OperatorModule> {
  try {
    return await import(pathToFileURL(bundle).href);
  } catch (error) {
    throw new UserError(explain(error));
  }
}
