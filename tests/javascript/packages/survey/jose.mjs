import { createLocalJWKSet, EncryptJWT, exportJWK, generateKeyPair, jwtDecrypt, jwtVerify, SignJWT } from "jose";

const claims = { sub: "kåre" };

async function signed(alg) {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  const token = await new SignJWT(claims).setProtectedHeader({ alg }).sign(privateKey);
  return (await jwtVerify(token, createLocalJWKSet({ keys: [await exportJWK(publicKey)] }))).payload;
}

export const cases = {
  HS256: () => new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(new Uint8Array(32)),
  "key pairs": () => Promise.all(["PS256", "ES256", "Ed25519"].map(signed)),
  encryption: async () => {
    const { privateKey, publicKey } = await generateKeyPair("ECDH-ES+A256KW");
    const token = await new EncryptJWT(claims)
      .setProtectedHeader({ alg: "ECDH-ES+A256KW", enc: "A256GCM" })
      .encrypt(publicKey);
    return (await jwtDecrypt(token, privateKey)).payload;
  },
};
