import Ajv from "ajv";

const validate = new Ajv({ allErrors: true, useDefaults: true }).compile({
  type: "object",
  properties: {
    name: { type: "string", pattern: "^\\p{L}+$" },
    count: { type: "integer", default: 1 },
    next: { $ref: "#" },
  },
  required: ["name"],
});

export const cases = {
  validation: () =>
    [{ name: "Kåre" }, { name: "1", next: { count: 0.5 } }].map((value) => [validate(value), validate.errors, value]),
};
