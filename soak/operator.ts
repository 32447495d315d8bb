// One replica: node --expose-gc operator.js JOURNAL NAME SEED [flags]. Its handlers write down all that they do.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../runtime/common/errors.js';
import { resolveSettings, settingsFromFlags } from '../runtime/common/settings.js';
import { definitionOf } from '../runtime/handlers/definition.js';
import {
  type ChangeContext,
  type Context,
  defineOperator,
  type Handler,
  on,
  TemporaryError,
} from '../runtime/index.js';
import { ConfigMap, Secret } from '../runtime/k8s/index.js';
import { type KubeObject, keyOf } from '../runtime/kube/object.js';
import type { Term } from '../runtime/peering/gate.js';
import { BySlot } from '../runtime/peering/slots.js';
import { startOperator } from '../runtime/start.js';
import type { LogRecord } from '../runtime/telemetry/log.js';
import { type HandlerName, openJournal, type ReplicaLines } from './journal.js';
import { chanceOf } from './random.js';
import type { Message } from './replica.js';
import {
  Gadget,
  type Item,
  type ItemInput,
  labels,
  namespaces,
  OPERATOR,
  type Subject,
  subjects,
  versionOf,
} from './subjects.js';

type Change = ChangeContext<Item, ItemInput>;

interface Tools {
  pause(): Promise<void>;
  mayFail(): void;
  step(context: Change, id: string): Promise<void>;
}

const [journal = '', name = '', seed = '', ...flags] = process.argv.slice(2);
let [terms, runs, slots] = [0, 0, 0];
/** The latest, with their names in the journal. */
const latestTerms = new BySlot<{ readonly id: string; readonly term: Term }>();
const termOf = ({ metadata }: KubeObject) => latestTerms.of(keyOf(metadata));
const write = openJournal<ReplicaLines>(journal, () => ({ process: name }));
const tell = (message: Message) => process.send?.(message);
/** The runs that have ended, until the runtime reports them. */
const unreported = new Map<string, { run: string; term: Term | undefined }>();

/** Wraps a handler so that it is recorded, takes some time, and now and then fails. */
const recorded =
  <C extends Context<Item, ItemInput> & Partial<Pick<Change, 'old'>>>(
    handler: HandlerName,
    work: (context: C, tools: Tools) => Promise<void>,
  ) =>
  async (context: C) => {
    const { object, old, signal, attempt } = context;
    const { uid, namespace } = object.metadata;
    const { id = 'none', term } = termOf(object) ?? {};
    const about = { term: id, run: `${name}#${++runs}` };
    const to = versionOf(object);
    write('start', { ...about, uid, handler, from: old && versionOf(old), to });

    const chance = (of: string) => chanceOf(seed, object.metadata.name, to.rev, handler, of);
    const steps: Record<string, string> = {};
    const tools: Tools = {
      pause: () => sleep(chance('time') ** 3 * 200, undefined, { signal }),
      mayFail() {
        if (attempt === 1 && chance('failure') < 0.15) throw new TemporaryError('as planned');
        if (attempt <= 2 && chance('failure') > 0.95) throw new Error('as planned');
      },
      async step({ step }, id) {
        steps[id] = await step(id, () => {
          write('step', { ...about, step: id });
          return about.run;
        });
      },
    };
    let outcome: 'failed' | 'returned' = 'failed';
    try {
      await work(context, tools);
      outcome = 'returned';
    } finally {
      write('end', { ...about, outcome: signal.aborted ? 'aborted' : outcome, steps });
      if (!signal.aborted)
        unreported.set(`${object.kind} ${namespace}/${object.metadata.name} ${handler}`, { ...about, term });
    }
  };

