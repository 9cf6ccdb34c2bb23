import bcrypt from "bcryptjs";

export const cases = {
  "a fixed salt": () => bcrypt.hashSync("blåbær", "$2b$04$abcdefghijklmnopqrstuu"),
  "a random salt": async () => {
    const hash = await bcrypt.hash("blåbær", 4);
    return [await bcrypt.compare("blåbær", hash), await bcrypt.compare("other", hash)];
  },
};
