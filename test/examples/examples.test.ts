import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { rulesOf } from '../deploy/project.js';
import { sized } from '../support/size.js';
import { lacks } from '../support/tools.js';
import { copyExample, examplesFolder } from './example.js';

/** What each example may do outside its home namespace, Events aside. */
const rules = {
  cronjob: [
    'mutatingwebhookconfigurations[cronjob.opgen.dev]: get list watch patch',
    'validatingwebhookconfigurations[cronjob.opgen.dev]: get list watch patch',
    'jobs: get list watch create patch delete',
    'cronjobs: get list watch patch',
    'cronjobs/finalizers: update',
    'cronjobs/status: patch',
  ],
  firewall: ['services: get list watch patch'],
  'mesh-injector': [
    'configmaps: get list watch',
    'mutatingwebhookconfigurations[mesh-injector.opgen.dev]: get list watch patch',
    'deployments: list watch patch',
  ],
  postgres: [
    'secrets: get list watch create patch delete',
    'postgresdatabases: get list watch patch',
    'postgresdatabases/finalizers: update',
    'postgresdatabases/status: patch',
    'postgresroles: get list watch patch',
    'postgresroles/finalizers: update',
    'postgresroles/status: patch',
    'postgresservers: get list watch patch',
    'postgresservers/finalizers: update',
    'postgresservers/status: patch',
  ],
  valkey: [
    'persistentvolumeclaims: list',
    'pods: get list watch',
    'pods/eviction: create',
    'pods/exec: get create',
    'secrets: get list watch create patch delete',
    'services: get list watch create patch delete',
    'statefulsets: get list watch create patch delete',
    'valkeybackups: get list watch patch',
    'valkeybackups/finalizers: update',
    'valkeybackups/status: patch',
    'valkeys: get list watch patch',
    'valkeys/finalizers: update',
    'valkeys/status: patch',
    'servicemonitors: get list watch create patch delete',
    'poddisruptionbudgets: get list watch create patch delete',
  ],
  'web-app': [
    'configmaps: get list watch',
    'secrets: get list watch create patch delete',
    'services: get list watch create patch delete',
    'deployments: get list watch create patch delete',
    'webapps: get list watch patch',
    'webapps/finalizers: update',
    'webapps/status: patch',
  ],
};
const examples = readdirSync(examplesFolder).filter((name) => !name.includes('.'));

test.for(examples)('%s generates, type-checks and passes its tests', async (name, { skip }) => {
  const { root, run } = copyExample(name);
  expect(await run('opgen/bin/opgen.js', 'generate')).not.toMatch(/Warning|Note/);
  const clusterWide = rulesOf(root).flatMap((rule) => /^\* (?!events)(.*)/.exec(rule)?.[1] ?? []);
  expect(clusterWide).toEqual(rules[name]);
  await run('typescript/bin/tsc');
  // The last two also run on the node.
  if (sized(['cronjob', 'valkey', 'web-app'], []).includes(name)) return;
  skip(name === 'postgres' && lacks('initdb', 'postgres'), 'PostgreSQL is not on PATH');
  await run('vitest/vitest.mjs', 'run');
});
