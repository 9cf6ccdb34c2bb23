//! `stepwell migrate`.

use std::collections::BTreeSet;

use super::*;

#[apply(on_each_server)]
async fn a_folder_moves_whole_with_its_open_runs_and_is_left_as_it_was() {
    for is_killed in [true, false] {
        let (folder, mock, url) = (Folder::new(), Mock::new().await, StoreKind::current().new_database().await);
        let mut host = folder.serve(&[]).await;
        host.deploy("probe", "probe-rust", mock.allowed()).await;
        host.call("PUT", "/v1/secrets/key", json!({"value": "sesame", "origins": [mock.origin]}).to_string())
            .await
            .expect(204);
        host.call("PUT", "/v1/schedules/yearly", json!({"handler": "probe", "cron": "0 0 1 1 *"}).to_string())
            .await
            .expect(201);
        let secretive = mock.step("/echo", json!({"headers": {"key": "{{secret:key}}"}}));
        let ops = json!([{"op": "usage", "usage": {"tokens": 0.1}}, {"op": "hook", "type": "h"}, child("child", "kid", json!([wait("go")])), wait("early"), secretive]);
        let id = host.start_with(ops, json!({"labels": {"é": "ü"}, "concurrency_key": "k"})).await;
        let (queued, spinning) = (
            host.start_with(json!([step(1)]), json!({"concurrency_key": "k"})).await,
            host.start(json!([{"op": "spin"}])).await,
        );
        host.parked(&id, 3).await;
        host.parked("kid", 1).await;
        host.send(&id, "early", "a\u{0}b").await;
        let before = (host.run(&id).await, host.journal(&id).await);
        folder.run(&["migrate", "--to", &url]).await.fails_with(&["another host holds"]);
        Folder::signal(&host.child, if is_killed { "KILL" } else { "TERM" }).await;
        host.child.wait().await.unwrap();

        let files = crate::folder::files(&folder);
        assert_mentions(folder.run(&["migrate", "--to", &url]).await.ok(), &["Copied 4 runs", "no fault"]);
        folder.run(&["migrate", "--to", &url]).await.fails_with(&["already has", "new database"]);
        assert!(crate::folder::files(&folder) == files);

        let host = folder.serve(&["--database", &url]).await;
        assert_eq!((host.run(&id).await, host.journal(&id).await), before);
        assert_eq!(host.list("/v1/schedules").await[0]["name"], "yearly");
        host.send("kid", "go", 1).await;
        assert_eq!(
            host.output(&id).await.as_array().unwrap()[2..],
            [json!([{"payload": 1}]), json!({"payload": "a\u{0}b"}), json!("1")]
        );
        assert_eq!(
            (host.output(&queued).await, mock.seen()[0].headers["key"].to_str().unwrap()),
            (json!([1]), "sesame")
        );
        let sql = format!("SELECT 1 FROM runs WHERE id = '{spinning}' AND host > 0");
        until("the executing run goes on", async || query(&url, &sql).await.pop()).await;
    }
    Folder::bare().run(&["migrate", "--to", "postgres://127.0.0.1/x"]).await.fails_with(&["there is no data in"]);
}

/// Passes through each of the six directions.
#[tokio::test(flavor = "multi_thread")]
async fn an_installation_moves_between_any_two_stores_and_goes_on_in_each() {
    use StoreKind::{Postgres, Redis, Sqlite};
    let (mut folder, mut from) = (Folder::new(), None::<String>);
    let mut host = folder.serve_probe(&[]).await;
    host.deploy("large", "probe-typescript", json!({})).await;
    let blob = host.post("/v1/blobs", "x".repeat(MIB)).await.expect(201);
    let children = (0..6).map(|number| child("child", &format!("kid{number}"), json!([wait("go")])));
    let id = host.start_with(Value::from_iter(children), json!({"labels": {"blob": blob["$blob"]}})).await;
    for (number, store) in [Postgres, Redis, Sqlite, Redis, Postgres, Sqlite].into_iter().enumerate() {
        let kid = format!("kid{number}");
        until("it awaits the child", async || (host.run(&id).await["waiting_on"][0]["child"] == kid).then_some(()))
            .await;
        host.parked(&kid, 1).await;
        let before = (host.list("/v1/runs").await, host.journal(&id).await, host.list("/v1/handlers").await);
        let to = if store == Sqlite { None } else { Some(store.new_database().await) };
        let next = Folder::new();
        let flags =
            [("--from", &from), ("--to", &to)].into_iter().filter_map(|(flag, url)| Some([flag, url.as_deref()?]));
        let words = Vec::from_iter(["migrate"].into_iter().chain(flags.flatten()));
        let runner = if from.is_some() { &next } else { &folder };
        runner.run(&words).await.fails_with(&[if from.is_some() {
            "a host is using it"
        } else {
            "another host holds"
        }]);
        Folder::signal(&host.child, "TERM").await;
        host.child.wait().await.unwrap();
        assert_mentions(runner.run(&words).await.ok(), &[&format!("Copied {} runs", number + 2), "1 blob", "no fault"]);
        runner.run(&words).await.fails_with(&["already has"]);

        host = next.serve(&Vec::from_iter(to.iter().flat_map(|url| ["--database", url]))).await;
        assert_eq!((host.list("/v1/runs").await, host.journal(&id).await, host.list("/v1/handlers").await), before);
        host.send(&kid, "go", number).await;
        (folder, from) = (next, to);
    }
    assert_eq!(host.output(&id).await, Value::from_iter((0..6).map(|number| json!([{"payload": number}]))));
}

