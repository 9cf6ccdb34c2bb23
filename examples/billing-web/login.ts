// Your own application logs the user in, and links to the page with `?login=CUSTOMER.EXPIRY.SIGNATURE`. The expiry
// counts seconds from 1970, and the signature is the HMAC-SHA256 of `CUSTOMER.EXPIRY`, in hex.

/** Returns `null` if the token is wrong or has expired. */
export async function loggedInCustomer(token: string, secret: string): Promise<string | null> {
  const [, customer, expiry, signature] = /^(\w+)\.(\d+)\.([0-9a-f]{64})$/.exec(token) ?? [];
  if (!customer || !signature || Number(expiry) * 1000 < Date.now()) return null;
  const utf8 = new TextEncoder();
  const key = await crypto.subtle.importKey("raw", utf8.encode(secret), { name: "HMAC", hash: "SHA-256" }, false, [
    "verify",
  ]);
  const given = Uint8Array.from(signature.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16));
  return (await crypto.subtle.verify("HMAC", key, given, utf8.encode(`${customer}.${expiry}`))) ? customer : null;
}
