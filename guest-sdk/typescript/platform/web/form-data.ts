/** `FormData`. `fetch/multipart.ts` writes and reads it. */

import { Blob, File } from "./blob.ts";
import { wellFormed } from "./bytes.ts";
import { PairList } from "./pairs.ts";

export type FormValue = string | File;

function formValue(value: unknown, filename: string | undefined): FormValue {
  if (!(value instanceof Blob)) {
    if (filename !== undefined) throw new TypeError("a form's value must be a Blob or a File to have a file name");
    return wellFormed(value);
  }
  if (!(value instanceof File)) return new File([value], filename ?? "blob", { type: value.type });
  return filename === undefined ? value : new File([value], filename, value);
}

export class FormData {
  readonly #list = new PairList<FormValue>([]);

  constructor(form?: unknown) {
    if (form !== undefined) throw new TypeError("FormData takes no argument; call append for each field");
  }

  append(name: string, value: unknown, filename?: string): void {
    this.#list.pairs.push([wellFormed(name), formValue(value, filename)]);
  }

  set(name: string, value: unknown, filename?: string): void {
    this.#list.set(wellFormed(name), formValue(value, filename));
  }

  delete(name: string): void {
    this.#list.delete(wellFormed(name));
  }

  get(name: string): FormValue | null {
    return this.#list.get(wellFormed(name));
  }

  getAll(name: string): FormValue[] {
    return this.#list.getAll(wellFormed(name));
  }

  has(name: string): boolean {
    return this.get(name) !== null;
  }

  forEach(callback: (value: FormValue, name: string, form: this) => void, self?: unknown): void {
    for (const [name, value] of this.#list.entries()) callback.call(self, value, name, this);
  }

  keys(): Iterator<string> {
    return this.#list.entries().map(([name]) => name);
  }

  values(): Iterator<FormValue> {
    return this.#list.entries().map(([, value]) => value);
  }

  entries(): Iterator<[string, FormValue]> {
    return this.#list.entries();
  }

  [Symbol.iterator](): Iterator<[string, FormValue]> {
    return this.#list.entries();
  }
}
