import { Flags } from '@oclif/core';
import { settingTable } from '../../runtime/common/settings.js';

/** The operator's own flags, for the commands that run one. The runtime checks their values. */
export const settingFlags = Object.fromEntries(
  Object.values(settingTable).map(({ flag, help: summary, type }) => {
    const options = { summary, helpGroup: 'operator' };
    if (type === 'boolean') return [flag, Flags.boolean(options)];
    return [flag, type === 'list' ? Flags.string({ ...options, multiple: true }) : Flags.string(options)];
  }),
);

/** Parsed flags as the arguments that a built operator takes. */
export function operatorArguments(flags: Record<string, unknown>): string[] {
  return Object.keys(settingFlags).flatMap((flag) =>
    [flags[flag] ?? []].flat().map((value) => (value === true ? `--${flag}` : `--${flag}=${value}`)),
  );
}
