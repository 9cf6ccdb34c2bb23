import { boundaries } from "stepwell:engine/intl";
import { choice, type Options, refuse, toOptions } from "./options.ts";
import { languageOf, Resolved } from "./tags.ts";

interface Segment {
  segment: string;
  index: number;
  input: string;
  isWordLike?: boolean;
}

/** These scripts put no spaces between words, so finding their words takes a dictionary of megabytes. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
/** ICU also ends a word where Korean syllables begin or end. */
const HANGUL_EDGE = /(?<=[가-힣])(?![가-힣\p{M}\p{Cf}])|(?<![가-힣])(?=[가-힣])/gu;
const WORD_LIKE = /[\p{Alphabetic}\p{Nd}]|\p{Pc}{2}/u;

class Segments {
  readonly #input: string;
  readonly #words: boolean;
  readonly #boundaries: number[];

  constructor(input: string, granularity: string) {
    this.#input = input;
    this.#words = granularity === "word";
    if (this.#words && UNSPACED.test(input)) {
      refuse("finding the words of Chinese, Japanese, Thai, Lao, Khmer or Burmese", 'Use granularity: "grapheme".');
    }
    const offsets = boundaries(input, granularity);
    const edges = this.#words ? Array.from(input.matchAll(HANGUL_EDGE), ({ index }) => index) : [];
    this.#boundaries = edges.length > 0 ? [...new Set([...offsets, ...edges])].sort((a, b) => a - b) : offsets;
  }

  #at(position: number): Segment {
    const index = this.#boundaries[position] as number;
    const segment = this.#input.slice(index, this.#boundaries[position + 1]);
    const found = { segment, index, input: this.#input };
    return this.#words ? { ...found, isWordLike: WORD_LIKE.test(segment) } : found;
  }

  containing(offset?: number): Segment | undefined {
    const index = Math.trunc(Number(offset)) || 0;
    if (index < 0 || index >= this.#input.length) return undefined;
    let [low, high] = [0, this.#boundaries.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if ((this.#boundaries[middle] as number) > index) high = middle;
      else low = middle;
    }
    return this.#at(low);
  }

  *[Symbol.iterator](): Generator<Segment> {
    for (let position = 0; position < this.#boundaries.length - 1; position++) yield this.#at(position);
  }
}

export class Segmenter {
  readonly #locale: string;
  readonly #granularity: string;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    this.#locale = new Resolved(locales, options).id;
    this.#granularity = choice(options, "granularity", ["grapheme", "word", "sentence"]) ?? "grapheme";
    if (this.#granularity === "sentence" && languageOf(this.#locale) === "el") {
      refuse("the Greek rules for sentences", "Use the locale en, which does not end a sentence at a semicolon.");
    }
  }

  segment(input: unknown): Segments {
    return new Segments(`${input}`, this.#granularity);
  }

  resolvedOptions(): Options {
    return { locale: this.#locale, granularity: this.#granularity };
  }
}
