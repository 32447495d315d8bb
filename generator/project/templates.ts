import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Handlebars from 'handlebars';
import { expression } from '../emit/literals.js';

/** The folder of the running copy of opgen, whether this file is in its lib/ or is the source. */
export const OPGEN_ROOT = fileURLToPath(
  new URL(import.meta.url.endsWith('.ts') ? '../..' : '../../..', import.meta.url),
);

const handlebars = Handlebars.create();
// A CRD's text reaches code through this helper alone.
handlebars.registerHelper('literal', (value: unknown) => expression(value));

const compiled = new Map<string, Handlebars.TemplateDelegate>();

export function render(name: string, values: object = {}): string {
  const source = () => readFileSync(join(OPGEN_ROOT, 'templates', `${name}.hbs`), 'utf8');
  const template = compiled.get(name) ?? handlebars.compile(source(), { noEscape: true, strict: true });
  compiled.set(name, template);
  return template(values);
}
