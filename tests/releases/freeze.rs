//! Makes a release's folder, for `scripts/freeze`.

use super::*;

/// Returns the clients' source and their tests, which `scripts/check-clients --release` runs.
fn clients() -> Vec<(String, Vec<u8>)> {
    // These need the examples, which are not kept.
    let left_out = ["clients/tests/invoice.test.mjs", "clients/tests/test_report_example.py"];
    let names = sources::files(&root().join("clients")).into_keys().map(|name| format!("clients/{name}"));
    let names = names.filter(|name| !left_out.contains(&&**name)).chain(["tests/support/host.mjs".into()]);
    names.map(|name| (name.clone(), read(root(), &name).into())).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is for scripts/freeze"]
async fn freeze() {
    let (release, wasm) = (std::env::var("RELEASE").unwrap(), std::fs::read(std::env::var("PROBE").unwrap()).unwrap());
    let release = &root().join("tests/releases").join(release);
    std::fs::create_dir(release).unwrap();
    zip(release, "probe.wasm.gz", &wasm);
    pack(release, "clients", &clients());
    std::fs::copy(root().join("wit/task.wit"), release.join("task.wit")).unwrap();
    std::fs::write(release.join("flags.txt"), surface::flags().await.join("\n") + "\n").unwrap();
    std::fs::write(release.join("exports.txt"), Vec::from_iter(exports::exports()).join("\n") + "\n").unwrap();
    std::fs::write(release.join("openapi.json"), format!("{:#}\n", surface::document().await)).unwrap();
    for store in [StoreKind::Sqlite, StoreKind::Postgres, StoreKind::Redis] {
        stores::freeze(release, store, &wasm).await;
    }
}
