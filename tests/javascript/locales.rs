//! The manifest's `locales`. The `intl` cases cover the default ones.

use super::*;

const SOURCE: &str = "export default handler(() => [
    (1234.5).toLocaleString('nb-NO'),
    new Date(0).toLocaleDateString('th', { dateStyle: 'long' }),
    (1234.5).toLocaleString('de'),
    Intl.NumberFormat.supportedLocalesOf(['da', 'nb']),
]);";

#[tokio::test]
async fn they_add_to_the_defaults() {
    let folder = project(2, SOURCE, "locales = [\"nb\", \"th-TH\"]\n");
    assert_eq!(output(&folder, &[]).await, json!(["1\u{a0}234,5", "1 มกราคม 2513", "1.234,5", ["nb"]]));
}

#[tokio::test]
async fn one_that_does_not_exist_fails_the_build() {
    for (locale, choice) in [("sv-XX", "sv-FI"), ("klingon", "nb, ne")] {
        let folder = project(2, SOURCE, &format!("locales = [\"{locale}\"]\n"));
        folder.run(&["build", "project"]).await.fails_with(&["`locales` in handler.toml", locale, choice]);
    }
}
