// Watches the API server directly, and writes down what really became of the objects and of the operator's state.
import { gunzipSync } from 'node:zlib';
import { Secret } from '../lib/runtime/k8s/index.js';
import { resourceOf } from '../lib/runtime/kube/api.js';
import { subjectOf } from '../lib/runtime/progress/external.js';
import { decodeState } from '../lib/runtime/progress/state.js';
import { FINALIZER, namespaces, OPERATOR, subjects, versionOf } from './subjects.js';

/** The facts about a state that the checks go by. */
function summaryOf(text) {
  const byName = Object.entries(decodeState(text).handlers).map(([id, progress]) => [id.split('-')[0], progress]);
  const { provision, resize, follow, cleanUp } = Object.fromEntries(byName);
  const steps = byName.flatMap(([, { attempt }]) => Object.entries(attempt?.steps ?? {}));
  return {
    done: { provision: !provision, cleanUp: cleanUp?.done },
    baselines: { resize: versionOf(resize?.from), follow: versionOf(follow?.from) },
    steps: steps.map(([step, [run]]) => `${run} ${step}`),
  };
}

/** Resolves once it is watching, with a promise that rejects if it misses anything before `signal` is aborted. */
export async function witness(client, write, signal) {
  const latest = new Map();
  const writeIfNew = (type, uid, fields) => {
    const text = JSON.stringify(fields);
    if (latest.get(`${type} ${uid}`) !== text) write(type, { uid, ...fields });
    latest.set(`${type} ${uid}`, text);
  };
  const onSubject = (store) => (type, object) => {
    const { uid, name, resourceVersion, finalizers, deletionTimestamp } = object.metadata;
    const isHeld = Boolean(deletionTimestamp && finalizers?.includes(FINALIZER));
    writeIfNew('seen', uid, { name, store, version: versionOf(object), isHeld });
    const state = object.status?.opgen?.[OPERATOR];
    if (state) writeIfNew('stored', uid, summaryOf(state));
    if (type === 'DELETED') write('gone', { uid, resourceVersion });
  };
  const onSecret = (type, secret) => {
    const text = gunzipSync(Buffer.from(secret.data.state, 'base64')).toString();
    if (type !== 'DELETED') writeIfNew('stored', subjectOf(secret).uid, { external: true, ...summaryOf(text) });
  };
  const watches = [
    ...subjects.map(({ kind, store }) => [kind, namespaces.subjects, onSubject(store)]),
    [Secret, namespaces.home, onSecret],
  ];

  const running = [];
  for (const [kind, namespace, onEvent] of watches) {
    const path = await resourceOf(client, kind).collectionPath(namespace);
    let { resourceVersion } = (await client.request({ path })).metadata;
    const onItem = ({ type, object }) => {
      if (type === 'ERROR') throw new Error(`The soak's own watch of ${path} failed: ${object.message}`);
      resourceVersion = object.metadata.resourceVersion;
      onEvent(type, object);
    };
    const watch = async () => {
      for (;;) {
        const query = { watch: true, resourceVersion, timeoutSeconds: 600 };
        await client.stream({ path, query, signal }, 700_000, () => {}, onItem);
      }
    };
    running.push(watch().catch((error) => signal.aborted || Promise.reject(error)));
  }
  return { ended: Promise.all(running) };
}
