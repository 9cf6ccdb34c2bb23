import { generateKeyPairSync } from "node:crypto";
import jwt from "jsonwebtoken";

function roundTrip(algorithm, type, options) {
  const { privateKey, publicKey } = generateKeyPairSync(type, options);
  const token = jwt.sign({ sub: "kari", iat: 1 }, privateKey.export({ type: "pkcs8", format: "pem" }), { algorithm });
  return jwt.verify(token, publicKey.export({ type: "spki", format: "pem" }));
}

export const cases = {
  HS256: () => jwt.sign({ sub: "kåre", iat: 1 }, "secret", { expiresIn: "2h" }),
  RS256: () => roundTrip("RS256", "rsa", { modulusLength: 2048 }),
  ES256: () => roundTrip("ES256", "ec", { namedCurve: "P-256" }),
  refusals: () =>
    ["secret", "other"].map((key) => jwt.verify(jwt.sign({ exp: 1 }, "secret"), key, (error) => error.message)),
};
