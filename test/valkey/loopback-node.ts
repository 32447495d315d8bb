// Does for one namespace what a scheduler, a kubelet and kube-proxy would. Each Pod is a process with a loopback address of its own.
import { randomInt } from 'node:crypto';
import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as k8s from 'opgen/k8s';
import { valueAt } from '../../runtime/diff/path.js';
import { createApi } from '../../runtime/kube/api.js';
import { hasCode } from '../../runtime/kube/api-error.js';
import type { Client } from '../../runtime/kube/client.js';
import { temporaryFolder } from '../../runtime/testing/leash.js';
import { isReady } from '../releases/operator.js';
import { serveNodeStreams } from '../support/node-streams.js';
import { Container } from './container.js';

const NODE = 'servers';

export async function startLoopbackNode(client: Client, namespace: string) {
  const api = createApi(client, { fieldManager: 'kubelet', namespace });
  const folder = temporaryFolder('servers');
  const newFolder = () => mkdtempSync(join(folder.path, 'v'));
  /** By the Pod's name. */
  const running = new Map<string, { uid: string; podIP: string; container: Container; isEnding?: boolean }>();
  const streams = await serveNodeStreams(
    () => '',
    (command, { name }) => running.get(name).container.exec(command),
  );
  await api.create(k8s.Node, { metadata: { name: NODE } });
  const addresses = [{ type: 'InternalIP', address: '127.0.0.1' }];
  const daemonEndpoints = { kubeletEndpoint: { Port: streams.port } };
  await api.patch(k8s.Node, { name: NODE }, { status: { addresses, daemonEndpoints } });
  const network = `127.${randomInt(64, 255)}.${randomInt(255)}`;
  let started = 0;

  async function folderOf({ persistentVolumeClaim: claim }) {
    if (!claim) return newFolder();
    const { spec, status } = (await api.get(k8s.PersistentVolumeClaim, { name: claim.claimName })) ?? {};
    if (status?.phase === 'Bound')
      return (await api.get(k8s.PersistentVolume, { name: spec.volumeName })).spec.hostPath.path;
  }

  async function variableOf(pod, { value, valueFrom: { secretKeyRef, fieldRef } = {} }) {
    if (!secretKeyRef) return value ?? valueAt(pod, fieldRef.fieldPath.split('.'));
    const secret = await api.get(k8s.Secret, secretKeyRef);
    return secret && atob(secret.data[secretKeyRef.key]);
  }

  /** Leaves the Pod pending while a volume or a Secret is missing. */
  async function start(pod) {
    const { name, uid } = pod.metadata;
    const [spec, podIP, env, mounts] = [pod.spec.containers[0], `${network}.${started + 1}`, {}, {}];
    for (const variable of spec.env) env[variable.name] = await variableOf({ ...pod, status: { podIP } }, variable);
    for (const { name, mountPath } of spec.volumeMounts)
      mounts[mountPath] = await folderOf(pod.spec.volumes.find((volume) => volume.name === name));
    if ([...Object.values(env), ...Object.values(mounts)].includes(undefined)) return;
    const body = { metadata: { name, uid }, target: { name: NODE } };
    await client.request({ method: 'POST', path: `/api/v1/namespaces/${namespace}/pods/${name}/binding`, body });
    started++;
    running.set(name, { uid, podIP, container: new Container(spec, env, mounts, newFolder()) });
    running.get(name).container.start();
  }

  async function follow(pod) {
    const { name, uid, deletionTimestamp } = pod.metadata;
    const one = running.get(name);
    if (!one) return deletionTimestamp || start(pod);
    const { container, podIP } = one;
    if (deletionTimestamp) {
      if (!one.isEnding) await container.terminate();
      one.isEnding = true;
      const body = { gracePeriodSeconds: 0, preconditions: { uid } };
      const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
      return container.isRunning || client.request({ method: 'DELETE', path, body });
    }
    if (!container.isRunning) container.start();
    const ready = await container.isReady();
    if (ready === isReady(pod) && pod.status.containerStatuses?.[0].restartCount === container.restarts) return;
    const status = {
      phase: 'Running',
      podIP,
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
      containerStatuses: [{ name: container.spec.name, ready, restartCount: container.restarts }],
    };
    await api.patch(k8s.Pod, { name }, { metadata: { uid }, status });
  }

  async function followAll() {
    const pods = await api.list(k8s.Pod, { namespace });
    for (const [name, { uid, container }] of running) {
      if (pods.some(({ metadata }) => metadata.uid === uid)) continue;
      await container.kill();
      running.delete(name);
    }
    for (const pod of pods) await follow(pod).catch((error) => hasCode(error, 404, 409) || Promise.reject(error));
  }

  let isStopped = false;
  const following = (async () => {
    for (; !isStopped; await sleep(250))
      await followAll().catch(({ message }) => console.warn(`Cannot follow the Pods: ${message}`));
  })();

  return {
    async addVolumes(count: number) {
      for (let number = 0; number < count; number++) {
        const [name, path] = [`volume-${number}`, join(folder.path, `volume-${number}`)];
        mkdirSync(path);
        const spec = { accessModes: ['ReadWriteOnce'], capacity: { storage: '100Gi' }, hostPath: { path } };
        await api.create(k8s.PersistentVolume, { metadata: { name }, spec });
      }
    },
    async reach({ spec }) {
      const pod = (await api.list(k8s.Pod, { namespace, labels: spec.selector })).find(isReady);
      if (!pod) throw new Error('The Service has no endpoint');
      return { host: pod.status.podIP, port: spec.ports[0].port };
    },
    async [Symbol.asyncDispose]() {
      isStopped = true;
      await following;
      await Promise.all([...running.values()].map(({ container }) => container.kill()));
      streams.close();
      await folder.remove();
    },
  };
}
