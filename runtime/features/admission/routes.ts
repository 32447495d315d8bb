import type { Host } from '../../handlers/host.js';
import { conversionRoute } from './convert.js';
import type { Route } from './http.js';
import { configurationKinds, conversionPath, convertedCrds, reviewPath } from './manifests.js';
import { allowAll, reviewRoute } from './review.js';
import { type Configuration, standInFor } from './rollout.js';
import { reviewers } from './scaling.js';

/**
 * Finds the route at a path. Behind the Service, where `configurationOf` is given, calls also come for the webhooks of
 * another release. This one has no objection to those, unless it has the handler under another name.
 */
export function routerOf(
  host: Host,
  configurationOf: ((kind: string | undefined) => Configuration | undefined) | undefined,
): (path: string) => Route | undefined {
  const { handlers } = host.definition;
  const routes = new Map<string, Route>();
  for (const handler of reviewers(handlers, 'validate', 'mutate'))
    routes.set(reviewPath(handler), reviewRoute(host, handler));
  for (const crd of convertedCrds(host.definition)) routes.set(conversionPath(crd), conversionRoute(host, crd));

  function foreignRoute(path: string): Route | undefined {
    const [type, kind] = Object.entries(configurationKinds).find(([type]) => path.startsWith(`/${type}/`)) ?? [];
    if (!configurationOf || !type) return undefined;
    const standIn = standInFor(path, configurationOf(kind?.kind), reviewers(handlers, type));
    return standIn ? routes.get(reviewPath(standIn)) : allowAll;
  }

  return (path) => routes.get(path) ?? foreignRoute(path);
}
