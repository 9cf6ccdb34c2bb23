//! A host that is killed again and again must find the run that is to blame, and only that run.

use crate::support::*;

/// Returns the number of deaths that the run would have if the host died now.
fn deaths_if_killed(folder: &Folder, id: &str) -> u32 {
    let sql = "SELECT coalesce((SELECT CAST(value AS INTEGER) FROM facts WHERE run = key AND name = 'deaths'), 0)
                   + (status = 'running')
               FROM runs WHERE id = ?";
    folder.database().query_row(sql, [id], |row| row.get(0)).unwrap()
}

async fn would_have(deaths: u32, folder: &Folder, id: &str) {
    until("the run's row says what it does", async || (deaths_if_killed(folder, id) == deaths).then_some(())).await;
}

/// Makes every run come out of the last death with this count.
fn set_deaths(folder: &Folder, deaths: u32) {
    let sql = "INSERT OR REPLACE INTO facts SELECT key, 'deaths', CAST(? AS TEXT) FROM runs";
    folder.database().execute(sql, [deaths - 1]).unwrap();
}

fn patient_step(mock: &Mock, path: &str) -> Value {
    mock.step(path, json!({"attempts": 100, "delay_ms": 0}))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_keeps_killing_the_host_is_blocked_and_those_that_wait_beside_it_are_not() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let mut host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", with(mock.allowed(), json!({"cpu_ms": 3_600_000}))).await;
    let innocent = json!([patient_step(&mock, "/held")]);
    let neighbours = [host.start(innocent.clone()).await, host.start(innocent).await];
    let guilty = host.start(json!([{"op": "spin"}])).await;
    for death in 1..=6 {
        // The guilty run's turn has no end, so it must hold up no run that was only waiting.
        mock.has_seen(2 * death as usize).await;
        would_have(death, &folder, &guilty).await;
        until("they wait", async || neighbours.iter().all(|id| deaths_if_killed(&folder, id) < 3).then_some(())).await;
        host.sigkill().await;
        host = folder.serve(&[]).await;
    }
    assert_mentions(&host.settled(&guilty, "blocked").await["error"], &["crash-loop", "6 times", "resume"]);
    (0..14).for_each(|_| mock.release());
    for id in &neighbours {
        assert_eq!(host.output(id).await, json!(["1"]));
        // Each kill has still used an attempt.
        assert_eq!(host.entry(id, "step.completed", 1).await["attempt"], 7);
    }
    assert!(host.order(&guilty, "resume", json!({})).await);
    host.reaches(&guilty, "running").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_kills_the_host_only_once_its_reply_has_come_is_blocked_too() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let mut host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", with(mock.allowed(), json!({"cpu_ms": 3_600_000}))).await;
    let id = host.start(json!([with(patient_step(&mock, "/held"), json!({"do": "spin"}))])).await;
    mock.has_seen(1).await;
    mock.release();
    host.sigkill().await;
    set_deaths(&folder, 5);

    host = folder.serve(&[]).await;
    mock.has_seen(2).await;
    would_have(5, &folder, &id).await;
    mock.release();
    // The reply comes in parts, and the run may wait between them.
    let blocked = until("a kill finds it computing", async || {
        let run = host.run(&id).await;
        if run["status"] == "running" && deaths_if_killed(&folder, &id) == 6 {
            host.child.kill().await.unwrap();
            mock.release();
            host = folder.serve(&[]).await;
        }
        (run["status"] == "blocked").then_some(run)
    });
    assert_eq!(blocked.await["error"]["code"], "crash-loop");
}

#[tokio::test(flavor = "multi_thread")]
async fn suspects_that_compute_one_at_a_time_still_wait_for_their_replies_together() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let ops = json!([patient_step(&mock, "/together/20")]);
    let ids = futures::future::join_all((0..10).map(|_| host.start(ops.clone()))).await;
    mock.has_seen(10).await;
    host.sigkill().await;
    set_deaths(&folder, 5);

    let host = folder.serve(&[]).await;
    for id in &ids {
        assert_eq!(host.output(id).await, json!(["1"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspect_that_is_close_to_being_blocked_computes_only_on_a_host_that_has_lived_for_a_while() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let id = host.start(json!([patient_step(&mock, "/together/2")])).await;
    mock.has_seen(1).await;
    host.sigkill().await;
    set_deaths(&folder, 4);

    let restarted_at = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let host = folder.serve(&[]).await;
    assert_eq!(host.output(&id).await, json!(["1"]));
    assert!(millis(&host.entry(&id, "step.started", 2).await["at"]) >= restarted_at + 2000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_death_counts_against_only_one_of_the_suspects_that_compute_one_at_a_time() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", json!({"cpu_ms": 3_600_000})).await;
    let ids = futures::future::join_all((0..3).map(|_| host.start(json!([{"op": "spin"}])))).await;
    host.sigkill().await;
    set_deaths(&folder, 3);

    let host = folder.serve(&[]).await;
    until("two of them have asked for a turn, and got none", async || {
        (host.list("/v1/runs?status=pending").await.len() == 2).then_some(())
    })
    .await;
    let counts = || Vec::from_iter(ids.iter().map(|id| deaths_if_killed(&folder, id)));
    until("the third computes", async || counts().contains(&4).then_some(())).await;
    host.sigkill().await;
    assert_eq!(counts().iter().sum::<u32>(), 3 + 3 + 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_graceful_stop_nor_a_death_after_an_advance_counts_against_a_run() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let mut host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let spinning = host.start(json!([{"op": "spin"}])).await;
    for _ in 0..7 {
        host.reaches(&spinning, "running").await;
        Folder::signal(&host.child, "TERM").await;
        assert!(host.child.wait().await.unwrap().success());
        host = folder.serve(&[]).await;
    }
    host.reaches(&spinning, "running").await;
    host.order(&spinning, "cancel", json!({"force": true})).await;

    let id =
        host.start(json!([{"op": "repeat", "times": 8, "ops": [mock.step("/held", json!({"delay_ms": 0}))]}])).await;
    for round in 0..8 {
        mock.has_seen(2 * round + 1).await;
        host.sigkill().await;
        (0..2).for_each(|_| mock.release());
        host = folder.serve(&[]).await;
    }
    assert_eq!(host.output(&id).await, json!([vec!["1"; 8]]));
}
