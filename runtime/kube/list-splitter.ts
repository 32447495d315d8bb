const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN, CLOSE] = Buffer.from('"\\[]{}');
/** Inside the List, its `items`, and one of those. */
const [LIST, ITEMS, ITEM] = [1, 2, 3];
// They pass over text several times faster than a loop. Each stops early at a string or escape that the chunk cuts off.
const REST_OF_STRING = /[^"\\]*(?:\\.[^"\\]*)*/y;
const UP_TO_BRACKET = /[^"[\]{}]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"[\]{}]*)*/y;

/**
 * Cuts the JSON of a Kubernetes List into its items as it arrives, so that no more than one is held as text. It only
 * finds their ends: `JSON.parse` judges them, and the `rest`.
 */
export class ListSplitter {
  /** The List without its items. */
  rest = '';
  #item = '';
  #depth = 0;
  #isInItems = false;
  #isInString = false;
  /** The last chunk ended with the backslash of an escape. */
  #skip = 0;

  constructor(private readonly onItem: (json: string) => void) {}

  add(chunk: string): void {
    let from = 0;
    let at = this.#skip;
    for (; at < chunk.length; at++) {
      const plain = this.#isInString ? REST_OF_STRING : UP_TO_BRACKET;
      plain.lastIndex = at;
      plain.test(chunk);
      at = plain.lastIndex;
      if (at === chunk.length) break;
      const code = chunk.charCodeAt(at);
      if (code === BACKSLASH) at++;
      else if (code === QUOTE) this.#isInString = !this.#isInString;
      else if (code === OPEN || code === OPEN_LIST) {
        if (++this.#depth === ITEMS && code === OPEN_LIST) {
          this.#isInItems = true;
          this.rest += chunk.slice(from, at + 1);
        } else if (this.#isInItems && this.#depth === ITEM) from = at;
      } else if (code === CLOSE || code === CLOSE_LIST) {
        if (--this.#depth > ITEMS || !this.#isInItems) continue;
        if (this.#depth === LIST) [this.#isInItems, from] = [false, at];
        else this.#end(chunk.slice(from, at + 1));
      }
    }
    this.#skip = at - chunk.length;
    if (!this.#isInItems) this.rest += chunk.slice(from);
    else if (this.#depth >= ITEM) this.#item += chunk.slice(from);
  }

  #end(last: string): void {
    const json = this.#item + last;
    this.#item = '';
    this.onItem(json);
  }
}
