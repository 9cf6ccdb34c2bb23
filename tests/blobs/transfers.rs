//! Uploads and downloads that succeed, and downloads that must not look as if they had.

use super::*;

#[apply(on_each_store)]
async fn a_blob_of_any_size_comes_back_whole_and_in_ranges() {
    let host = Inside::rust().await;
    for size in [0, 1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE] {
        for handle in [put(&host, size).await, Upload::begin(&host, size).await.finish().await.expect(201)] {
            assert_eq!(handle, json!({"$blob": id_of(&handle), "bytes": size, "type": "application/octet-stream"}));
            assert!(download(&host, &handle).await.unwrap() == content(size), "{size}");
        }
    }
    let size = 2 * PIECE + 10;
    let handle = put(&host, size).await;
    for (header, range) in [
        ("0-0".to_owned(), 0..1),
        (format!("{}-{}", PIECE - 1, 2 * PIECE), PIECE - 1..2 * PIECE + 1),
        (format!("{PIECE}-"), PIECE..size),
        (format!("5-{}", 9 * PIECE), 5..size),
        ("-11".into(), size - 11..size),
    ] {
        let host = host.with_header("range", &format!("bytes={header}"));
        let head = host.call("HEAD", &path_of(&handle), ()).await;
        head.has(206);
        assert_eq!(head.headers["content-range"], format!("bytes {}-{}/{size}", range.start, range.end - 1));
        assert_eq!(head.headers["content-length"], range.len().to_string());
        assert!(download(&host, &handle).await.unwrap() == content(size)[range], "{header}");
    }
    let past = host.with_header("range", &format!("bytes={size}-")).get(&path_of(&handle)).await;
    past.refused(416, "invalid-range");
    assert_eq!(past.headers["content-range"], format!("bytes */{size}"));
    host.with_header("range", "bytes=0-1,5-6").get(&path_of(&handle)).await.refused(416, "invalid-range");
    host.with_header("range", "bytes=0-1").with_header("if-range", "\"other\"").get(&path_of(&handle)).await.has(200);
    assert_eq!(faults(&host).await, json!([]));
}

#[apply(on_each_store)]
async fn a_page_is_served_as_a_download_and_only_in_its_own_namespace() {
    let host = Inside::rust().await;
    let handle = host.with_header("content-type", "text/html").post("/v1/blobs", "<script>").await.expect(201);
    let reply = host.get(&path_of(&handle)).await;
    assert_eq!(reply.text, "<script>");
    for (name, value) in [
        ("content-type", "text/html"),
        ("content-disposition", &format!("attachment; filename=\"{}\"", id_of(&handle))),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", "sandbox; default-src 'none'"),
        ("cross-origin-resource-policy", "same-origin"),
        ("etag", &format!("\"{}\"", id_of(&handle))),
        ("accept-ranges", "bytes"),
    ] {
        assert_eq!(Vec::from_iter(reply.headers.get_all(name)), [value], "{name}");
    }
    host.with_header("stepwell-namespace", "other").get(&path_of(&handle)).await.refused(404, "blob-not-found");
    host.get("/v1/blobs/%00").await.refused(404, "blob-not-found");
    host.with_header("content-type", "html").post("/v1/blobs", "").await.refused(400, "invalid-request");
}

#[apply(on_each_store)]
async fn an_upload_needs_the_role_send_and_records_its_token() {
    let host = Inside::rust().await;
    let mut callers = Vec::new();
    for role in ["read", "send"] {
        let new = serde_json::from_value(json!({"name": format!("to-{role}"), "role": role})).unwrap();
        let issued = json!(host.host.create_token(new).await.unwrap());
        callers.push(host.with_header("authorization", &format!("Bearer {}", issued["token"].as_str().unwrap())));
    }
    callers[0].post("/v1/blobs", "").await.refused(403, "forbidden");
    let handle = put(&callers[1], 3).await;
    assert!(exists(&callers[0], &handle).await);
    host.get(&path_of(&handle)).await.refused(401, "unauthorized");
    let row = host.stored.blob("default", id_of(&handle)).await.unwrap().unwrap();
    assert_eq!(row.uploaded_by.as_deref(), Some("to-send"));
}

