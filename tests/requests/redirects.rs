//! Redirects: how edition 2 follows them, and what never goes along.

use super::site::{Site, bodies, exchanges, run_case};
use crate::support::*;

const SECRET: &str = "s3cr3t/value";

async fn set_secret(host: &Inside) {
    let secret = json!({"value": SECRET, "origins": ["*"], "in_url": true, "in_body": true});
    host.call("PUT", "/v1/secrets/key", secret.to_string()).await.expect(204);
}

in_every_setup! {
    async fn each_status_keeps_or_drops_the_method_and_the_body_as_fetch_does(host) {
        let (site, target) = (Site::new().await, Site::new().await);
        let end = target.page(200, &[], "end");
        let cases = [
            (301, "POST", "GET"), (302, "POST", "GET"), (303, "POST", "GET"), (307, "POST", "POST"), (308, "POST", "POST"),
            (301, "PUT", "PUT"), (302, "PUT", "PUT"), (303, "PUT", "GET"),
        ];
        let requests = cases.map(|(status, method, _)| {
            let url = site.redirect(status, &format!("{end}?q=1#part"));
            json!({"url": url, "method": method, "body": "sent", "headers": {"content-type": "a/b", "x-more": "kept"}})
        });
        let results = exchanges(&host, 2, &[&site, &target], json!(requests)).await;
        assert_eq!(bodies(&results), json!(vec!["end"; cases.len()]), "{results}");
        assert_eq!(json!([results[0]["url"], results[0]["headers"]]), json!([format!("{end}?q=1"), ["content-length"]]));
        for (seen, (status, method, becomes)) in target.seen().iter().zip(cases) {
            let has_body = becomes != "GET";
            let found = (seen.method().as_str(), seen.body() == "sent", seen.headers().contains_key("content-type"));
            assert_eq!(found, (becomes, has_body, has_body), "{status} {method}");
            assert_eq!([&seen.headers()["x-more"], &seen.headers()["host"]], ["kept", &target.origin["http://".len()..]]);
        }
    }

    async fn a_request_can_keep_or_forbid_a_redirect_and_edition_1_names_the_remedy(host) {
        let site = Site::new().await;
        let end = site.page(200, &[], "end");
        let url = site.redirect(302, "/0");
        let results = exchanges(&host, 2, &[&site], json!([{"url": url, "redirect": "manual"}, {"url": url, "redirect": "error"}])).await;
        assert_eq!(json!([results[0]["status"], results[0]["body"], results[0]["url"]]), json!([302, "moved", url]));
        assert_mentions(&results[1], &["http-302", &end, "forbids"]);
        assert_mentions(exchanges(&host, 1, &[&site], json!([{"url": url}])).await, &["http-302", &end, "edition = 2"]);
        assert!(site.seen().iter().all(|seen| seen.uri() == "/1"));
    }
}

parked_and_evicted! {
    in typescript;

    async fn a_request_object_keeps_its_mode_its_headers_and_its_body(host) {
        let site = Site::new().await;
        site.page(200, &[], "end");
        let url = site.redirect(307, "/0");
        for (edition, expected) in [(1, json!([307, 307, 307, 307, false])), (2, json!([307, 307, 307, 200, true]))] {
            let settings = json!({"edition": edition, "allow_http": [site.origin], "config": {"url": url}});
            assert_eq!(host.output(&host.quirk("request-objects", settings).await).await, expected);
        }
        for seen in site.seen() {
            assert!(seen.method() == "POST" && seen.body() == "sent" && seen.headers()["x-more"] == "kept", "{seen:?}");
        }
    }
}

#[apply(on_each_store)]
async fn each_hop_must_be_allowed_and_a_chain_must_end() {
    let (host, site, other) = (Inside::rust().await, Site::new().await, Site::new().await);
    let endless = site.redirect(302, "/0");
    let elsewhere = site.redirect(302, &other.page(200, &[], "end"));
    let urls = [
        endless,
        elsewhere.clone(),
        site.redirect(302, "ftp://localhost/"),
        site.redirect(302, &site.origin.replace("//", "//me:hunter2@")),
        site.page(302, &[], "nowhere"),
    ];
    let results = exchanges(&host, 2, &[&site], urls.map(|url| json!({"url": url})).into()).await;
    assert_eq!(errors(&results), json!(["http-302", "http-denied", "http-denied", "http-denied", "http-302"]));
    assert_mentions(&results[0], &["20 redirects"]);
    assert_mentions(&results[1], &["redirected", &format!("--allow-http {}", other.origin)]);
    assert!(!results.to_string().contains("hunter2"));
    assert_eq!(site.seen().len(), 21 + 4);

    let settings = json!({"edition": 2, "allow_http": [site.origin, "*"]});
    let results = run_case(&host, "exchanges", settings, json!([{"url": elsewhere}])).await;
    assert_mentions(results, &["http-denied", "a wildcard never reaches"]);
    assert!(other.seen().is_empty());
}

