import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

const attributesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Takes OTLP over HTTP on loopback until the test ends. `spans` has those that came as JSON. */
export async function startCollector() {
  const requests = [];
  const spans = [];
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    const body = await buffer(request);
    requests.push({ url, headers, body });
    const isJson = headers['content-type'] === 'application/json';
    for (const { resource, scopeSpans } of isJson ? JSON.parse(String(body)).resourceSpans : [])
      for (const span of scopeSpans.flatMap(({ spans }) => spans))
        spans.push({ ...span, attributes: attributesOf(span), resource: attributesOf(resource) });
    response.writeHead(200, { 'Content-Type': headers['content-type'] }).end(isJson ? '{}' : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, spans, stop };
}
