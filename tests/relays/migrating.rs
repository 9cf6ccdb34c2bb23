//! What release 1 set aside.

use stepwell::Options;

use super::*;

/// Release 1 had no Redis store.
#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_release_1_set_aside_can_be_delivered_again() {
    for store in [StoreKind::Sqlite, StoreKind::Postgres] {
        store.run(Box::pin(deliver_again())).await;
    }
}

async fn deliver_again() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let is_sqlite = StoreKind::current() == StoreKind::Sqlite;
    let archive = root().join(format!("tests/releases/1/{}.tar.gz", if is_sqlite { "sqlite" } else { "postgres" }));
    let archive = flate2::read::GzDecoder::new(std::fs::File::open(archive).unwrap());
    tar::Archive::new(archive).unpack(folder.data()).unwrap();
    // Release 1 could store a refusal twice, and kept it after its run was deleted, even if the id was used again.
    let (after_start, before_start) = ("2100-01-01T00:00:00.000Z", "2020-01-01T00:00:00.000Z");
    let refusals = [
        ("waiting", 1, after_start),
        ("waiting", 1, after_start),
        ("deleted", 1, after_start),
        ("waiting", 2, before_start),
    ];
    let rows = refusals.map(|(run, seq, at)| {
        let refusal = format!(r#"{{"namespace":"default","run":"{run}","seq":{seq},"at":"{at}","error":"no\u0000"}}"#);
        format!("('hook', {})", blob(&refusal))
    });
    let fill = format!(
        "INSERT INTO relays VALUES ('hook', 1); INSERT INTO set_aside (relay, refusal) VALUES {}",
        rows.join(", ")
    );
    let mut options = Options::new(folder.data());
    if is_sqlite {
        folder.database().execute_batch(&fill).unwrap();
    } else {
        let url = Server::shared().new_database().await;
        query(&url, &std::fs::read_to_string(folder.data().join("dump.sql")).unwrap()).await;
        query(&url, &format!("{fill}; UPDATE hosts SET expires_at = now() - interval '1 hour'")).await;
        options.database = Some(stepwell::Database::new(url));
    }
    let mut relay = webhook(&mock);
    relay.kinds = vec!["run.created".into()];
    options.relays = vec![relay];
    let host = stepwell::Host::open(options).await.unwrap();

    let relay = host.relays(Default::default()).await.unwrap().items.pop().unwrap();
    assert_eq!((relay.set_aside, &*relay.latest_set_aside[0].run), (1, "waiting"));
    assert_eq!(relay.latest_set_aside[0].seq, 1);
    assert_eq!(host.redeliver_relay("hook").await.unwrap().entries, 1);
    until("it arrives", async || mock.bodies().into_iter().find(|body| body["data"]["run"] == "waiting")).await;
    host.close().await;
}
