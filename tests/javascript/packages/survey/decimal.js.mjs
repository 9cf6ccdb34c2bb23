import Decimal from "decimal.js";

export const cases = {
  arithmetic: () => [
    new Decimal("0.1").plus("0.2"),
    new Decimal(2).sqrt(),
    new Decimal("1.005").toFixed(2),
    Decimal.ln("1e40"),
  ],
};
