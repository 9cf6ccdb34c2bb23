// Plays the vendors' APIs on loopback, and prints its origin. Replies repeat what the request said, so that comparing
// a handler's results with Node.js's also compares their requests.

import { createHash, createHmac } from "node:crypto";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { anthropic, openai } from "./mock-models.mjs";

const json = (body, status = 200, headers = {}) => ({
  status,
  headers: { "content-type": "application/json", ...headers },
  pieces: [JSON.stringify(body)],
});
const xml = (body, status = 200) => ({ status, headers: { "content-type": "application/xml" }, pieces: [body] });
const digest = (algorithm, data) => createHash(algorithm).update(data).digest("hex");

function stripe({ path, query, text, headers }) {
  const form = Object.fromEntries(new URLSearchParams(text));
  if (form.payment_method === "pm_declined") {
    return json({ error: { type: "card_error", code: "card_declined", message: "Your card was declined." } }, 402);
  }
  if (form.payment_method === "pm_busy") {
    return json({ error: { code: "rate_limit", message: "Slow down." } }, 429, { "retry-after": "7" });
  }
  if (path === "/v1/customers") {
    const next = Number(query.starting_after?.slice(4) ?? 0) + 1;
    return json({ object: "list", has_more: next < 3, data: [{ id: `cus_${next}` }] });
  }
  return json({ id: "pi_1", form, key: headers.authorization, idempotent: "idempotency-key" in headers });
}

/** Signs the request again, as Signature Version 4 prescribes. */
function isSigned({ method, path, query, headers, bytes }) {
  const [, scope, names, signature] = /\w+\/(\S+), SignedHeaders=(\S+), Signature=(\w+)/.exec(headers.authorization);
  const search = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const declared = headers["x-amz-content-sha256"];
  const content = declared?.startsWith("STREAMING") ? declared : digest("sha256", bytes);
  const request = [method, path, search.sort().join("&"), lines.join(""), names, content].join("\n");
  const signed = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, digest("sha256", request)].join("\n");
  const sign = (key, text) => createHmac("sha256", key).update(text).digest();
  return [...scope.split("/"), signed].reduce(sign, "AWS4secret").toString("hex") === signature;
}

const objects = new Map();

function aws(request) {
  const { method, path, query, headers, bytes, text } = request;
  if (!isSigned(request)) return xml("<Error><Code>SignatureDoesNotMatch</Code></Error>", 403);
  if (headers["x-amz-target"]) {
    const { MessageBody, QueueUrl } = JSON.parse(text);
    if (QueueUrl.endsWith("/absent"))
      return json({ __type: "com.amazonaws.sqs#QueueDoesNotExist", message: "No" }, 400);
    return json({ MessageId: MessageBody, MD5OfMessageBody: digest("md5", MessageBody) });
  }
  if (method === "PUT") {
    objects.set(path, { bytes, checksum: headers["x-amz-checksum-crc32"] });
    return { status: 200, headers: { etag: digest("md5", bytes) }, pieces: [] };
  }
  if (query["list-type"]) {
    const contents =
      "<Contents><Key>a &amp; b</Key><Size>3</Size><LastModified>2024-05-06T07:08:09.000Z</LastModified>";
    return xml(`<ListBucketResult><Prefix>${query.prefix}</Prefix>${contents}</Contents></ListBucketResult>`);
  }
  if (path.endsWith("/busy")) return xml("<Error><Code>SlowDown</Code><Message>Slow down.</Message></Error>", 503);
  const found = objects.get(path);
  if (!found) return xml("<Error><Code>NoSuchKey</Code><Message>No such key.</Message></Error>", 404);
  const pieces = [found.bytes.subarray(0, 1000), found.bytes.subarray(1000)];
  return { status: 200, headers: found.checksum ? { "x-amz-checksum-crc32": found.checksum } : {}, pieces };
}

function github({ method, path, query, headers, text }) {
  if (!headers["user-agent"]?.includes("octokit")) return json({ message: "A User-Agent is required" }, 403);
  if (path.includes("/absent")) return json({ message: "Not Found" }, 404);
  if (path.endsWith("/graphql")) return json({ data: { asked: JSON.parse(text) } });
  if (path.endsWith("/access_tokens")) return json({ token: "installed", expires_at: "2999-01-01T00:00:00Z" }, 201);
  if (method === "POST") return json({ ...JSON.parse(text), token: headers.authorization }, 201);
  const page = Number(query.page ?? 1);
  const link = `<http://${headers.host}${path}?page=${page + 1}>; rel="next"`;
  return json([{ number: page, token: headers.authorization }], 200, page < 3 ? { link } : {});
}

/** For general clients: `/status/N`, `/gzip`, `/redirect`, and an echo of anything else. */
function echo({ method, path, query, headers, text }) {
  const [, status] = /\/status\/(\d+)/.exec(path) ?? [];
  if (status && path.endsWith("/emails"))
    return json({ statusCode: 422, name: "validation_error", message: "No." }, 422);
  if (status) return json({ code: 21211, message: "No." }, Number(status), { "retry-after": "7" });
  if (path === "/gzip") return { ...json({}, 200, { "content-encoding": "gzip" }), pieces: [gzipSync('{"é":1}')] };
  if (path === "/redirect") return json({}, 302, { location: "/target" });
  const [type, boundary] = (headers["content-type"] ?? "").split(/; ?boundary=/);
  const body = boundary ? text.replaceAll(boundary.replaceAll('"', ""), "BOUNDARY") : text;
  return json({ ok: true, method, path, query, type, authorization: headers.authorization, body });
}

function neon({ text }) {
  const { query, params } = JSON.parse(text);
  const fields = Object.entries({ query: 25, id: 23, at: 1184, tags: 1009, bytes: 17 });
  const rows = [[query, params[0], "2024-05-06 07:08:09+00", '{a,"b c"}', "\\x0102"]];
  return json({
    command: "SELECT",
    rowCount: 1,
    fields: fields.map(([name, dataTypeID]) => ({ name, dataTypeID })),
    rows,
  });
}

function route(request) {
  if (request.headers.authorization?.startsWith("AWS4")) return aws(request);
  if (request.headers["stripe-version"]) return stripe(request);
  return ({ openai, anthropic, github, neon }[request.path.split("/")[1]] ?? echo)(request, json);
}

const server = createServer(async (incoming, outgoing) => {
  const { method, headers, url } = incoming;
  const bytes = Buffer.concat(await incoming.toArray());
  const { pathname: path, searchParams } = new URL(url, "http://mock");
  const reply = route({ method, path, query: Object.fromEntries(searchParams), headers, bytes, text: String(bytes) });
  outgoing.writeHead(reply.status, reply.headers);
  for (const piece of reply.pieces) {
    await new Promise((sent) => outgoing.write(piece, () => setTimeout(sent, 1)));
  }
  outgoing.end();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
