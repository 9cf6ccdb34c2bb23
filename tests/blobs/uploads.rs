//! Uploads that fail leave nothing, and the quota is exact.

use stepwell::Timestamp;
use stepwell::internal::{BlobHeader, BlobWrite, Piece};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::*;

/// Sends the head of an upload, and then `sent` bytes of its body.
async fn begin_on_socket(host: &Api, length: usize, sent: usize) -> TcpStream {
    let mut socket = TcpStream::connect(host.url.strip_prefix("http://").unwrap()).await.unwrap();
    let head = format!("POST /v1/blobs HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n");
    socket.write_all(&[head.into_bytes(), content(sent)].concat()).await.unwrap();
    socket
}

async fn status_line(socket: TcpStream) -> String {
    let mut lines = tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(socket));
    lines.next_line().await.unwrap().unwrap()
}

#[apply(on_each_store)]
async fn an_upload_is_invisible_until_it_is_whole_and_leaves_nothing_if_it_breaks_off() {
    // This host does not sweep, so each upload must remove itself.
    let host = Inside::new(Setup { execute: false, ..setup() }).await;
    let upload = Upload::begin(&host, 6 * PIECE).await;
    until("the pieces are stored", async || (host.store.calls("write_blob") == 6).then_some(())).await;
    let (id, _) = host.stored.silent_uploads(Timestamp::MAX, 1).await.unwrap().remove(0);
    host.get(&format!("/v1/blobs/{id}")).await.refused(404, "blob-not-found");
    upload.chunks.send(Err(io::Error::other("cut"))).await.unwrap();
    upload.finish().await.refused(400, "invalid-request");
    assert_eq!(host.numbers(TRACES).await, [0]);

    for stated in [PIECE + 2, PIECE] {
        let upload = Upload::begin(&host.with_header("content-length", &stated.to_string()), PIECE + 1).await;
        upload.finish().await.refused(400, "invalid-request");
        assert_eq!(host.numbers(TRACES).await, [0]);
    }

    // The caller goes away while the write that makes the blob whole is under way.
    let held = host.store.hold_call("write_blob");
    let Upload { reply, .. } = Upload::begin(&host, 10).await;
    let held = held.await;
    let purges = host.store.calls("purge_blob");
    reply.abort();
    assert!(reply.await.is_err());
    drop(held);
    until("it is removed", async || (host.store.calls("purge_blob") > purges).then_some(())).await;
    nothing_is_left(&host).await;
}

/// Only SQLite has a file that can shrink.
#[tokio::test(flavor = "multi_thread")]
async fn the_space_of_a_failed_upload_is_given_back() {
    let host = Inside::on_sqlite(setup()).await;
    let size = || host.folder.data().join("stepwell.db").metadata().unwrap().len() as usize;
    let upload = Upload::begin(&host, 16 * MIB).await;
    until("the file grows", async || (size() > 12 * MIB).then_some(())).await;
    upload.chunks.send(Err(io::Error::other("cut"))).await.unwrap();
    until("the file shrinks", async || (size() < 3 * MIB).then_some(())).await;
}