function handlersOf({ kind, store, body }: Subject): Record<string, Handler> {
  const options = (id: HandlerName) => ({ id: `${id}-${store}`, labels, backoff: { min: '100ms', max: '1s' } });
  const inSteps = async (context: Change, { step, pause, mayFail }: Tools) => {
    await step(context, 'first');
    await pause();
    mayFail();
  };
  return {
    provision: on.create(
      kind,
      options('provision'),
      recorded<Change>('provision', async (context, tools) => {
        await inSteps(context, tools);
        await tools.step(context, 'second');
        if (kind === Gadget) context.patch({ status: { provisioned: true } });
      }),
    ),
    resize: on.field(
      kind,
      { ...options('resize'), field: [body, 'size'] },
      recorded<Change>('resize', async ({ object, patch }, { pause, mayFail }) => {
        await pause();
        mayFail();
        patch({ [body]: { echo: object[body]?.rev } });
      }),
    ),
    follow: on.update(kind, options('follow'), recorded('follow', inSteps)),
    cleanUp: on.delete(kind, options('cleanUp'), recorded('cleanUp', inSteps)),
    notice: on.event(kind, { id: `notice-${store}`, labels }, ({ type, object }) => {
      const { uid, resourceVersion } = object.metadata;
      const latest = termOf(object);
      if (type === 'DELETED' && latest?.term.isHeld) write('noticed', { uid, resourceVersion, term: latest.id });
    }),
  };
}

// The ConfigMap is in another namespace, so it is the operator that must delete it. Kubernetes deletes the Secret.
const mirror = on.reconcile(
  Gadget,
  { id: 'mirror-status', owns: [ConfigMap, Secret], prune: true, backoff: { min: '100ms', max: '1s' } },
  recorded<Context<Item, ItemInput>>('mirror', async ({ object, children, patch }, { mayFail }) => {
    const size = String(versionOf(object).size);
    // Not at rest, when the Event for the failure would be a write.
    if (object.status?.size !== size) mayFail();
    const metadata = { name: object.spec?.child ?? '', namespace: namespaces.children };
    await children.ensure(Secret, metadata.name, () => ({ stringData: { password: randomUUID() } }));
    await children.apply(ConfigMap, { metadata, data: { size } });
    patch({ status: { size } });
  }),
);

function logSink({ level, msg, kind, object, handler, stack }: LogRecord): void {
  if (msg.startsWith('Stopped handling')) write('lost', { msg });
  if (/^(Succeeded|Attempt \d+ failed)/.test(msg)) {
    const key = `${kind} ${object} ${String(handler).split('-')[0]}`;
    const about = unreported.get(key);
    if (about?.term?.isHeld) write('settled', { run: about.run });
    unreported.delete(key);
  }
  if (!/^Succeeded|as planned$/.test(msg)) write('log', { level, msg, object, handler, stack });
}

process.on('disconnect', () => process.exit(1));
const definition = definitionOf(
  defineOperator({
    name: OPERATOR,
    homeNamespace: namespaces.home,
    namespaces: [namespaces.subjects, namespaces.children],
    handlers: [...subjects.map(handlersOf), { mirror }],
  }),
);
const replica = await startOperator(definition, resolveSettings(definition.settings, {}, settingsFromFlags(flags)), {
  logSink,
});
const begin = replica.manager.begin.bind(replica.manager);
replica.manager.begin = (begun) => {
  for (const term of begun) {
    const id = `${name}/${++terms}`;
    latestTerms.set(term.slot, { id, term });
    write('active', { term: id, slot: term.slot });
  }
  begin(begun);
};
setInterval(() => {
  if (slots === replica.gate.slots) return;
  ({ slots } = replica.gate);
  tell({ slots });
}, 20);
replica.handle.done.then(
  () => process.exit(0),
  (error) => process.stderr.write(messageOf(error), () => process.exit(1)),
);
process.on('message', (request) => {
  if (request === 'stop') return void replica.handle.stop();
  globalThis.gc?.();
  write('heap', { bytes: process.memoryUsage().heapUsed });
});
tell({ healthPort: replica.handle.ports.health });
