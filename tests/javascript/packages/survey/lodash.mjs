import _ from "lodash";
import chunk from "lodash/chunk.js";

const rows = [
  { kind: "b", n: 2 },
  { kind: "a", n: 3 },
  { kind: "b", n: 1 },
];

export const cases = {
  collections: () => [
    _(rows)
      .orderBy("n")
      .groupBy("kind")
      .mapValues((group) => _.sumBy(group, "n"))
      .value(),
    chunk([1, 2, 3], 2),
  ],
  copies: () => {
    const value = { at: new Date(5), set: new Set([1]), bytes: Buffer.from("a"), floats: new Float32Array(2) };
    return [
      _.isEqual(_.cloneDeep(value), value),
      _.isTypedArray(value.floats),
      _.merge({ a: [1] }, { a: [undefined, 2] }),
    ];
  },
  text: () => [_.template("<%- a %> <%= b %>")({ a: "<", b: 1 }), _.kebabCase("Déjà Vu2")],
  debounce: () => new Promise((resolve) => [1, 2, 3].forEach(_.debounce((n) => resolve(n), 5))),
};
