import { posix } from 'node:path';
import { type Base, descriptorOf, type Image, type ImageConfig, mediaTypes } from './oci.js';
import type { Store } from './store.js';
import type { Layer } from './tarball.js';

export const appFolder = 'app';

/** In a Pod of 512Mi, Node chooses 1 MiB, and spends a tenth of an operator's CPU on collecting that. */
export const youngGeneration = '--max-semi-space-size=8';

/** How the base starts Node, if its configuration says. */
export function nodeOf({ config }: ImageConfig): string | undefined {
  return [config?.Entrypoint?.[0], config?.Cmd?.[0]].find((program) => program && posix.basename(program) === 'node');
}

/** Puts the same layers on each base. */
export async function assemble(bases: Base[], added: Layer[], created: Date, store: Store): Promise<Image> {
  const variants: Image['variants'] = [];
  for (const base of bases) {
    const { os, architecture, variant, rootfs, history, config: inherited } = base.config;
    const platform = { architecture, os, variant };
    const step = { created: created.toISOString(), created_by: 'opgen build' };
    const config = await store.addJson(
      {
        created: step.created,
        ...platform,
        config: {
          // A number, so that Kubernetes can check runAsNonRoot.
          User: '65532:65532',
          Env: [...(inherited?.Env ?? []).filter((entry) => !entry.startsWith('NODE_ENV=')), 'NODE_ENV=production'],
          Entrypoint: [nodeOf(base.config) ?? 'node', youngGeneration, `/${appFolder}/operator.mjs`],
          WorkingDir: `/${appFolder}`,
          StopSignal: 'SIGTERM',
        },
        rootfs: { type: 'layers', diff_ids: [...rootfs.diff_ids, ...added.map(({ diffId }) => diffId)] },
        // A history must account for every layer, or be absent.
        history: history?.length ? [...history, ...added.map(() => step)] : undefined,
      },
      mediaTypes.config,
    );
    const layers = [...base.layers, ...added.map(({ blob }) => blob)];
    const manifest = await store.addJson(
      {
        schemaVersion: 2,
        mediaType: mediaTypes.manifest,
        config: descriptorOf(config),
        layers: layers.map(descriptorOf),
        annotations: base.annotations,
      },
      mediaTypes.manifest,
    );
    variants.push({ platform, manifest: { ...manifest, platform }, config, layers });
  }
  const [only, second] = variants;
  if (only && !second) return { root: only.manifest, variants };
  const manifests = variants.map(({ manifest }) => descriptorOf(manifest));
  const root = await store.addJson({ schemaVersion: 2, mediaType: mediaTypes.index, manifests }, mediaTypes.index);
  return { root, variants };
}
