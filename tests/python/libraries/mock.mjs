// The API for the cases, on loopback. It prints its origin.
//
//   /openai/..., /anthropic/...   the models of the JavaScript tests
//   /reply     replies as its query says: `status`, `header` ("NAME: VALUE", repeatable), `body`, `gzip`, and `end`
//              ("stall" or "reset" in place of the end)
//   /silent    never replies
//   /meet      replies once `of` requests with the same `key` are open. With `first`, it sends that line at once.
//   /count     replies with how many requests have had the header `x-case` with the value `key`
//   the rest   replies with the request

import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { anthropic, openai } from "../../javascript/packages/mock-models.mjs";

const counts = new Map();
const meetings = new Map();

const json = (body, status = 200, headers = {}) => ({
  status,
  headers: { "content-type": "application/json", ...headers },
  pieces: [JSON.stringify(body)],
});

function reply(query, response) {
  response.statusCode = Number(query.get("status") ?? 200);
  for (const header of query.getAll("header")) response.appendHeader(...header.split(/: (.*)/, 2));
  const body = query.get("body") ?? "";
  if (query.has("end")) return response.write(body, () => query.get("end") === "reset" && response.destroy());
  if (query.has("gzip")) response.setHeader("content-encoding", "gzip");
  response.end(query.has("gzip") ? gzipSync(body) : body);
}

function meet(query, response) {
  if (query.has("first")) response.write(`${query.get("first")}\n`);
  const open = [...(meetings.get(query.get("key")) ?? []), response];
  const isFull = open.length === Number(query.get("of"));
  meetings.set(query.get("key"), isFull ? [] : open);
  if (isFull) for (const one of open) one.end("met");
}

const server = createServer(async (request, response) => {
  const { method, url, headers } = request;
  const text = String(Buffer.concat(await request.toArray()));
  const { pathname: path, searchParams: query } = new URL(url, "http://mock");
  const route = path.split("/")[1];
  counts.set(headers["x-case"], (counts.get(headers["x-case"]) ?? 0) + 1);
  if (route === "silent") return;
  if (route === "reply") return reply(query, response);
  if (route === "meet") return meet(query, response);
  const other = () => json(route === "count" ? (counts.get(query.get("key")) ?? 0) : { method, url, headers, text });
  const answer = ({ openai, anthropic }[route] ?? other)({ path, text, headers }, json);
  response.writeHead(answer.status, answer.headers);
  for (const piece of answer.pieces) await new Promise((sent) => response.write(piece, sent));
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
