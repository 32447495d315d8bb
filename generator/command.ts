import { type Interfaces, Command as OclifCommand } from '@oclif/core';
import { UserError } from '../runtime/common/errors.js';

/** The base of every command: bad input ends in one message on stderr and exit status 1, with no stack trace. */
export abstract class Command extends OclifCommand {
  /** Progress and warnings go to stderr, so that stdout holds results alone. */
  protected readonly report = (message: string): void => this.logToStderr('%s', message);

  protected override async catch(error: Interfaces.CommandError): Promise<unknown> {
    // By name too: the user's project may have loaded another copy of the class.
    if (!(error instanceof UserError) && error.name !== 'UserError') return super.catch(error);
    this.report(`Error: ${error.message}`);
    return this.exit(1);
  }
}
