//! What only the TypeScript SDK does with blobs. `behaviour/blobs.rs` tests the rest, through the probe.

use super::*;

/// Runs `body` as a step, where `outcome` gives a promise's value, or its error's code and message.
fn step_project(edition: u32, body: &str, manifest: &str) -> Folder {
    let source = format!(
        "import {{ Readable }} from 'node:stream';
        const outcome = (promise) => promise.catch((error) => `${{error.code ?? error.name}}: ${{error.message}}`);
        export default handler((ctx, url) =>
          ctx.step('blobs', async ({{ putBlob, getBlob }}) => {{ {body} }}, {{ attempts: 1 }}));"
    );
    project(edition, &source, manifest)
}

async fn output_with(mock: &Mock, folder: &Folder) -> Value {
    output(folder, &["--allow-http", &mock.origin, "--input", &json!(mock.origin).to_string()]).await
}

#[tokio::test]
async fn each_kind_of_data_is_stored_and_what_is_none_is_refused_in_both_editions() {
    let body = "
        const bytes = new TextEncoder().encode('café');
        const begun = (await getBlob(await putBlob('café'))).body.tee()[0];
        const kinds = ['café', Buffer.from('(café)').subarray(1, -1), bytes.buffer, new Blob([bytes], { type: 'text/csv' }),
          new Response(bytes).body, begun, Readable.from(['ca', '', Buffer.from('fé')]), ['ca', 'fé'].values(), null];
        const stored = [];
        for (const data of kinds) {
          const handle = await putBlob(data);
          stored.push(`${await (await getBlob(handle)).text()} ${handle.type}`);
        }
        // Small chunks are joined, and must keep their order around a large one.
        const chunks = Array.from({ length: 3000 }, (_, index) => `${index},`.repeat(index % 1000 === 500 ? 30_000 : 10));
        const isSame = (await (await getBlob(await putBlob(chunks))).text()) === chunks.join('');
        const handle = await putBlob('text');
        const refused = [putBlob({}), putBlob(new Response('')), putBlob([1]), putBlob('', { typ: 'a/b' }),
          getBlob(handle.$blob), getBlob(handle, { range: [2, 2] })];
        return { stored, isSame, refused: await Promise.all(refused.map(outcome)) };";
    for edition in [1, 2] {
        let found = output(&step_project(edition, body, ""), &[]).await;
        let binary = "café application/octet-stream";
        let stored =
            ["café text/plain; charset=utf-8", binary, binary, "café text/csv", binary, binary, binary, binary];
        assert_eq!(found["stored"], json!([&stored[..], &[" application/octet-stream"]].concat()));
        assert_eq!(found["isSame"], true);
        let hints = ["value's JSON", "reply's `body`", "not numbers", "no option `typ`", "handle", "invalid-range"];
        for (index, hint) in hints.into_iter().enumerate() {
            assert_mentions(&found["refused"][index], &["invalid-", hint]);
        }
    }
}

#[tokio::test]
async fn a_source_that_fails_gives_its_error_and_leaves_no_blob() {
    let body = "
        async function* broken() {
          yield new Uint8Array(3 << 20);
          throw new RangeError('the source broke');
        }
        return [await outcome(putBlob(broken())), await outcome(putBlob((await fetch(`${url}/cut`)).body)), await putBlob('kept')];";
    let (mock, folder) = (Mock::new().await, step_project(2, body, ""));
    let found = output_with(&mock, &folder).await;
    assert_eq!(found[0], "RangeError: the source broke");
    assert_mentions(&found[1], &["http-failed"]);
    let count: u32 = folder.database().query_row("SELECT count(*) FROM blobs", [], |row| row.get(0)).unwrap();
    assert_eq!(count, 1);
}

#[tokio::test]
async fn requests_that_fail_at_once_each_get_their_own_failure() {
    let body = "
        const present = await putBlob('abc');
        const absent = { ...present, $blob: `blob_${'0'.repeat(32)}` };
        const read = (_, index) => getBlob(index % 2 ? absent : present, { range: [7, 9] }).catch((error) => error.code);
        return Promise.all(Array.from({ length: 8 }, read));";
    let mock = Mock::new().await;
    for edition in [1, 2] {
        let codes = output_with(&mock, &step_project(edition, body, "")).await;
        assert_eq!(codes, json!(["invalid-range", "blob-not-found"].repeat(4)));
    }
}

#[tokio::test]
async fn a_stream_larger_than_the_guest_s_memory_is_stored_copied_and_sent() {
    let body = "
        const chunk = new Uint8Array(1 << 16).fill(7);
        let left = 40 << 4;
        const source = new ReadableStream({ pull: (controller) => left-- ? controller.enqueue(chunk) : controller.close() });
        const copy = await putBlob((await getBlob(await putBlob(source))).body);
        const whole = await getBlob(copy);
        await ensureOk(fetch(new Request(url, { method: 'PUT', body: whole.body, duplex: 'half' })));
        await ensureOk(fetch(url, { method: 'PUT', body: (await getBlob(copy, { range: [1, 4] })).body }));
        const tooLarge = await outcome(fetch(url, { method: 'PUT', body: (async function* () { for (;;) yield chunk; })() }));
        return [copy.bytes, whole.bodyUsed, tooLarge];";
    let mock = Mock::new().await;
    let found = output_with(&mock, &step_project(2, body, "memory_mib = 24\n")).await;
    assert_eq!((&found[0], &found[1]), (&json!(40 << 20), &json!(true)));
    assert_mentions(&found[2], &["too-large", "attempt.putBlob"]);
    assert_eq!(Vec::from_iter(mock.seen().iter().map(|seen| seen.bytes.len())), [40 << 20, 3]);
}
