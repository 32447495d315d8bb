import { Args, Flags } from '@oclif/core';

/** Which operator, and where. In a project they default to what src/operator.ts says. */
export const operatorFlags = {
  name: Flags.string({ summary: "the operator's name; needed outside its project", env: 'OPGEN_NAME' }),
  'home-namespace': Flags.string({ summary: 'the namespace of its Lease and state', env: 'OPGEN_HOME_NAMESPACE' }),
  prefix: Flags.string({ summary: 'the domain of its finalizer and annotations', env: 'OPGEN_PREFIX' }),
  kubeconfig: Flags.string({ summary: 'the kubeconfig file', env: 'OPGEN_KUBECONFIG' }),
  context: Flags.string({ summary: 'the kubeconfig context', env: 'OPGEN_CONTEXT' }),
};

export const objectFlags = {
  ...operatorFlags,
  namespace: Flags.string({ char: 'n', summary: "by default the context's for KIND/NAME, and all for KIND" }),
};

export const objectsArgument = (required: boolean) =>
  Args.string({ description: 'KIND/NAME for one object, or KIND for all of them', required });
