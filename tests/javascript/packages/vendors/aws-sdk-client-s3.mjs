import { Readable } from "node:stream";
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";

const credentials = { accessKeyId: "id", secretAccessKey: "secret" };
const client = (endpoint) => new S3Client({ endpoint, region: "eu-north-1", credentials });
const put = (api, Key, more) => client(api).send(new PutObjectCommand({ Bucket: "bucket", Key, ...more }));
const get = (api, Key) => client(api).send(new GetObjectCommand({ Bucket: "bucket", Key }));
const TEXT = "blåbær ".repeat(20_000);

export const cases = {
  "an object, there and back": async (api) => {
    const { ETag } = await put(api, "a b/é.txt", { Body: TEXT });
    const { Body, ChecksumCRC32 } = await get(api, "a b/é.txt");
    return [ETag, ChecksumCRC32, (await Body.transformToString()) === TEXT];
  },
  "a streamed download": async (api) => {
    await put(api, "bytes", { Body: new TextEncoder().encode(TEXT) });
    let length = 0;
    for await (const chunk of (await get(api, "bytes")).Body) length += chunk.length;
    return length;
  },
  "a streamed upload": async (api) =>
    (await put(api, "stream", { Body: Readable.from([Buffer.from(TEXT)]), ContentLength: Buffer.byteLength(TEXT) }))
      .ETag,
  "a listing": async (api) => {
    const { Prefix, Contents } = await client(api).send(new ListObjectsV2Command({ Bucket: "bucket", Prefix: "a/" }));
    return [Prefix, Contents];
  },
};

export const failures = {
  "no such key": [(api) => get(api, "absent"), { code: "NoSuchKey", status: 404, retryable: false }],
  "slow down": [(api) => get(api, "busy"), { code: "SlowDown", status: 503, retryable: true }],
};
