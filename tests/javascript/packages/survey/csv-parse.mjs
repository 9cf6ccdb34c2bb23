import { Readable } from "node:stream";
import { parse } from "csv-parse";
import { parse as parseSync } from "csv-parse/sync";

const TEXT = '\ufeffname;count\r\n"Kåre; ""K""";2\r\nÅse;3\r\n';
const options = { bom: true, columns: true, delimiter: ";", cast: true };

export const cases = {
  whole: () => parseSync(TEXT, options),
  "a byte at a time": () =>
    Readable.from(Array.from(Buffer.from(TEXT), (byte) => Buffer.of(byte)))
      .pipe(parse(options))
      .toArray(),
};
