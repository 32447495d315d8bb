import type { JsonObject } from '../../../runtime/diff/json.js';
import { valueAt } from '../../../runtime/diff/path.js';
import type { Location } from '../../../runtime/tooling/yaml/audit.js';

const NAMES: Record<string, string> = {
  items: '[]',
  additionalProperties: '.*',
  additionalPrinterColumns: '.printerColumns',
  'x-kubernetes-validations': '.rules',
  'x-kubernetes-list-map-keys': '.listKeys',
  schema: '',
  openAPIV3Schema: '',
  subresources: '',
};

/** A place in a CRD as its `defineCrd` has it, such as `v1.spec.ports[].name`. There is no line to give. */
export function pathInDefinition(manifest: JsonObject, location: Location): string {
  const isInVersion = location[1] === 'versions' && location.length > 2;
  let path = isInVersion ? String(valueAt(manifest, [...location.slice(0, 3), 'name'])) : '';
  const steps = location.slice(isInVersion ? 3 : location[0] === 'spec' ? 1 : 0);
  for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
    if (typeof step === 'number') path += `[${step}]`;
    else path += step === 'properties' ? `.${steps.shift() ?? step}` : (NAMES[step] ?? `.${step}`);
  }
  return path.replace(/^\./, '');
}
