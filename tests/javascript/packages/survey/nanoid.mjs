import { customAlphabet, nanoid } from "nanoid";

export const cases = {
  ids: () => [
    nanoid().length,
    /^[ab]{9}$/.test(customAlphabet("ab", 9)()),
    new Set(Array.from({ length: 500 }, () => nanoid())).size,
  ],
};
