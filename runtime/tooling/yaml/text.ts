import { UserError } from '../../common/errors.js';

/** The text of a file in UTF-8 or UTF-16, with `\n` at the end of each line however it was saved. */
export function decode(name: string, bytes: Buffer): string {
  // Without a byte order mark, the zero byte of an ASCII character gives UTF-16 away.
  const encoding =
    bytes[0] === 0xff || bytes[1] === 0 ? 'utf-16le' : bytes[0] === 0xfe || bytes[0] === 0 ? 'utf-16be' : 'utf-8';
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const line = new TextDecoder(encoding).decode(bytes).split('\ufffd', 1)[0]?.split('\n').length;
    throw new UserError(`${name}:${line}: this is neither UTF-8 nor UTF-16 text. Save the file as UTF-8.`);
  }
  if (text.includes('\r')) text = text.replace(/\r+\n|\r/g, '\n');
  // Files that were joined together keep a mark at the start of each.
  return text.includes('\ufeff') ? text.replace(/^\ufeff+/gm, '') : text;
}
