import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap } from '../lib/runtime/k8s/index.js';
import { resourceOf } from '../lib/runtime/kube/api.js';
import { hasCode } from '../lib/runtime/kube/api-error.js';
import { labels, namespaces, subjects } from './subjects.js';

const namespace = namespaces.subjects;

/** How often each is chosen, beside the others. */
const weights = { edit: 6, resize: 4, burst: 2, put: 3, delete: 2, 'put and delete': 1, 'damage a child': 1 };

/** The other clients of the cluster. Each name has one object at a time, and a new one when that has gone. */
export class Workload {
  counts = Object.fromEntries(['create', ...Object.keys(weights)].map((name) => [name, 0]));
  #slots;

  constructor({ client, api, write }, random, size) {
    Object.assign(this, { client, api, write, random });
    this.#slots = Array.from({ length: size }, (_, n) => ({ ...subjects[n % 2], name: `item-${n}`, rev: 0, size: 0 }));
  }

  async fill() {
    for (const slot of this.#slots) await this.#create(slot);
  }

  async churn(perSecond, signal) {
    const choices = Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
    // A few objects get much of the traffic, so that edits meet handlers that are still running.
    const hot = this.#slots.slice(0, 10);
    const round = [];
    for (let next = Date.now(); !signal.aborted; next += 1000 / perSecond) {
      if (round.length === 0) round.push(...this.random.shuffled(choices));
      const [action, slot] = [round.pop(), this.random.pick(this.random.below(4) ? this.#slots : hot)];
      await this.#act(action, slot);
      for (const empty of this.#slots) if (!empty.object && Date.now() > empty.freeAt) await this.#create(empty);
      await sleep(Math.max(next - Date.now(), 0));
    }
  }

  async clear() {
    for (const slot of this.#slots) if (slot.object) await this.#delete(slot);
  }

  async #act(action, slot) {
    if (!slot.object) return;
    if (action === 'edit' || action === 'resize') await this.#edit(slot, action === 'resize');
    if (action === 'burst') for (const resizes of [true, false, true]) await this.#edit(slot, resizes);
    if (action.startsWith('put')) await this.#put(slot);
    if (action.endsWith('delete')) await this.#delete(slot);
    if (action === 'damage a child' && !(await this.#damageChild(slot))) return;
    this.counts[action]++;
  }

  #next(slot, resizes) {
    if (resizes) slot.size = (slot.size + 1 + (slot.rev % 2)) % 3;
    return { rev: String(++slot.rev), size: String(slot.size) };
  }

  async #create(slot) {
    const input = { metadata: { name: slot.name, namespace, labels }, [slot.body]: this.#next(slot, false) };
    try {
      slot.object = await this.api.create(slot.kind, input);
      this.counts.create++;
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      slot.freeAt = Date.now() + 500;
    }
  }

  async #edit(slot, resizes) {
    await this.api.patch(slot.kind, slot.object.metadata, { [slot.body]: this.#next(slot, resizes) });
  }

  /** As `kubectl replace` does, it drops the finalizers, the annotations and the status. */
  async #put(slot) {
    const { kind, name, body } = slot;
    const path = `${await resourceOf(this.client, kind).collectionPath(namespace)}/${name}`;
    const change = this.#next(slot, slot.rev % 3 === 0);
    for (;;) {
      const { metadata, status, ...object } = await this.api.get(kind, { name, namespace });
      object.metadata = { name, namespace, labels, resourceVersion: metadata.resourceVersion };
      Object.assign(object[body], change);
      try {
        return await this.client.request({ method: 'PUT', path, body: object });
      } catch (error) {
        if (!hasCode(error, 409)) throw error;
      }
    }
  }

  async #delete(slot) {
    this.write('delete', { uid: slot.object.metadata.uid });
    await this.api.delete(slot.kind, slot.object.metadata);
    slot.object = undefined;
    slot.freeAt = 0;
  }

  /** False if there is none. */
  async #damageChild({ rev }) {
    const children = await this.api.list(ConfigMap, { namespace: namespaces.children });
    const child = this.random.pick(children);
    if (!child) return false;
    if (rev % 2) return this.api.delete(ConfigMap, child.metadata);
    return this.api
      .patch(ConfigMap, child.metadata, { data: { size: 'damaged' } })
      .catch((error) => (hasCode(error, 404) ? false : Promise.reject(error)));
  }
}
