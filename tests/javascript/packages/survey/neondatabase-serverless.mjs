import { neon, neonConfig } from "@neondatabase/serverless";

export const cases = {
  "a query over HTTP": async (api) => {
    neonConfig.fetchEndpoint = `${api}/neon`;
    const [row] = await neon(
      `postgresql://kari:secret@${new URL(api).host}/shop`,
    )`select * from orders where id = ${7}`;
    return { ...row, bytes: [...row.bytes] };
  },
};
