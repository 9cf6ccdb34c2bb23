import { SendMessageCommand, SQSClient } from "@aws-sdk/client-sqs";

const credentials = { accessKeyId: "id", secretAccessKey: "secret" };
const send = (queue) => async (endpoint) => {
  const command = new SendMessageCommand({ QueueUrl: `${endpoint}/1/${queue}`, MessageBody: "blåbær" });
  const { MessageId, MD5OfMessageBody } = await new SQSClient({ endpoint, region: "eu-north-1", credentials }).send(
    command,
  );
  return [MessageId, MD5OfMessageBody];
};

export const cases = { "a message": send("orders") };

export const failures = {
  "no such queue": [send("absent"), { code: "QueueDoesNotExist", status: 400, retryable: false }],
};
