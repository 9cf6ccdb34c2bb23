//! What cryptography and compression do on replay and in edition 1. `cases/` compares the rest with Node.js.

use super::*;

#[tokio::test]
async fn keys_and_random_bytes_of_handler_code_replay_whatever_a_body_draws() {
    let source = "
        import { generateKeyPairSync, randomBytes, randomInt, sign } from 'node:crypto';
        const draw = () => {
          const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
          return [sign('sha256', randomBytes(8), privateKey).toString('hex'), randomInt(2 ** 40)].join();
        };
        export default handler(async (ctx) => {
          const inBody = await ctx.step('body', draw);
          const own = draw();
          const recorded = await ctx.step('record', () => own);
          await ctx.sleep('replay', 50);
          return { replays: own === recorded, repeats: own === inBody || own === draw() };
        });";
    let found = output(&project(2, source, ""), &["--max-parked", "0"]).await;
    assert_eq!(found, json!({"replays": true, "repeats": false}));
}

#[tokio::test]
async fn edition_1_accepts_an_idle_usage_and_no_compressed_data() {
    let source = "
        const hmac = { name: 'HMAC', hash: 'SHA-256' };
        export default handler(() => Promise.all([
          crypto.subtle.importKey('raw', new Uint8Array(8), hmac, false, ['sign', 'encrypt']).then((key) => key.type),
          new Response(new Blob([]).stream().pipeThrough(new DecompressionStream('gzip'))).text(),
        ].map((attempt) => attempt.catch((error) => error.name))));";
    assert_eq!(output(&project(1, source, ""), &[]).await, json!(["secret", ""]));
    assert_eq!(output(&project(2, source, ""), &[]).await, json!(["SyntaxError", "TypeError"]));
}
