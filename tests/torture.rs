//! SIGKILL at random moments under load.

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long and scripts/torture run this test"]
async fn nothing_is_lost_doubled_or_reordered() {
    let (folder, mut random, kills) = (Folder::new(), SmallRng::seed_from_u64(0), amount("KILLS", 20));
    let mut host = folder.serve(&[]).await;
    let load = Load::on(&host).await;
    for kill in 0..kills {
        load.goes_on(1).await;
        tokio::time::sleep(Duration::from_micros(random.random_range(0..60_000))).await;
        host.sigkill().await;
        assert!(folder.data().join("stepwell.db-wal").metadata().unwrap().len() < 64 * MIB as u64);
        host = folder.serve(&["--max-parked", ["0", "256"][kill as usize % 2]]).await;
        load.aim_at([&host]);
    }
    let Audit { runs, requests, cut_short } = load.audit(&host).await;
    assert_eq!(folder.run(&["verify", "--json"]).await.json()["runs"], runs);
    println!("{kills} kills, {runs} runs, {requests} requests, {cut_short} attempts cut short");
    assert!(cut_short > 0, "no kill hit an attempt");
}
