// Runs n steps that each return about 100 KB of JSON, and returns how many orders they gave.

import { handler } from "@stepwell/sdk";

const orders = Array.from({ length: 250 }, (_, order) => ({
  id: `order-${100_000 + order}`,
  placed: new Date(Date.UTC(2025, 0, 1, order)).toISOString(),
  paid: order % 3 !== 0,
  customer: { name: `Zoë "${order}" Müller`, email: `customer${order}@example.com`, phone: null },
  lines: [1, 2, 3, 4].map((line) => ({
    sku: `SKU-${order}-${line}`,
    quantity: line,
    price: (order * line + 99) / 100,
  })),
  note: "Leave the parcel with the neighbour at number 12.",
}));

export default handler(async (ctx, steps: number) => {
  let count = 0;
  for (let step = 0; step < steps; step++) count += (await ctx.step("orders", () => orders)).length;
  return count;
});
