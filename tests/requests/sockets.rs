//! A host that is short of sockets.

use rlimit::{Resource, prlimit};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

/// This leaves room for 16 outbound connections, of which one wave gets 12.
const FEW_FILES: u64 = 128;

fn limit_files(host: &Serving, files: u64) {
    let most = Resource::NOFILE.get_hard().unwrap();
    prlimit(host.child.id().unwrap() as i32, Resource::NOFILE, Some((files, most)), None).unwrap();
}

fn once(mock: &Mock, path: &str, timeout_ms: u64) -> Value {
    mock.step(path, json!({"attempts": 1, "timeout_ms": timeout_ms}))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_with_many_slow_requests_takes_neither_the_api_s_files_nor_another_run_s() {
    let (folder, slow, quick) = (Folder::new(), Mock::new().await, Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", json!({"allow_http": [slow.origin, quick.origin]})).await;
    limit_files(&host, FEW_FILES);
    let greedy = host.start(json!([{"op": "all", "ops": vec![once(&slow, "/held", 300_000); 200]}])).await;
    slow.has_seen(12).await;
    assert_eq!(host.probe(json!([once(&quick, "/echo", 300_000)])).await, json!(["1"]));
    assert_eq!(slow.connections(), 12);
    for _ in 0..200 {
        slow.release();
    }
    assert_eq!((host.output(&greedy).await, slow.count()), (json!([vec!["1"; 200]]), 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_that_hang_time_out_and_free_their_sockets_for_the_rest_of_their_wave() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    limit_files(&host, FEW_FILES);
    // The wave waits for sockets for longer than its timeout, and yet each request gets its turn.
    let steps = ["/silent", "/stall"].map(|path| vec![once(&mock, path, 1500); 13]).concat();
    let output = host.probe(json!([{"op": "all", "ops": steps}])).await;
    assert_eq!((errors(&output[0]), mock.count()), (json!(vec!["timeout"; 26]), 26), "{output}");
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_replies_give_up_their_sockets_to_the_requests_that_their_wave_awaits() {
    let (folder, site) = (Folder::new(), super::site::Site::new().await);
    let host = folder.serve(&[]).await;
    let url = site.page(200, &[], vec![b'x'; 500_000]);
    host.deploy("quirks", "quirks-rust", json!({"allow_http": [site.origin], "config": {"url": url}})).await;
    limit_files(&host, FEW_FILES);
    let runs = futures::future::join_all((0..3).map(|_| host.start_handler("quirks", json!("heads-first")))).await;
    for id in runs {
        assert_eq!(host.output(&id).await, 30 * 500_000);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_file_to_spare_a_request_waits_and_the_host_says_why() {
    let (folder, first, second) = (Folder::new(), Mock::new().await, Mock::new().await);
    let (host, mut child) = super::serve(&folder, &[], &[]).await;
    let by_name = second.origin.replace("127.0.0.1", "localhost");
    host.deploy("probe", "probe-rust", json!({"allow_http": [first.origin, second.origin, by_name]})).await;
    let both =
        [once(&second, "/echo", 300_000), with(once(&second, "", 300_000), json!({"url": format!("{by_name}/echo")}))];
    let id = host.start(json!([once(&first, "/held", 300_000), {"op": "all", "ops": both}])).await;
    first.has_seen(1).await;

    let (process, most) = (child.id().unwrap() as i32, Resource::NOFILE.get_hard().unwrap());
    prlimit(process, Resource::NOFILE, Some((3, most)), None).unwrap();
    first.release();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let warning =
        async { while !log.next_line().await.unwrap().unwrap().contains("no socket to spare: Too many open files") {} };
    tokio::time::timeout(std::time::Duration::from_secs(90), warning).await.unwrap();
    prlimit(process, Resource::NOFILE, Some((most.min(1024), most)), None).unwrap();
    assert_eq!(host.output(&id).await, json!(["1", ["1", "1"]]));
}
