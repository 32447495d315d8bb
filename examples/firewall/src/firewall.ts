// The client of a firewall outside the cluster. Both calls are safe to repeat.
export interface Rule {
  description: string;
  ports: string[];
  sources: string[];
}

async function send(method: string, id: string, signal: AbortSignal, rule?: Rule): Promise<void> {
  const { FIREWALL_URL } = process.env;
  if (!FIREWALL_URL) throw new Error('FIREWALL_URL is not set');
  const response = await fetch(`${FIREWALL_URL}/rules/${id}`, { method, signal, body: rule && JSON.stringify(rule) });
  const text = await response.text();
  const isAlreadyGone = method === 'DELETE' && response.status === 404;
  if (!response.ok && !isAlreadyGone) throw new Error(`The firewall answered ${response.status}: ${text}`);
}

export const putRule = (id: string, rule: Rule, signal: AbortSignal) => send('PUT', id, signal, rule);

export const deleteRule = (id: string, signal: AbortSignal) => send('DELETE', id, signal);
