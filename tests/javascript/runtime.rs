//! What the runtime does that Node.js has no word for: bodies, replay, editions and memory.

use super::*;

#[tokio::test]
async fn an_exception_in_a_callback_fails_only_its_own_body() {
    let source = "
        const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
        const explode = () => { throw new Error('boom'); };
        const schedulers = [setTimeout, setImmediate, queueMicrotask, process.nextTick];
        export default handler((ctx) => Promise.all([
          ...schedulers.map((schedule) => async () => { await pause(1); schedule(explode); await pause(60_000); }),
          async () => { await pause(50); return 'unharmed'; },
        ].map((body) => ctx.step('body', body, { attempts: 1 }).catch((error) => error.message))));";
    let boom = "Error: boom";
    assert_eq!(output(&project(2, source, ""), &[]).await, json!([boom, boom, boom, boom, "unharmed"]));
}

#[tokio::test]
async fn a_body_that_can_never_end_fails_at_once() {
    let source = "export default handler((ctx) =>
        ctx.step('stuck', () => new Promise(() => {}), { attempts: 1 }).catch((error) => error.message));";
    assert_mentions(output(&project(2, source, ""), &[]).await, &["no timer or request can settle"]);
}

#[tokio::test]
async fn a_store_follows_the_code_into_bodies_and_past_results() {
    let source = "
        import { AsyncLocalStorage } from 'node:async_hooks';
        const store = new AsyncLocalStorage();
        const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
        export default handler((ctx) => Promise.all(['a', 'b'].map((name) => store.run(name, async () => {
          const inBody = await ctx.step(name, async () => { await pause(1); return store.getStore(); });
          await pause(1);
          return [inBody, store.getStore()];
        })).concat(ctx.step('outside', () => store.getStore()))));";
    assert_eq!(output(&project(2, source, ""), &[]).await, json!([["a", "a"], ["b", "b"], null]));
}

#[tokio::test]
async fn a_timer_is_a_number_in_edition_1() {
    let source = "export default handler(() => typeof setTimeout(() => {}, 1));";
    assert_eq!(output(&project(1, source, ""), &[]).await, "number");
    assert_eq!(output(&project(2, source, ""), &[]).await, "object");
}

#[tokio::test]
async fn process_env_is_the_config() {
    let source = "export default handler(async (ctx) => {
        await ctx.step('write', () => { process.env.NONE = 'replay would not repeat this'; });
        return [process.env.REGION, process.env.NONE, { ...process.env }];
    });";
    let folder = project(2, source, "[config]\nREGION = \"north\"\n");
    let found = output(&folder, &["--config", "TIER=gold"]).await;
    assert_eq!(found, json!(["north", null, {"REGION": "north", "TIER": "gold"}]));
}

