// An API on loopback, for the cases. It prints its origin.
//
//   /echo    replies with the request: {method, url, headers, body, base64}, and `repeated`, the names of the
//            headers that came as several lines
//   /reply   replies as its query says: `status`, `header` ("NAME: VALUE", repeatable), `body`, `repeat` (how often the
//            body is repeated), `encoding` (gzip, deflate or br), `delay` (milliseconds before the headers),
//            `chunk` (repeatable; sent one by one in place of `body`) and `end` ("stall" or "reset" in place of the end)

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";

const ENCODINGS = { gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };

async function reply(query, response) {
  if (query.has("delay")) await sleep(Number(query.get("delay")));
  response.statusCode = Number(query.get("status") ?? 200);
  for (const header of query.getAll("header")) response.appendHeader(...header.split(/: (.*)/, 2));
  for (const chunk of query.getAll("chunk")) {
    await new Promise((resolve) => response.write(chunk, resolve));
    await sleep(5);
  }
  if (query.get("end") === "stall") return;
  if (query.get("end") === "reset") return response.destroy();
  const body = (query.get("body") ?? "").repeat(Number(query.get("repeat") ?? 1));
  const encoding = query.get("encoding");
  if (encoding) response.setHeader("content-encoding", encoding);
  response.end(encoding ? ENCODINGS[encoding](body) : body);
}

const server = createServer(async (request, response) => {
  const body = await buffer(request).catch(() => Buffer.alloc(0));
  const { method, url, headers } = request;
  if (url.startsWith("/reply")) return reply(new URL(url, "http://mock").searchParams, response);
  response.setHeader("content-type", "application/json");
  const repeated = Object.keys(headers).filter((name) => request.headersDistinct[name].length > 1);
  response.end(
    JSON.stringify({ method, url, headers, repeated, body: body.toString(), base64: body.toString("base64") }),
  );
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
