// A handler's input as it is sent: with the ties to its owner, and a mark that says what was asked for.
import { digest } from '../../common/names.js';
import { clone, cloneParsed, isObject, type JsonObject, overlay, put } from '../../diff/json.js';
import { asApplied } from '../../kube/apply.js';
import { resourceName } from '../../kube/kind.js';
import { isApplyBy, managedFieldsOf } from '../../kube/managed-fields.js';
import type { KubeObject } from '../../kube/object.js';
import { asksIn, type ChildMark, saysTheSame, withAsk } from './asks.js';
import type { Author, Child, Input } from './child.js';
import { type Binding, type Maker, nameOf, tied } from './claims.js';
import { covers } from './covers.js';
import { keepsEnsuredKeys } from './data.js';
import { hasShapeOf, isBorneOut } from './earlier-marks.js';
import { isChildAnnotation, isWrittenOn, placeOf, placeOfMark } from './marks.js';

export interface Wanted {
  readonly manifest: Input;
  /** Of all that is asked for, a Secret's values too, so it stays in memory. */
  readonly digest: string;
  /** Whether this apply takes the place of the handler's `ensure`, whose fields then go. */
  readonly replacesEnsure: boolean;
  /** Whether the child has the mark that this apply would give it. */
  readonly isMarked: boolean;
  /** Whether the child shows that the handler's last apply asked for the same. */
  isAppliedTo(live: KubeObject): boolean;
}

function sorted(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(sorted);
  const copy: JsonObject = {};
  for (const key of Object.keys(value).sort()) put(copy, key, sorted((value as JsonObject)[key]));
  return copy;
}

/** Of plain JSON, in which the order of keys does not count. */
export const digestOf = (value: unknown): string => digest(JSON.stringify(sorted(value)));

export const makerOf = ({ handler, object: { metadata } }: Author): Maker => ({
  resource: resourceName(handler.kind),
  name: metadata.name,
  namespace: metadata.namespace,
  uid: metadata.uid,
});

/** The handler's mark on the child, unless that was copied from another object, and the annotation for it. */
export function liveMarkOf({ prefix, handler }: Author, live: KubeObject | undefined): ReturnType<typeof placeOfMark> {
  const { key, mark } = placeOfMark(live, prefix, resourceName(handler.kind), handler.id);
  return { key, mark: live && mark && isWrittenOn(live, mark) ? mark : undefined };
}

/** The handler's mark once this call is in it. */
export function markAfter(child: Child, live: ChildMark | undefined, replacesEnsure = false): ChildMark {
  const { handler, siblings } = child.author;
  const maker = makerOf(child.author);
  const [of, ensure] = [nameOf(maker), child.input ? undefined : true] as const;
  // An `ensure` has the say once, as over the content, unless it says otherwise.
  const earlier = ensure && live ? asksIn(live).find((ask) => ask.ensure && ask.of === of) : undefined;
  const keep = (child.keep ?? earlier?.keep) || undefined;
  const ask = { of, uid: maker.uid, ensure, keep, disposable: child.disposable || undefined };
  const beside = siblings.flatMap(({ id, type }) => (type === 'reconcile' ? id : []));
  // Once written they stay, so that a new handler costs no write of every child.
  const mark = live ?? { by: handler.id, of, uid: maker.uid, beside: beside.length > 0 ? beside : undefined };
  const own = (!live || !ensure) && { type: handler.type, adopt: live?.adopt || child.adopt || undefined };
  return withAsk({ ...mark, ...own, at: placeOf(child.kind.kind, child.ref) }, !live, ask, replacesEnsure);
}

/** The input without what would say that the child is another object, whose metadata the handler has handed on. */
function ownPartOf(child: Child, input: Input): Input {
  const { apiVersion, kind, metadata = {}, ...content } = asApplied(child.kind, clone(input));
  const { labels, finalizers, ownerReferences } = metadata;
  const annotations =
    metadata.annotations &&
    Object.fromEntries(Object.entries(metadata.annotations).filter(([key]) => !isChildAnnotation(key)));
  return { ...content, metadata: { labels, annotations, finalizers, ownerReferences } };
}

function manifestOf(
  child: Child,
  { metadata = {}, ...content }: Input,
  binding: Binding,
  mark: [string, string],
): Input {
  const { finalizers, ...given } = metadata;
  const annotations = { ...given.annotations, [mark[0]]: mark[1] };
  const ties = tied({ ...given, annotations }, child.ref, child.owner, child.author.prefix, binding);
  return { ...content, metadata: cloneParsed({ ...child.ref, finalizers, ...ties }) };
}

/** What `ensure` creates. */
export const ensuredOf = (child: Child, input: Input, binding: Binding): Input =>
  manifestOf(child, ownPartOf(child, input), binding, [
    liveMarkOf(child.author, undefined).key,
    JSON.stringify(markAfter(child, undefined)),
  ]);

/** What `apply` sends. `isEnsured` says that the same run has ensured the child. */
export function wantedOf(
  child: Child,
  given: Input,
  live: KubeObject | undefined,
  binding: Binding,
  isEnsured: boolean,
): Wanted {
  const { author } = child;
  const input = ownPartOf(child, given);
  const { key, mark: liveMark } = liveMarkOf(author, live);
  const liveText = live?.metadata.annotations?.[key] ?? '';

  const hasOldShape = hasShapeOf(liveMark, input);
  const hasApplied = live && managedFieldsOf(live)?.some((entry) => isApplyBy(entry, author.managers.fieldManager));
  // An upgrade must restart no Pod, so there the first apply that counts is the first with other fields.
  const isFirst = liveMark?.shape === undefined ? !hasApplied : !hasOldShape;
  const isEnsuredForAnother =
    liveMark && asksIn(liveMark).some(({ ensure, uid }) => ensure && uid !== author.object.metadata.uid);
  const replacesEnsure =
    isFirst &&
    author.handler.type === 'reconcile' &&
    !isEnsured &&
    !isEnsuredForAnother &&
    !(live && keepsEnsuredKeys(live));

  const next = markAfter(child, liveMark, replacesEnsure);
  // The stored digests are of these fields, in this order.
  const { by, of, uid, type, keep, adopt, beside } = next;
  const whole = manifestOf(child, input, binding, [key, JSON.stringify({ by, of, uid, type, keep, adopt, beside })]);
  const manifestWith = (text: string): Input => overlay(whole, { metadata: { annotations: { [key]: text } } });
  const common = { digest: digestOf(whole), replacesEnsure };
  if (liveMark && hasOldShape && isBorneOut(liveMark, next, live, manifestWith(liveText))) {
    const manifest = manifestWith(liveText);
    return { ...common, manifest, isMarked: true, isAppliedTo: (object) => covers(object, manifest) };
  }
  // A digest would let a weak password be guessed, so a Secret's values are compared instead.
  const data = resourceName(child.kind) === 'secrets' && isObject(input.data) ? input.data : undefined;
  const applied = data ? digestOf({ ...whole, data: Object.keys(data).sort() }) : common.digest;
  const mark = { ...next, applied, shape: hasOldShape ? next.shape : undefined };
  const isMarked = saysTheSame(liveMark, mark);
  const text = isMarked ? liveText : JSON.stringify(mark);
  const evidence = { metadata: { annotations: { [key]: text } }, ...(data && { data }) };
  return { ...common, manifest: manifestWith(text), isMarked, isAppliedTo: (object) => covers(object, evidence) };
}
