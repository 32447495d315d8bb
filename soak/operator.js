// One replica: node --expose-gc operator.js JOURNAL NAME SEED [flags]. Its handlers write down all that they do.
import { setTimeout as sleep } from 'node:timers/promises';
import { resolveSettings, settingsFromFlags } from '../lib/runtime/common/settings.js';
import { definitionOf } from '../lib/runtime/handlers/definition.js';
import { defineOperator, on, TemporaryError } from '../lib/runtime/index.js';
import { ConfigMap } from '../lib/runtime/k8s/index.js';
import { startOperator } from '../lib/runtime/start.js';
import { openJournal } from './journal.js';
import { chanceOf } from './random.js';
import { childName, Gadget, labels, namespaces, OPERATOR, subjects, versionOf } from './subjects.js';

const [journal, name, seed, ...flags] = process.argv.slice(2);
const append = openJournal(journal);
let [terms, runs] = [0, 0];
let replica;
const termNow = () => `${name}/${terms}`;
const write = (type, fields) => append(type, { process: name, term: termNow(), ...fields });
/** The runs that have ended, until the runtime reports them. */
const unreported = new Map();

/** Wraps a handler so that it is recorded, takes some time, and now and then fails. */
const recorded = (handler, work) => async (context) => {
  const { object, old, signal, attempt } = context;
  const { uid, namespace } = object.metadata;
  const about = { term: termNow(), run: `${name}#${++runs}` };
  const to = versionOf(object);
  write('start', { ...about, uid, handler, from: versionOf(old), to });

  const chance = (of) => chanceOf(seed, object.metadata.name, to.rev, handler, of);
  const steps = {};
  const tools = {
    pause: () => sleep(chance('time') ** 3 * 200, undefined, { signal }),
    mayFail() {
      if (attempt === 1 && chance('failure') < 0.15) throw new TemporaryError('as planned');
      if (attempt <= 2 && chance('failure') > 0.95) throw new Error('as planned');
    },
    async step(id) {
      steps[id] = await context.step(id, () => {
        write('step', { ...about, step: id });
        return about.run;
      });
    },
  };
  let outcome = 'failed';
  try {
    await work(context, tools);
    outcome = 'returned';
  } finally {
    write('end', { ...about, outcome: signal.aborted ? 'aborted' : outcome, steps });
    if (!signal.aborted) unreported.set(`${object.kind} ${namespace}/${object.metadata.name} ${handler}`, about);
  }
};

function handlersOf({ kind, store, body }) {
  const options = (id) => ({ id: `${id}-${store}`, labels, backoff: { min: '100ms', max: '1s' } });
  const inSteps = async (_, { step, pause, mayFail }) => {
    await step('first');
    await pause();
    mayFail();
  };
  return {
    provision: on.create(
      kind,
      options('provision'),
      recorded('provision', async (context, tools) => {
        await inSteps(context, tools);
        await tools.step('second');
        if (kind === Gadget) context.patch({ status: { provisioned: true } });
      }),
    ),
    resize: on.field(
      kind,
      { ...options('resize'), field: [body, 'size'] },
      recorded('resize', async ({ object, patch }, { pause, mayFail }) => {
        await pause();
        mayFail();
        patch({ [body]: { echo: object[body].rev } });
      }),
    ),
    follow: on.update(kind, options('follow'), recorded('follow', inSteps)),
    cleanUp: on.delete(kind, options('cleanUp'), recorded('cleanUp', inSteps)),
    notice: on.event(kind, { id: `notice-${store}`, labels }, ({ type, object }) => {
      const { uid, resourceVersion } = object.metadata;
      if (type === 'DELETED' && replica.gate.isActive) write('noticed', { uid, resourceVersion });
    }),
  };
}

// The child is in another namespace, so it is the operator that must delete it.
const mirror = on.reconcile(
  Gadget,
  { id: 'mirror-status', owns: [ConfigMap], backoff: { min: '100ms', max: '1s' } },
  recorded('mirror', async ({ object, children, patch }, { mayFail }) => {
    const { size } = object.spec;
    // Not at rest, when the Event for the failure would be a write.
    if (object.status?.size !== size) mayFail();
    const metadata = { name: childName(object), namespace: namespaces.children };
    await children.apply(ConfigMap, { metadata, data: { size } });
    patch({ status: { size } });
  }),
);

function logSink({ level, msg, kind, object, handler, stack }) {
  if (msg.startsWith('Active as')) {
    terms++;
    unreported.clear();
    write('active');
    process.send({ active: true });
  } else if (msg.startsWith('Stopped handling')) {
    write('lost', { msg });
    process.send({ active: false });
  }
  if (/^(Succeeded|Attempt \d+ failed)/.test(msg)) {
    const key = `${kind} ${object} ${handler.split('-')[0]}`;
    if (unreported.has(key) && replica.gate.isActive) write('settled', unreported.get(key));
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
replica = await startOperator(definition, resolveSettings(definition.settings, {}, settingsFromFlags(flags)), {
  logSink,
});
process.on('message', (request) => {
  if (request === 'stop') return replica.handle.stop().then(() => process.exit(0));
  globalThis.gc();
  write('heap', { bytes: process.memoryUsage().heapUsed });
});
process.send({ healthPort: replica.handle.ports.health });
