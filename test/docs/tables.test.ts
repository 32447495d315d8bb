// Each table of the reference has all that the code has, and nothing else.
import { basename } from 'node:path';
import Registry from 'prom-client/lib/registry.js';
import { expect, test, vi } from 'vitest';
import { settingFlags } from '../../generator/dev/setting-flags.js';
import { operatorFlags } from '../../generator/operate/flags.js';
import { settingTable } from '../../runtime/common/settings.js';
import { prometheusMetrics } from '../../runtime/features/monitoring/prometheus.js';
import { filesUnder, read } from './pages.js';

/** The cells of the table whose first column has that title. */
function rowsOf(page: string, title: string): string[][] {
  const [table] = new RegExp(`^\\| ${title} +\\|.*?\\n(?!\\|)`, 'ms').exec(read(`docs/reference/${page}.md`));
  const lines = table.trim().split('\n').slice(2);
  return lines.map((line) => line.split(/(?<!\\)\|/).slice(1, -1));
}

const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, name]) => name);
/** The first word of each piece of code. */
const namesIn = (cell: string) => found(cell, /`([^` ]+)[^`]*`/g);
const firstColumn = (page: string, title: string) => rowsOf(page, title).flatMap(([cell]) => namesIn(cell));
const sorted = (names: string[]) => [...new Set(names)].sort();
const sourceOf = (files: string[]) => files.map(read).join('\n');
const runtime = sourceOf(
  filesUnder('runtime', '.ts').filter((path) => !/^runtime\/(k8s|testing|tooling)\//.test(path)),
);

test('commands and their flags', async () => {
  const flagsOf = (table: object) => Object.keys(table).map((flag) => `--${flag}`);
  const rows = rowsOf('commands', 'command');
  const firstToOperate = rows.findIndex(([cell]) => namesIn(cell).includes('status'));
  const documented = rows.flatMap(([commands, flags], row) => {
    const shared = /\bsettings\b/.test(flags) ? settingFlags : row >= firstToOperate ? operatorFlags : {};
    return namesIn(commands).map((command) => [command, sorted([...namesIn(flags), ...flagsOf(shared)])]);
  });

  const actual = filesUnder('generator/commands', '.ts').map(async (path) => {
    const { flags = {} } = (await import(`../../generator/commands/${basename(path, '.ts')}.ts`)).default;
    return [basename(path, '.ts'), sorted(flagsOf(flags))];
  });
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(await Promise.all(actual)));
});

test('settings', () => {
  const documented = rowsOf('commands', 'in code').map(([name, flag]) => namesIn(name + flag).join(' '));
  const actual = Object.entries(settingTable).map(([name, { flag }]) => `${name} --${flag}`);
  expect(sorted(documented)).toEqual(sorted(actual));
});

test('metrics and their labels', () => {
  const documented = rowsOf('monitoring', 'name').flatMap(([names, labels]) =>
    namesIn(names).map((name) => [name, namesIn(labels)]),
  );
  using register = vi.spyOn(Registry.prototype, 'registerMetric');
  prometheusMetrics(vi.fn());
  const actual = register.mock.calls.map(([{ name, labelNames }]) => [name.replace(/^opgen_/, ''), labelNames]);
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(actual));
});

test('Events', () => {
  // These are the reasons of a refusal's causes, and of conditions.
  const notOfEvents = /^(FieldValue|(Deleting|Failed|Reconciled|Waiting)$)/;
  const actual = found(runtime, /(?:\breason: |#warn\()([^,}\n]*)/g).flatMap((value) => found(value, /'([A-Z]\w+)'/g));
  expect(sorted(firstColumn('monitoring', 'reason'))).toEqual(sorted(actual.filter((name) => !notOfEvents.test(name))));
});

test('alerts', () => {
  const actual = found(read('generator/chart/alerts.ts'), /\brule\(\s*'(\w+)'/g);
  expect(sorted(firstColumn('monitoring', 'alert'))).toEqual(sorted(actual));
});