#[apply(on_each_store)]
async fn a_download_breaks_off_if_its_blob_is_damaged_or_removed_midway() {
    let host = Inside::new(setup()).await;
    for (damage, fault) in [
        ("UPDATE blob_pieces SET checksum = checksum / 2", "does not match its checksum"),
        ("UPDATE blob_pieces SET bytes = substr(bytes, 2)", "has the wrong size"),
        ("DELETE FROM blob_pieces", "is missing"),
    ] {
        let handle = put(&host, 2 * PIECE).await;
        host.tamper(&format!("{damage} WHERE number = 1 AND blob = '{}'", id_of(&handle))).await;
        let fault = format!("piece 1 of the blob {} in \"default\" {fault}", id_of(&handle));
        assert_mentions(download(&host, &handle).await.unwrap_err(), &[&fault]);
        assert!(faults(&host).await.as_array().unwrap().iter().any(|found| found.as_str().unwrap().contains(&fault)));
    }
    let (_, mut body) = host.open("GET", &path_of(&put(&host, 2 * PIECE).await), ()).await;
    body.frame().await.unwrap().unwrap();
    pass(&host, DAY_MS).await;
    assert_mentions(body.collect().await.unwrap_err(), &["there is no blob"]);
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn runs_commit_while_a_piece_is_being_written_or_deleted() {
    let host = Inside::new(setup()).await;
    let held = host.store.hold_call("write_blob");
    let upload = Upload::begin(&host, 3 * PIECE).await;
    let held = held.await;
    assert_eq!(host.probe(json!([step(1)])).await, json!([1]));
    drop(held);
    upload.finish().await.has(201);
    assert_eq!(host.store.calls("write_blob"), 4);

    let held = host.store.hold_call("purge_blob");
    host.clock.advance(DAY_MS);
    let _held = held.await;
    assert_eq!(host.probe(json!([step(2)])).await, json!([2]));
}

#[apply(on_each_store)]
async fn a_payload_that_is_too_large_points_to_blobs() {
    let host = Inside::rust().await;
    for size in [MIB, 2 * MIB] {
        let start = json!({"handler": "probe", "input": "x".repeat(size)});
        assert_mentions(&host.post("/v1/runs", start).await.refused(413, "too-large")["detail"], &["as a blob"]);
    }
    assert_mentions(&host.probe(json!([{"op": "step", "size": MIB}])).await[0]["message"], &["as a blob"]);
}

#[apply(on_each_store)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "it moves gigabytes"]
async fn the_largest_blob_takes_little_memory_and_one_more_byte_is_refused() {
    let folder = folder_with("").await;
    let host = folder.serve(&[]).await;
    put(&host, 1).await;
    let before = host.peak_memory_mib();
    let upload = async |mebibytes: usize, more: usize| {
        let chunks = std::iter::repeat_n(Bytes::from(content(MIB)), mebibytes).chain([content(more).into()]);
        host.call("POST", "/v1/blobs", Body::from_stream(futures::stream::iter(chunks.map(io::Result::Ok)))).await
    };
    let others = futures::future::join_all((0..8).map(|_| upload(16, 0)));
    let (largest, others) = tokio::join!(upload(1024, 0), others);
    assert!(others.iter().all(|reply| reply.status == 201));
    let (_, mut body) = host.open("GET", &path_of(&largest.expect(201)), ()).await;
    let mut size = 0;
    while let Some(frame) = body.frame().await {
        size += frame.unwrap().into_data().unwrap().len();
    }
    assert_eq!(size, 1024 * MIB);
    host.assert_peak_memory_grew_less_than(64, before);

    upload(1024, 1).await.refused(413, "too-large");
    has_bytes(&host, (1024 + 8 * 16) * MIB + 1).await;
}