#[apply(on_each_store)]
async fn the_sweep_removes_the_upload_of_a_dead_host_and_spares_a_slow_one() {
    let host = Inside::new(setup()).await;
    let other = host.beside(false).await;
    let slow = Upload::begin(&other, PIECE).await;
    has_bytes(&host, PIECE).await;
    let dead = BlobWrite {
        namespace: "default".into(),
        id: format!("blob_{}", "0".repeat(32)),
        at: Timestamp::from_millis(host.clock.millis()),
        header: Some(BlobHeader { media_type: "text/plain".into(), uploaded_by: None }),
        charge: 7,
        quota: u64::MAX,
        piece: Some(Piece { number: 0, checksum: 0, bytes: "partial".into() }),
        is_last: false,
    };
    host.stored.write_blob(dead).await.unwrap();
    pass(&host, 59_999).await;
    has_bytes(&host, PIECE + 7).await;

    let is_touched = format!("SELECT count(*) FROM blobs WHERE touched_at = {}", host.clock.millis());
    until("the slow upload is touched", async || (host.numbers(&is_touched).await == [1]).then_some(())).await;
    pass(&host, 30_000).await;
    has_bytes(&host, PIECE).await;
    slow.send(1).await;
    assert_eq!(download(&host, &slow.finish().await.expect(201)).await.unwrap().len(), PIECE + 1);
    pass(&host, DAY_MS).await;
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn an_upload_that_was_taken_for_dead_fails_and_is_refunded_once() {
    let host = Inside::new(setup()).await;
    for more in [0, PIECE] {
        let upload = Upload::begin(&host, PIECE).await;
        has_bytes(&host, PIECE).await;
        let (id, touched_at) = host.stored.silent_uploads(Timestamp::MAX, 1).await.unwrap().remove(0);
        host.stored.abandon_blob(&id, Some(touched_at)).await.unwrap();
        upload.send(more).await;
        upload.finish().await.refused(503, "unavailable");
        nothing_is_left(&host).await;
        assert_eq!(faults(&host).await, json!([]));
    }
}

#[apply(on_each_store)]
async fn the_quota_counts_uploads_in_progress_on_every_host() {
    let folder = folder_with("blob_quota = '2MiB'").await;
    let first = folder.serve(&[]).await;
    let second = if StoreKind::current() != StoreKind::Sqlite { Some(folder.serve(&[]).await) } else { None };
    let hosts = [&first, second.as_ref().unwrap_or(&first)];

    // A stated length is refused before any byte is sent, and reserved whole with the first piece.
    assert_mentions(status_line(begin_on_socket(&first, 1024 * MIB + 1, 0).await).await, &["413"]);
    let cut_short = begin_on_socket(&first, 3 * PIECE, PIECE).await;
    has_bytes(hosts[1], 3 * PIECE).await;
    assert_mentions(status_line(begin_on_socket(hosts[1], PIECE + 1, 0).await).await, &["413"]);
    let refusal = Upload::begin(hosts[1], PIECE + 1).await.finish().await.refused(413, "quota-exceeded");
    assert_eq!(refusal["limit"], 2 * MIB);
    assert_mentions(&refusal["detail"], &["`blob_quota`"]);
    put(&first.with_header("stepwell-namespace", "other"), 2 * MIB).await;
    drop(cut_short);
    has_bytes(&first, 0).await;

    let racing = (0..12).map(|index| hosts[index % 2].call("POST", "/v1/blobs", content(MIB / 4)));
    let replies = futures::future::join_all(racing).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(201), count(413)), (8, 4));
    assert_eq!(first.metric("blobs{namespace=\"default\"}").await, 8.0);
    assert_eq!(faults(&first).await, json!([]));
}

#[apply(on_each_store)]
async fn the_quota_also_bounds_how_many_empty_blobs_there_are() {
    let folder = folder_with("blob_quota = '1KiB'").await;
    let host = folder.serve(&[]).await;
    for _ in 0..100 {
        put(&host, 0).await;
    }
    let refusal = host.call("POST", "/v1/blobs", content(0)).await.refused(413, "quota-exceeded");
    assert_mentions(&refusal["detail"], &["has 100 blobs", "`blob_quota`"]);
}

/// On PostgreSQL the sweep removes such an upload, as a test above shows.
#[tokio::test(flavor = "multi_thread")]
async fn a_kill_keeps_each_blob_that_was_acknowledged_and_nothing_of_the_others() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    let _open = begin_on_socket(&host, 4 * PIECE, 2 * PIECE).await;
    has_bytes(&host, 4 * PIECE).await;
    let handle = put(&host, PIECE + 1).await;
    host.sigkill().await;

    let host = folder.serve(&[]).await;
    assert_eq!(host.metric("blob_bytes{namespace=\"default\"}").await, (PIECE + 1) as f64);
    assert!(download(&host, &handle).await.unwrap() == content(PIECE + 1));
    let pieces = || folder.database().query_row("SELECT count(*) FROM blob_pieces", [], |row| row.get::<_, i64>(0));
    until("the pieces are deleted", async || (pieces().unwrap() == 2).then_some(())).await;
    assert_eq!(faults(&host).await, json!([]));
}

/// The timeout is the API's own, so one store is enough.
#[tokio::test(flavor = "multi_thread")]
async fn an_upload_may_be_slow_and_may_not_stall() {
    let folder = Folder::new();
    let host = folder.serve(&["--client-timeout", "1s"]).await;
    let stalled = begin_on_socket(&host, 2 * PIECE, PIECE).await;
    let mut slow = begin_on_socket(&host, 20, 0).await;
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        slow.write_all(b"x").await.unwrap();
    }
    assert_mentions(status_line(slow).await, &["201"]);
    assert_mentions(status_line(stalled).await, &["408"]);
    has_bytes(&host, 20).await;
}
