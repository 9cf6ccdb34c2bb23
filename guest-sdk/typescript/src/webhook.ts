/** The input of a handler that has `webhook = true`. */
export interface WebhookRequest {
  /** In upper case. */
  method: string;
  /** The names are in lower case. Repeated values are joined by `, `. */
  headers: Record<string, string>;
  query: Record<string, string>;
  /** The exact text, for checking a signature. It is `null` if the bytes are not UTF-8. */
  body: string | null;
  /** The bytes, if they are not UTF-8. */
  body_base64?: string;
}

/** The output of a handler that has `webhook = true`. */
export interface WebhookReply {
  status: number;
  /** The host drops a header that could do harm on its origin, such as `set-cookie`. */
  headers?: Record<string, string> | undefined;
  /** A string is sent as it is, by default as `text/plain`. Any other value is sent as JSON. */
  body?: unknown;
  /** The bytes to send, in place of `body`. */
  body_base64?: string | undefined;
}
