//! The warning for a bare component that replaces a version with settings.

use super::*;

#[tokio::test]
async fn a_component_that_drops_settings_gets_a_warning_with_the_flags_that_keep_them() {
    let folder = with_probe();
    let settings = "--config currency=EUR --config kept=1 --allow-http https://shop.test --memory-mib 64 --edition 2";
    let full = Vec::from_iter(["deploy", "probe.wasm"].into_iter().chain(settings.split(' ')));
    for bare in [&["run", "probe.wasm", "--input", "[]"][..], &["deploy", "probe.wasm"]] {
        let restored = folder.run(&full).await;
        assert!(restored.code == Some(0) && !restored.stderr.contains("warning"), "{restored:?}");
        let ran = folder.run(&[bare, &["--config", "kept=2"]].concat()).await;
        let flags = "--config currency=...\n  --allow-http https://shop.test\n  --memory-mib 64\n  --edition 2\n";
        assert_mentions(
            &ran.stderr,
            &[&format!("has no manifest:\n  {flags}To keep them, deploy the project's folder")],
        );
        ran.ok();
    }
}
