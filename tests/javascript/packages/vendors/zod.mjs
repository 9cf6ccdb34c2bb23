import { z } from "zod";

const Order = z.object({
  id: z.uuid(),
  email: z.email(),
  site: z.url(),
  at: z.coerce.date(),
  mood: z.emoji().default("🙂"),
  lines: z.array(z.object({ cents: z.int().positive(), name: z.string().trim().normalize() })).min(1),
  payment: z.discriminatedUnion("kind", [z.object({ kind: z.literal("card") }), z.object({ kind: z.literal("cash") })]),
});

const order = {
  id: "123e4567-e89b-42d3-a456-426614174000",
  email: "kari@example.com",
  site: "https://blåbær.example/a",
  at: "2024-05-06T07:08:09Z",
  lines: [{ cents: 5, name: " a\u030a " }],
  payment: { kind: "card" },
};

export const cases = {
  "a good value": () => Order.parse(order),
  "a bad value": () =>
    z.prettifyError(Order.safeParse({ ...order, site: "no", mood: "a", lines: [{ cents: -1.5 }], payment: {} }).error),
  "an async check": async () =>
    (
      await z
        .string()
        .refine(async (text) => text === "a", "not a")
        .safeParseAsync("b")
    ).error.issues,
  "a JSON schema": () => z.toJSONSchema(Order.omit({ at: true })),
};
