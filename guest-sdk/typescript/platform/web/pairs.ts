/** The ordered list of names and values behind `URLSearchParams` and `FormData`. */

export class PairList<Value> {
  constructor(public pairs: [string, Value][]) {}

  get(name: string): Value | null {
    return this.pairs.find((pair) => pair[0] === name)?.[1] ?? null;
  }

  getAll(name: string): Value[] {
    return this.pairs.filter((pair) => pair[0] === name).map((pair) => pair[1]);
  }

  /** The first pair of that name keeps its place, and the others go. */
  set(name: string, value: Value): void {
    const first = this.pairs.findIndex((pair) => pair[0] === name);
    if (first >= 0) this.delete(name);
    this.pairs.splice(first < 0 ? this.pairs.length : first, 0, [name, value]);
  }

  delete(name: string, value?: Value): void {
    this.pairs = this.pairs.filter((pair) => pair[0] !== name || (value !== undefined && pair[1] !== value));
  }

  /** It sees the changes that are made while it runs. */
  *entries(): Generator<[string, Value], undefined> {
    for (let index = 0; index < this.pairs.length; index++) yield [...(this.pairs[index] as [string, Value])];
  }
}
