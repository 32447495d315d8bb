import { messageOf } from '../../common/errors.js';
import type { Host } from '../../handlers/host.js';
import type { KubeObject } from '../../kube/object.js';
import type { Form, Forms } from '../../state/form.js';
import { mapForms, type State } from '../../state/state.js';
import { logFor } from '../../telemetry/log.js';
import { converterOf } from './convert.js';
import { Deadline } from './deadline.js';

/** What the API server gives a conversion webhook. */
const TIMEOUT = 30_000;

/** State that was written under another apiVersion, with its forms in the object's. The API server never converts those. */
export async function withConvertedForms(
  host: Host,
  crd: string,
  state: State,
  object: KubeObject,
  forms: Forms,
): Promise<State> {
  const convert = converterOf(host, crd);
  const converted = new Map<Form, Form>();
  mapForms(state.handlers, (form) => {
    converted.set(form, form);
    return form;
  });
  for (const form of converted.keys()) {
    const earlier = { ...form, ...forms.handled(form, object), apiVersion: state.apiVersion };
    try {
      const result = await convert(earlier, object.apiVersion, {
        deadline: new Deadline(TIMEOUT),
        standIns: new Map(),
      });
      converted.set(form, forms.of(result as unknown as KubeObject));
    } catch (error) {
      logFor(host.log, object).warn(`Its handlers may get \`old\` as ${state.apiVersion} had it: ${messageOf(error)}`);
    }
  }
  return { ...state, handlers: mapForms(state.handlers, (form) => converted.get(form) ?? form) };
}
