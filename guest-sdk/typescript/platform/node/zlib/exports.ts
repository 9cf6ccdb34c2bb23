import { crc32 as nativeCrc32 } from "stepwell:engine/crypto";
import { bytesOf, callBack } from "../crypto/arguments.ts";
import { checkInteger } from "../internal/errors.ts";
import { unsupported } from "../unsupported.ts";
import { type Kind, type Options, runWhole, startJob } from "./job.ts";
import { ZlibStream } from "./stream.ts";

export { codes, constants } from "./constants.ts";

type Forms = [
  type: new (options?: Options) => ZlibStream,
  create: (options?: Options) => ZlibStream,
  withCallback: (data: unknown, ...optionsThenCallback: unknown[]) => void,
  sync: (data: unknown, options?: Options) => unknown,
];

function forms(name: string, kind: Kind): Forms {
  class Stream extends ZlibStream {
    constructor(options?: Options) {
      super(kind, options);
    }
  }
  Object.defineProperty(Stream, "name", { value: name });
  const prepare = (data: unknown, options?: Options): (() => unknown) => {
    const input = bytesOf("buffer", data);
    const job = startJob(kind, options);
    return () => {
      const buffer = runWhole(job, input);
      return options?.info ? { buffer, engine: { bytesWritten: job.codec.bytesRead } } : buffer;
    };
  };
  return [
    Stream,
    (options) => new Stream(options),
    (data, ...rest) => callBack(rest.pop(), prepare(data, rest[0] as Options | undefined)),
    (data, options) => prepare(data, options)(),
  ];
}

export const [Gzip, createGzip, gzip, gzipSync] = forms("Gzip", { compresses: "gzip" });
export const [Deflate, createDeflate, deflate, deflateSync] = forms("Deflate", { compresses: "zlib" });
export const [DeflateRaw, createDeflateRaw, deflateRaw, deflateRawSync] = forms("DeflateRaw", { compresses: "raw" });
export const [Gunzip, createGunzip, gunzip, gunzipSync] = forms("Gunzip", { decompresses: "gzip" });
export const [Inflate, createInflate, inflate, inflateSync] = forms("Inflate", { decompresses: "zlib" });
export const [InflateRaw, createInflateRaw, inflateRaw, inflateRawSync] = forms("InflateRaw", { decompresses: "raw" });
export const [Unzip, createUnzip, unzip, unzipSync] = forms("Unzip", { decompresses: "detect" });
export const [BrotliDecompress, createBrotliDecompress, brotliDecompress, brotliDecompressSync] = forms(
  "BrotliDecompress",
  { decompresses: "brotli" },
);

// Brotli's compressor is left out for its size, since every host compiles all of the engine.
const USE_GZIP = "compress with gzip or deflate";
export const BrotliCompress = unsupported("zlib.BrotliCompress", USE_GZIP);
export const createBrotliCompress = unsupported("zlib.createBrotliCompress", USE_GZIP);
export const brotliCompress = unsupported("zlib.brotliCompress", USE_GZIP);
export const brotliCompressSync = unsupported("zlib.brotliCompressSync", USE_GZIP);

export function crc32(data: unknown, start: unknown = 0): number {
  checkInteger("value", start, 0, 2 ** 32 - 1);
  return nativeCrc32(bytesOf("data", data), start);
}
