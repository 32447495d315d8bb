import { YAML_LIMITS } from '../../runtime/tooling/yaml/limits.js';

/** Far above what an API server stores: it refuses a CRD of more than about 1.5 MB. */
export const LIMITS = {
  bytes: YAML_LIMITS.bytes,
  schemaDepth: 64,
  /** In all versions of one CRD. */
  schemaNodes: 100_000,
  downloadSeconds: 60,
} as const;