#[apply(on_each_server)]
async fn a_folder_that_a_database_has_replaced_is_copied_only_if_it_is_named() {
    let (folder, store) = (Folder::new(), StoreKind::current());
    let [first, second, unused] = [store.new_database().await, store.new_database().await, store.new_database().await];
    folder.copy("probe-rust", "probe");
    folder.run(&["run", "probe.wasm", "--input", "[]"]).await.ok();
    folder.write("stepwell.toml", format!("database = {first:?}"));
    let moved = folder.run(&["migrate", "--to", &first]).await;
    assert!(!moved.stderr.contains("warning"), "{moved:?}");
    assert_mentions(moved.ok(), &["Copied 1 run from .stepwell to"]);

    folder.run(&["migrate", "--to", &second]).await.fails_with(&["may be out of date", "--from", "--data"]);
    let named = folder.run(&["migrate", "--to", &second, "--data", ".stepwell"]).await;
    assert_mentions(&named.stderr, &["warning: this copies .stepwell"]);
    named.ok();

    // A database with no handlers cannot be newer than the folder.
    folder.write("stepwell.toml", format!("database = {unused:?}"));
    folder.run(&["runs"]).await.ok();
    folder.run(&["migrate", "--to", &store.new_database().await]).await.ok();
}

#[apply(on_each_server)]
async fn a_database_with_no_data_is_not_copied_verified_or_changed() {
    let (folder, url) = (Folder::bare(), StoreKind::current().new_database().await);
    folder.run(&["migrate", "--from", &url]).await.fails_with(&["there is no data in", "check the URL"]);
    folder.run(&["verify", "--database", &url]).await.fails_with(&["there is no data in", "check the URL"]);
    assert!(!folder.data().exists());
    let traces = match StoreKind::current() {
        StoreKind::Redis => ask_redis(&url, &["KEYS", &redis_key(&url, "*")]).await,
        _ => query(&url, "SELECT tablename FROM pg_tables WHERE schemaname = 'stepwell'").await,
    };
    assert!(traces.is_empty(), "{traces:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_into_redis_that_fails_or_is_killed_leaves_nothing_that_a_host_would_use() {
    let (folder, server) = (Folder::new(), Server::of(StoreKind::Redis, &[]));
    let host = folder.serve_probe(&[]).await;
    host.output(&host.start(json!([{"op": "step", "size": 900_000}])).await).await;
    host.post("/v1/blobs", "x".repeat(16 * MIB)).await.expect(201);
    host.sigkill().await;
    let (url, migrate) = (&*server.url, ["migrate", "--to", &server.url]);

    ask_redis::<()>(url, &["CONFIG", "SET", "maxmemory", "10mb"]).await;
    folder.run(&migrate).await.fails_with(&["was not copied", "it is full"]);
    assert_eq!(ask_redis::<Vec<String>>(url, &["KEYS", "*"]).await, ["stepwell:meta"]);
    ask_redis::<()>(url, &["CONFIG", "SET", "maxmemory", "0"]).await;

    // This is what a command that is killed at its last step leaves.
    folder.run(&migrate).await.ok();
    ask_redis::<()>(url, &["HSET", "stepwell:meta", "unfinished", "1"]).await;
    folder.run(&["runs", "--database", url]).await.fails_with(&["has not finished", "run it again"]);
    assert_mentions(folder.run(&migrate).await.ok(), &["Copied 1 run", "no fault"]);
}

/// `migrate` copies the columns that `schema.rs` lists, and Redis has only those.
#[tokio::test(flavor = "multi_thread")]
async fn both_sql_schemas_have_exactly_the_columns_that_statements_know() {
    let columns =
        |table: &'static transfer::Table| table.columns.iter().map(|(name, _)| format!("{}.{name}", table.name));
    let known = BTreeSet::from_iter(transfer::every_table().into_iter().flat_map(columns));
    let (folder, url) = (Folder::bare(), StoreKind::Postgres.new_database().await);
    drop((Sqlite::open(&folder.data()).unwrap(), open_database(&url).await));
    let in_postgres = "SELECT table_name || '.' || column_name FROM information_schema.columns
        WHERE table_schema = 'stepwell' AND is_generated = 'NEVER' AND table_name NOT IN ('hosts', 'duties', 'format')";
    assert_eq!(BTreeSet::from_iter(query(&url, in_postgres).await), known);
    let in_sqlite =
        "SELECT tables.name || '.' || columns.name FROM sqlite_schema tables, pragma_table_info(tables.name) columns
        WHERE tables.type = 'table' AND tables.name != 'sqlite_sequence'";
    let db = folder.database();
    let mut in_sqlite = db.prepare(in_sqlite).unwrap();
    assert_eq!(BTreeSet::from_iter(in_sqlite.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten()), known);
}
