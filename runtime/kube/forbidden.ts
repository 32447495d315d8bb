const DENIAL =
  /User "system:serviceaccount:[^"]+" cannot (\w+) resource "([^"]+)" in API group "([^"]*)" (in the namespace "[^"]+"|at the cluster scope)/;

/** Adds, to RBAC's refusal of a ServiceAccount, the rule that it lacks and how to get that. */
export function withMissingRule(message: string): string {
  const [, verb, resource, group, where] = DENIAL.exec(message) ?? [];
  if (!where) return message;
  return (
    `${message}. The missing RBAC rule is { apiGroups: ["${group}"], resources: ["${resource}"], verbs: ["${verb}"] } ${where}. ` +
    'Run opgen generate; if deploy/operator/rbac.yaml still lacks it, add it to permissions in defineOperator'
  );
}

export const isMissingRule = (message: string): boolean => DENIAL.test(message);
