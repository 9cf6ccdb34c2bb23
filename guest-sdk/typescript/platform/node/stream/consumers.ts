import { asBuffer, Buffer } from "../internal/buffer-class.ts";

type Source = AsyncIterable<string | ArrayBuffer | ArrayBufferView>;

export async function buffer(source: Source): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of source) chunks.push(ArrayBuffer.isView(chunk) ? asBuffer(chunk) : Buffer.from(chunk));
  return Buffer.concat(chunks);
}

export const arrayBuffer = async (source: Source): Promise<ArrayBuffer> => (await buffer(source)).buffer;
export const blob = async (source: Source): Promise<Blob> => new Blob([await buffer(source)]);
export const json = async (source: Source): Promise<unknown> => JSON.parse(await text(source));

export async function text(source: Source): Promise<string> {
  const decoder = new TextDecoder();
  let whole = "";
  for await (const chunk of source)
    whole += typeof chunk === "string" ? chunk : decoder.decode(chunk, { stream: true });
  return whole + decoder.decode();
}

export default { arrayBuffer, blob, buffer, json, text };
