//! `stepwell migrate`.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_moves_whole_with_its_open_runs_and_is_left_as_it_was() {
    for is_killed in [true, false] {
        let (folder, mock, url) = (Folder::new(), Mock::new().await, Server::shared().new_database().await);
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
