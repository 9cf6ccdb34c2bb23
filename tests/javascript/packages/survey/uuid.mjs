import { v3, v4, v5, v7, version } from "uuid";

export const cases = {
  random: () => [version(v4()), version(v7()), new Set(Array.from({ length: 100 }, () => v4())).size],
  named: () => [v3("blå", v3.DNS), v5("blå", v5.URL)],
};
