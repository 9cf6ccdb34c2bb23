//! Top-level code, which runs during the build.

use super::*;

const HANDLER: &str = "export default handler(() => null);";

#[tokio::test]
async fn its_state_is_where_each_run_starts() {
    let source = "
        const seen = [await new Promise((resolve) => setTimeout(resolve, 60_000, 'awaited'))];
        setTimeout(() => seen.push('left running'), 5);
        setInterval(() => seen.push('swept'), 3_600_000).unref();
        seen.push(new Date().getFullYear() > 2025, Math.random() !== Math.random());
        console.log('printed during the build');
        export default handler(() => seen);";
    let folder = project(2, source, "");
    let built = folder.run(&["build", "project"]).await;
    assert_mentions(&built.stderr, &["printed during the build"]);
    assert_eq!(output(&folder, &[]).await, json!(["awaited", true, true, "left running"]));
}

#[tokio::test]
async fn what_it_cannot_do_fails_the_build_by_name() {
    let cases: [(&str, &[&str]); 8] = [
        ("process.env.SHOP_KEY.length;", &["TypeError", "process.env.SHOP_KEY is not set", "{{secret:NAME}}"]),
        (
            "throw new Error('outer', { cause: new RangeError('inner') });",
            &["threw Error: outer: RangeError: inner", "at handler.ts:2"],
        ),
        ("await fetch('http://127.0.0.1:9');", &["call 127.0.0.1:9 from a step", "at handler.ts:2"]),
        ("await new Promise(() => {});", &["a promise that nothing can settle"]),
        ("setInterval(() => {}, 1000);", &["a timer that repeats for ever"]),
        ("(function down() { down(); })();", &["top-level code", "too deeply"]),
        ("new WebAssembly.Module();", &["WebAssembly is not defined", "written in JavaScript"]),
        ("try { process.env.REGION; } catch {}", &["REGION", "inside the handler or a step", "handler.ts:2"]),
    ];
    for (source, words) in cases {
        let folder = project(2, &format!("{source}\n{HANDLER}"), "[config]\nREGION = \"north\"\n");
        folder.run(&["build", "project"]).await.fails_with(words);
    }
}

#[tokio::test]
async fn it_sees_node_env_and_a_new_value_builds_again() {
    let source = "const mode = process.env.NODE_ENV; export default handler(() => mode);";
    let folder = project(2, source, "[config]\nNODE_ENV = \"test\"\n");
    assert_eq!(output(&folder, &[]).await, "test");
    assert_eq!(output(&folder, &["--config", "NODE_ENV=production"]).await, "production");
}

#[tokio::test]
async fn two_builds_of_one_source_are_the_same() {
    let build = async || {
        let folder = project(2, HANDLER, "");
        std::fs::read(folder.run(&["build", "project"]).await.ok().trim()).unwrap()
    };
    assert!(build().await == build().await);
}

#[tokio::test]
async fn every_environment_gets_the_same_build_which_knows_the_keys_of_all() {
    let manifest = "[env.staging.config]\nDEBUG = \"yes\"\n[env.production.config]\nREGION = \"eu\"\n";
    let folder = project(2, "export default handler(() => ({ ...process.env }));", manifest);
    folder.run(&["build", "project"]).await.ok();
    for (environment, config) in [("staging", json!({"DEBUG": "yes"})), ("production", json!({"REGION": "eu"}))] {
        let ran = folder.run(&["run", "project", "--env", environment]).await;
        assert!(!ran.stderr.contains("Building"), "{ran:?}");
        assert_eq!(ran.json(), config);
    }
    let folder = project(2, &format!("const region = process.env.REGION; {HANDLER}"), manifest);
    folder.run(&["build", "project"]).await.fails_with(&["top-level code reads process.env.REGION"]);
}
