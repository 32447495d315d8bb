const MIB = 1024 * 1024;

export const YAML_LIMITS = {
  /** Of one file, URL or standard input. */
  bytes: 64 * MIB,
  /** What the aliases of one file may expand to. */
  aliasBytes: 16 * MIB,
  depth: 256,
} as const;

export const mebibytes = (bytes: number): string => `${bytes / MIB} MiB`;
