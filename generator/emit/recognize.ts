// A CRD does not say which of Kubernetes' types it embeds. This tells from the fields.
import { own } from '../../runtime/diff/json.js';
import { PARTS, type PartType } from './k8s-parts.js';
import { type Shape, type Type, UNKNOWN } from './shapes.js';

/** With fewer fields than this, counting those inside others, a likeness may be chance. */
const FEWEST_FIELDS = 4;
/** With this many it is none, however much the CRD has left out. */
const PLENTY_OF_FIELDS = 16;
/** A shape that has this many of a type's own fields may add any number of others. */
const PLENTY_AT_ONE_LEVEL = 8;

export const partNamed = (name: string) => PARTS[name] as (typeof PARTS)[string];

/** How many fields inside a type are those of Kubernetes' type. Undefined if it is something else. */
function likenessOf(type: Type, wanted: PartType): number | undefined {
  if (type.form === 'nullable') return likenessOf(type.of, wanted);
  if (type === UNKNOWN || wanted === 'unknown') return 0;
  const isObject = type.form === 'object' || type.form === 'map';
  if (wanted === 'opgen.MetaInput') return isObject ? 0 : undefined;
  if (typeof wanted === 'string' || 'enum' in wanted) {
    const allowed = typeof wanted === 'string' ? wanted : 'string';
    const types = type.form === 'scalar' ? type.types : type.form === 'enum' ? type.values.map((it) => typeof it) : [];
    return types.some((each) => allowed.includes(each)) ? 0 : undefined;
  }
  if ('list' in wanted) return type.form === 'list' ? likenessOf(type.of, wanted.list) : undefined;
  if (!isObject) return undefined;
  return 'part' in wanted && type.form === 'object' ? compare(type.shape, wanted.part)?.inAll : 0;
}

/** The fields that a shape shares with a part. Undefined if they are few, and under two thirds of its own. */
export function compare({ members }: Shape, name: string): { here: number; inAll: number } | undefined {
  const { fields } = partNamed(name);
  let [here, inAll] = [0, 0];
  for (const { key, type } of members) {
    const wanted = own(fields, key);
    const inside = wanted === undefined ? undefined : likenessOf(type, wanted);
    if (inside !== undefined) [here, inAll] = [here + 1, inAll + 1 + inside];
  }
  return 3 * here >= 2 * members.length || here >= PLENTY_AT_ONE_LEVEL ? { here, inAll } : undefined;
}

/** The types of Kubernetes that a shape is a copy of: usually none or one, but some have the same fields. */
export function recognize(shape: Shape): string[] {
  const candidates = Object.keys(PARTS).flatMap((name) => {
    const { here = 0, inAll = 0 } = compare(shape, name) ?? {};
    if (inAll < FEWEST_FIELDS) return [];
    const share = here / Object.keys(partNamed(name).fields).length;
    return share >= 3 / 4 || (inAll >= PLENTY_OF_FIELDS && here >= FEWEST_FIELDS) ? { name, score: inAll + share } : [];
  });
  const best = Math.max(...candidates.map(({ score }) => score));
  return candidates.filter(({ score }) => score === best).map(({ name }) => name);
}
