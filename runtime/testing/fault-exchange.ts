import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Fault, ProxiedRequest, Rule } from './fault-rules.js';

export type Interruption = 'close' | 'expire' | 'reset' | 'stall';

/** One request on its way through the fault proxy. */
export class Exchange {
  /** Whether it is a watch that the server has accepted, and that we have not ended. */
  streaming = false;
  private stalled = false;

  constructor(
    readonly request: { -readonly [Key in keyof ProxiedRequest]: ProxiedRequest[Key] },
    readonly rules: Rule[],
    private readonly response: ServerResponse,
    private readonly reset: () => void,
  ) {}

  async run(forward: () => Promise<IncomingMessage>): Promise<void> {
    const rules = [...this.rules];
    for (const rule of rules) {
      if ('delay' in rule.fault || ('hold' in rule.fault && rule.fault.hold === 'request')) await rule.wait();
    }
    if (!this.request.open) return;
    const fault = rules.map((rule) => rule.fault).find(endsRequest);
    if (fault && 'stall' in fault) return;
    if (fault && 'status' in fault) return this.answer(fault);
    if (fault && 'reset' in fault && fault.reset === 'request') return this.reset();
    if (fault && 'end' in fault) {
      this.writeHead(200, { 'content-type': 'application/json' });
      return this.interrupt(fault.end);
    }

    const answer = await forward();
    // Read below; an error before then must not go unhandled.
    answer.on('error', () => {});
    for (const rule of rules) if ('hold' in rule.fault && rule.fault.hold === 'response') await rule.wait();
    if (fault) return this.reset();
    const { connection, 'keep-alive': _, 'transfer-encoding': __, ...headers } = answer.headers;
    this.writeHead(answer.statusCode ?? 502, headers);
    if (this.request.verb === 'watch' && answer.statusCode === 200) await this.relayEvents(answer);
    else await pipeline(answer, this.response);
  }

  interrupt(how: Interruption): void {
    if (how === 'stall') {
      this.stalled = true;
      return;
    }
    this.streaming = false;
    if (how === 'reset') this.reset();
    else if (how === 'close') this.response.end();
    else this.response.end(`${JSON.stringify({ type: 'ERROR', object: statusBody(410) })}\n`);
  }

  private async relayEvents(answer: IncomingMessage): Promise<void> {
    this.response.flushHeaders();
    this.streaming = true;
    let delivered: Promise<unknown> = Promise.resolve();
    const inTurn = (deliver: () => void) => {
      const waits = this.rules.filter((rule) => rule.slowsEvents).map((rule) => rule.wait());
      delivered = Promise.all([delivered, ...waits]).then(() => this.streaming && !this.stalled && deliver());
    };
    // Whole lines only, so that an injected event never lands inside another. Other encodings pass as they come.
    const byLine = answer.headers['content-type']?.includes('json') && !answer.headers['content-encoding'];
    let partial: Buffer[] = [];
    try {
      for await (const chunk of answer as AsyncIterable<Buffer>) {
        const end = byLine ? chunk.lastIndexOf('\n') + 1 : chunk.length;
        if (end > 0) {
          const events = Buffer.concat([...partial, chunk.subarray(0, end)]);
          partial = [];
          inTurn(() => this.response.write(events));
        }
        partial.push(chunk.subarray(end));
      }
      inTurn(() => this.interrupt('close'));
    } catch {
      inTurn(() => this.interrupt('reset'));
    }
  }

  private answer({ status, body = statusBody(status), headers }: Extract<Fault, { status: number }>): void {
    this.response.setHeader('content-type', typeof body === 'string' ? 'text/plain' : 'application/json');
    this.writeHead(status, headers);
    this.response.end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  private writeHead(status: number, headers?: IncomingMessage['headers']): void {
    this.request.status = status;
    this.response.writeHead(status, headers);
  }
}

/** Only one such fault can strike a request. */
export const endsRequest = (fault: Fault): boolean => !('delay' in fault || 'lag' in fault || 'hold' in fault);

function statusBody(code: number): object {
  const reasons: Record<number, string> = { 410: 'Expired', 422: 'Invalid', 500: 'InternalError', 504: 'Timeout' };
  const reason = reasons[code] ?? STATUS_CODES[code]?.replaceAll(' ', '');
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', message: 'injected by the fault proxy', reason, code };
}
