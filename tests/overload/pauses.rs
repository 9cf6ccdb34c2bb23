//! A host whose whole process is stopped for a while, as in a frozen virtual machine.

use std::time::Duration;

use crate::support::*;

async fn pause(host: &Serving, millis: u64) {
    Folder::freeze(&host.child).await;
    tokio::time::sleep(Duration::from_millis(millis)).await;
    Folder::signal(&host.child, "CONT").await;
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_pause_is_not_processor_time_and_a_spinning_guest_is_still_stopped() {
    fn processor_ms(host: &Serving) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", host.child.id().unwrap())).unwrap();
        // The 14th and 15th fields are the times in the process and in the kernel, in hundredths of a second.
        10 * stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    }

    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", json!({"cpu_ms": 1000})).await;
    let before = processor_ms(&host);
    let id = host.start(json!([{"op": "spin"}])).await;
    until("it spins", async || (processor_ms(&host) >= before + 50).then_some(())).await;
    // The guest is not on its thread at every moment, so one pause might miss it.
    for _ in 0..2 {
        pause(&host, 1100).await;
    }
    assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "cpu-limit");
    let used = processor_ms(&host) - before;
    assert!(used >= 950, "the guest was stopped after {used} ms");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_is_not_an_attempt_s_time_and_a_silent_call_still_times_out() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let once = json!({"attempts": 1, "timeout_ms": 4000});
    let answered = host.start(json!([mock.step("/held", once.clone())])).await;
    let silent = host.start(json!([mock.step("/silent", once)])).await;
    mock.has_seen(2).await;
    pause(&host, 4500).await;
    // The host serves a whole run first, so it has had time to act on its timers.
    host.probe(json!([step(1)])).await;
    mock.release();
    assert_eq!(host.output(&answered).await, json!(["1"]));
    assert_eq!(errors(&host.output(&silent).await), json!(["timeout"]));
}