#[apply(on_each_store)]
async fn credentials_stay_with_the_first_origin() {
    let (host, site, other) = (Inside::rust().await, Site::new().await, Site::new().await);
    set_secret(&host).await;
    let back = site.page(200, &[], "end");
    let away = site.redirect(302, &other.redirect(302, &format!("{back}?{{{{secret:key}}}}")));
    let headers = json!({"authorization": "Basic a", "cookie": "b=c", "x-key": "{{secret:key}}", "x-more": "kept"});
    let request =
        json!({"url": site.redirect(307, &away), "method": "POST", "body": "{{secret:key}}", "headers": headers});
    assert_eq!(bodies(&exchanges(&host, 2, &[&site, &other], json!([request])).await), json!(["end"]));

    let [_, same_origin, returned] = &site.seen()[..] else { panic!("{:?}", site.seen()) };
    assert!(same_origin.body() == SECRET && same_origin.headers()["x-key"] == SECRET);
    assert!(same_origin.headers().contains_key("authorization") && same_origin.headers().contains_key("cookie"));
    for seen in [&other.seen()[0], returned] {
        assert_eq!(seen.headers()["x-more"], "kept");
        let text = format!("{seen:?}");
        assert!(!["s3cr3t", "authorization", "cookie", "x-key"].iter().any(|part| text.contains(part)), "{text}");
    }
}

#[apply(on_each_store)]
async fn a_secret_in_a_body_or_a_location_stops_a_redirect_and_is_never_shown() {
    let (host, site, other) = (Inside::rust().await, Site::new().await, Site::new().await);
    set_secret(&host).await;
    let end = other.page(200, &[], "end");
    let keyed = |location: &str| json!({"url": site.redirect(302, location) + "?key={{secret:key}}"});
    let near = site.page(200, &[], "end");
    let requests = json!([
        {"url": site.redirect(307, &end), "method": "POST", "body": "{{secret:key}}"},
        keyed(&format!("{end}?key=s3cr3t%2Fvalue")),
        keyed(&format!("{end}?key=s3cr3t/value")),
        keyed(&format!("{end}?next=%3Fkey%3Ds3cr3t%252fvalue")),
        keyed(&format!("{near}?key=s3cr3t%2Fvalue")),
    ]);
    let results = exchanges(&host, 2, &[&site, &other], requests.clone()).await;
    assert_eq!(errors(&results), json!(["secret-denied", "secret-denied", "secret-denied", "secret-denied", null]));
    assert_eq!(results[4]["url"], format!("{near}?key={{{{secret:key}}}}"));
    let unfollowed = exchanges(&host, 1, &[&site, &other], requests).await;
    assert_mentions(&unfollowed[1], &["http-302", &format!("{end}?key={{{{secret:key}}}}")]);
    assert!(other.seen().is_empty() && !format!("{results}{unfollowed}").contains("s3cr3t"), "{results}{unfollowed}");
}

#[tokio::test]
async fn a_scenario_answers_each_hop() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let scenario = json!({
        "input": [{"op": "step", "url": "https://a.test/old", "value": 1}],
        "replies": [
            {"method": "POST", "url": "https://a.test/old", "status": 303, "headers": {"location": "https://b.test/new"}},
            {"method": "GET", "url": "https://b.test/new", "text": "end"},
        ],
        "expect": {"output": ["end"]},
    });
    folder.write("moved.json", scenario.to_string());
    let words = ["test", "probe.wasm", "--scenario", "moved.json", "--edition", "2", "--allow-http", "https://*.test"];
    assert_mentions(folder.run(&words).await.ok(), &["ok "]);
}
