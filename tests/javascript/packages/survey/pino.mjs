import pino from "pino";

export const cases = {
  "to a destination": () => {
    const lines = [];
    const log = pino({ redact: ["card"] }, { write: (line) => lines.push(JSON.parse(line)) });
    log.child({ order: 1 }).warn({ card: "4242", err: new TypeError("no") }, "paid %d", 5);
    return lines.map(({ level, order, card, err, msg }) => [level, order, card, err.type, err.message, msg]);
  },
  "to standard output": async () => {
    const log = pino();
    log.info("logged by pino");
    return new Promise((resolve) => log.flush((error) => resolve(error?.message ?? "flushed")));
  },
};
