//! What the command line points out about a namespace that may be mistyped.

use super::*;

#[tokio::test]
async fn the_first_thing_in_a_namespace_gets_a_notice() {
    let folder = with_probe();
    let run = async |words: &[&str], namespace: &str| {
        folder.run_with_input(&[words, &["--namespace", namespace]].concat(), "").await
    };
    let deploy = ["deploy", "probe.wasm"];
    let token = ["token", "create", "shop", "--role", "read"];
    for (first, second, namespace) in [(&deploy[..], &token[..], "prodution"), (&token, &deploy, "staging")] {
        assert_mentions(run(first, namespace).await.stderr, &[&format!("the new namespace \"{namespace}\"")]);
        let again = run(second, namespace).await;
        assert!(again.code == Some(0) && !again.stderr.contains("new namespace"), "{again:?}");
    }
    let secret = ["secret", "set", "key", "--reader", "probe", "--namespace", "vault"];
    assert_mentions(folder.run_with_input(&secret, "sesame").await.stderr, &["the new namespace \"vault\""]);
    assert_eq!(folder.run_with_input(&secret, "sesame").await.stderr, "");
    assert!(!run(&deploy, "default").await.stderr.contains("namespace"));

    let schedule = |handler| ["schedule", "add", "nightly", handler, "--every", "1d"];
    run(&schedule("probe"), "production").await.fails_with(&["The namespace \"production\" is empty"]);
    let refused = run(&schedule("other"), "prodution").await;
    assert!(refused.code == Some(1) && !refused.stderr.contains("is empty"), "{refused:?}");
}
