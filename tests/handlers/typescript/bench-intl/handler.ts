// Makes one kind of Intl call n times, each with a new formatter, and returns the last result.

import { handler } from "@stepwell/sdk";

const calls = {
  number: () => (1234567.891).toLocaleString("de-DE"),
  currency: () => new Intl.NumberFormat("en-US", { style: "currency", currency: "EUR" }).format(1234.5),
  date: () => new Date(1_750_000_000_000).toLocaleDateString("fr-FR", { dateStyle: "long", timeZone: "Asia/Tokyo" }),
  plural: () => new Intl.PluralRules("ru").select(22),
  list: () => new Intl.ListFormat("es").format(["uno", "dos", "tres"]),
  collation: () => String("ä".localeCompare("z", "de")),
};

export default handler(async (_, { call, times }: { call: keyof typeof calls; times: number }) => {
  let result = "";
  for (let time = 0; time < times; time++) result = calls[call]();
  return result;
});