#[tokio::test]
async fn results_are_the_json_that_stringify_gives_or_are_refused() {
    let source = r#"
        const deep = Array.from({ length: 100 }).reduce((inner) => [inner], 1);
        const circle = {};
        circle.circle = circle;
        const fine = [
          { 2: 1, 1: -0, '"\n': 1e21, gone: undefined, list: [undefined, , 0.1], get got() { return 'é\u2028😀\0'; } },
          [new Date(0), { toJSON: (key) => key }, { toJSON() {} }, new URL('http://a.example'), Buffer.from('a')],
          [new Proxy({ a: [1] }, {}), Object.create(null), new (class { x = 1; })(), new (class {})(), {}, JSON.rawJSON('1.5'), deep],
        ];
        const refused = [new Headers(), new Response(), new Blob(), new Error(), new Uint8Array(), Object(1), circle,
          { inner: [Symbol()] }, { [Symbol.toStringTag]: 'Custom' }, new (class { #cents = 1; get cents() { return this.#cents; } })()];
        export default handler(async (ctx) => [
          ...await ctx.map(fine, 1, async (value) => JSON.stringify(await ctx.step('s', () => value)) === JSON.stringify(value)),
          ...await ctx.map(refused, 1, (value) => ctx.step('s', () => value).catch((error) => error.code)),
        ]);"#;
    let right = [vec![json!(true); 3], vec![json!("invalid-json"); 10]].concat();
    assert_eq!(output(&project(2, source, ""), &[]).await, json!(right));
}

#[tokio::test]
async fn a_failure_shows_the_line_that_awaited_it() {
    let source = "async function charge(url) {
          await ensureOk(fetch(url));
        }
        export default handler((ctx) => ctx.step('charge', async () => {
          await charge('http://127.0.0.1:9');
        }).catch((error) => [error.code, error.stack]));";
    let found = output(&project(2, source, ""), &[]).await;
    assert_eq!(found, json!(["http-denied", "at charge (handler.ts:3)\nat handler.ts:6"]));
}

#[tokio::test]
async fn a_request_that_outlives_the_last_attempt_fails_and_releases_what_it_holds() {
    let source = "
        let held = Promise.resolve('never started');
        export default handler(async (ctx, url) => {
          await ctx.step('leave', async () => { held = fetch(url).then(() => 'answered', (error) => error.message); });
          return ctx.step('next', () => held);
        });";
    let mock = Mock::new().await;
    let flags = ["--allow-http", &mock.url(""), "--input", &json!(mock.url("/")).to_string()];
    assert_mentions(output(&project(2, source, ""), &flags).await, &["the request's step has ended"]);
}

#[tokio::test]
async fn an_operation_in_a_body_is_logged_even_if_a_library_catches_its_refusal() {
    let source =
        "export default handler((ctx) => ctx.step('agent', () => ctx.waitForEvent('approval').catch(() => 1)));";
    let ran = project(2, source, "").run(&["run", "project"]).await;
    assert_mentions(&ran.stderr, &["warning: an operation cannot begin"]);
    assert_eq!(ran.json(), 1);
}

#[tokio::test]
async fn a_secret_s_placeholder_is_refused_where_the_host_cannot_fill_it_in() {
    let source = "
        import { createHmac, hkdfSync, pbkdf2Sync, scryptSync } from 'node:crypto';
        const [key, hmac] = ['{{secret:key}}', { name: 'HMAC', hash: 'SHA-256' }];
        export default handler((ctx) => Promise.all([
          () => createHmac('sha256', `AWS4${key}`),
          () => hkdfSync('sha256', key, 'salt', '', 32),
          () => pbkdf2Sync(key, 'salt', 1, 32, 'sha256'),
          () => scryptSync(key, 'salt', 32),
          async () => crypto.subtle.sign(hmac, await crypto.subtle.importKey('raw', Buffer.from(key), hmac, false, ['sign']), Buffer.from('')),
          () => fetch('http://127.0.0.1:9', { headers: { authorization: `Basic ${btoa(`user:${key}`)}` } }),
        ].map((body) => ctx.step('use', body, { attempts: 1 }).catch((error) => error.message.includes('attempt.secret')))));";
    assert_eq!(output(&project(2, source, ""), &[]).await, json!([true].repeat(6)));
}

#[tokio::test]
async fn timers_work_after_a_step_whose_last_reply_came_together_with_a_timer() {
    let source = "export default handler(async (ctx, url) => {
        await ctx.step('both', async () => {
          const due = Date.now() + 300;
          setTimeout(() => {}, 300);
          await fetch(url);
          const reply = fetch(url);
          while (Date.now() < due + 50);
          await reply;
        });
        return ctx.step('next', () => new Promise((resolve) => setTimeout(resolve, 1, 'fired')), { attempts: 1, timeout: '30s' });
    });";
    let mock = Mock::new().await;
    let flags = ["--allow-http", &mock.url(""), "--input", &json!(mock.url("/")).to_string()];
    assert_eq!(output(&project(2, source, ""), &flags).await, "fired");
}

/// A leak of 4 KiB for each request would pass the limit. A fresh instance would have forgotten `count`.
#[tokio::test]
async fn requests_leave_nothing_behind() {
    let source = "
        let count = 0;
        export default handler(async (ctx, url) => {
          for (let round = 0; round < 20; round++) await ctx.step('calls', async () => {
            for (let call = 0; call < 200; call++, count++) {
              const reply = await fetch(url, { method: 'POST', body: 'x'.repeat(5000), signal: AbortSignal.timeout(60_000) });
              await (call % 10 ? reply.text() : reply.body.pipeTo(new WritableStream()));
            }
          });
          return ctx.step('count', () => count);
        });";
    let mock = Mock::new().await;
    let flags = ["--allow-http", &mock.url(""), "--input", &json!(mock.url("/")).to_string()];
    assert_eq!(output(&project(2, source, "memory_mib = 24\n"), &flags).await, 4000);
}
