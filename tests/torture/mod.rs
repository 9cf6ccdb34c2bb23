//! SIGKILL at random moments under load.

mod visitors;

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use self::visitors::Visitors;
use crate::support::*;

/// Most hosts die at once. Every fifth lives long enough for a worker's lease to lapse.
async fn live(random: &mut SmallRng, kill: u64) {
    let longest_micros = if kill % 5 == 4 { 800_000 } else { 60_000 };
    tokio::time::sleep(Duration::from_micros(random.random_range(0..longest_micros))).await;
}

/// `KILLS` is the number for all three stores together.
fn share_of_kills(store: StoreKind) -> u64 {
    (amount("KILLS", 60) + 2 - store as u64) / 3
}

/// A data folder has one host. A server has two, of which the older is killed.
#[apply(on_each_store)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long and scripts/torture run this test"]
async fn nothing_is_lost_doubled_or_reordered() {
    let (folder, store, mut random) = (Folder::new(), StoreKind::current(), SmallRng::seed_from_u64(0));
    let mut hosts = Vec::new();
    if store != StoreKind::Sqlite {
        let url = store.new_database().await;
        folder.write("stepwell.toml", format!("database = {url:?}\nlease = '1s'"));
        hosts.push(folder.serve(&[]).await);
    }
    hosts.push(folder.serve(&[]).await);
    let targets = Targets::default();
    targets.aim_at(&hosts);
    let (load, crew, visitors) = (Load::on(&hosts[0]).await, Crew::on(&targets).await, Visitors::on(&targets).await);

    let kills = share_of_kills(store);
    for kill in 0..kills {
        load.goes_on(1).await;
        // Hosts that all die young would never take over a duty, nor run a suspect, and the visitors wait for both.
        if kill % 8 == 7 {
            visitors.go_on().await;
        }
        live(&mut random, kill).await;
        hosts.remove(0).sigkill().await;
        if store == StoreKind::Sqlite {
            assert!(folder.data().join("stepwell.db-wal").metadata().unwrap().len() < 64 * MIB as u64);
        }
        hosts.push(folder.serve(&["--max-parked", ["0", "256"][kill as usize % 2]]).await);
        load.aim_at(&hosts);
        targets.aim_at(&hosts);
    }

    let host = &hosts[0];
    let (Audit { runs, requests, cut_short }, calls, visits) =
        tokio::join!(load.audit(host), crew.audit(host), visitors.audit(host));
    assert_eq!(folder.run(&["verify", "--json"]).await.json()["runs"], runs + calls.runs + visits.runs);
    println!("\n{kills} kills on {store:?}: {runs} runs, {requests} requests, {cut_short} attempts cut short");
    println!("  {calls:?}\n  {visits:?}");
    assert!(cut_short + visits.cut_short > 0, "no kill hit an attempt");
    assert!(calls.lapses > 0 && calls.tasks > calls.runs, "no worker was lost");
    assert!(visits.overlaps > 0 && visits.retries > 0, "no steps overlapped, or no run was retried");
    // On a server, the upload of a host that has died may still be going on, for all that the others know.
    if store == StoreKind::Sqlite {
        let leftovers =
            "SELECT count(*) FROM blob_pieces WHERE blob NOT IN (SELECT id FROM blobs WHERE state = 'whole')";
        let count = || folder.database().query_row(leftovers, [], |row| row.get::<_, i64>(0)).unwrap();
        until("nothing is left of the cut uploads", async || (count() == 0).then_some(())).await;
    }
}
