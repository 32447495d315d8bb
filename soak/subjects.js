// The objects under test: a custom resource, whose state is in its status, and a built-in kind, whose state is external.
import { defineKind } from '../lib/runtime/index.js';
import { ConfigMap } from '../lib/runtime/k8s/index.js';

export const OPERATOR = 'soak';
export const FINALIZER = 'soak.opgen.dev/finalizer';
export const namespaces = { home: 'soak-home', subjects: 'soak', children: 'soak-children' };
export const labels = { soak: 'subject' };

export const Gadget = defineKind({
  group: 'soak.example.com',
  version: 'v1',
  kind: 'Gadget',
  plural: 'gadgets',
  namespaced: true,
  statusSubresource: true,
  own: true,
});

export const subjects = [
  { kind: Gadget, store: 'status', body: 'spec' },
  { kind: ConfigMap, store: 'external', body: 'data' },
];

const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const schema = { openAPIV3Schema: { type: 'object', properties: { spec: open, status: open } } };

export const manifests = [
  ...Object.values(namespaces).map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
  {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${Gadget.plural}.${Gadget.group}` },
    spec: {
      group: Gadget.group,
      scope: 'Namespaced',
      names: { kind: Gadget.kind, plural: Gadget.plural },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
    },
  },
];

/** `rev` rises with each edit by the driver, `echo` with each by a handler, and `size` goes to and fro. */
export function versionOf(object) {
  const { rev, echo = 0, size } = object?.spec ?? object?.data ?? {};
  return object && { rev: Number(rev), echo: Number(echo), size: Number(size) };
}

export const childName = ({ metadata }) => `${metadata.name}-${metadata.uid.slice(0, 8)}`;
