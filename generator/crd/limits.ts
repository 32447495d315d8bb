const MIB = 1024 * 1024;

/** Far above what an API server stores: it refuses a CRD of more than about 1.5 MB. */
export const LIMITS = {
  /** Of one file, URL or standard input. */
  bytes: 64 * MIB,
  /** What the aliases of one file may expand to. */
  aliasBytes: 16 * MIB,
  yamlDepth: 256,
  schemaDepth: 64,
  /** In all versions of one CRD. */
  schemaNodes: 100_000,
  downloadSeconds: 60,
} as const;

export const mebibytes = (bytes: number): string => `${bytes / MIB} MiB`;
