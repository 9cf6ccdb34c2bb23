//! The parsers that only a guest reaches, on mutated input. `host/src/fuzz` has the others.

use crate::support::*;

fn texts(corpus: &[&str], count: usize) -> Vec<String> {
    mutations(corpus, count).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}

#[apply(on_each_store)]
async fn a_placeholder_is_filled_in_only_if_it_is_whole_and_allowed() {
    let (host, mock, value) = (Inside::rust().await, Mock::new().await, "s\"e\\c\nret");
    host.deploy_probe(mock.allowed()).await;
    for (name, in_body) in [("k1", true), ("k2", false)] {
        let secret = json!({"value": value, "origins": [mock.origin], "in_body": in_body});
        host.call("PUT", &format!("/v1/secrets/{name}"), secret.to_string()).await.expect(204);
    }
    let mut spellings = Vec::new();
    for open in ["{{", "%7B%7B", "%7B%7b", "%7b%7B", "%7b%7b"] {
        for colon in [":", "%3A", "%3a"] {
            for close in ["}}", "%7D%7D", "%7D%7d", "%7d%7D", "%7d%7d"] {
                spellings.push(format!("{open}secret{colon}k1{close}"));
            }
        }
    }
    let corpus = [
        "a {{secret:k1}} b {{secret:k2}}",
        "{{secret:{{secret:k1}}}}{{secret:k1}}",
        "%7B%7Bsecret%3Ak1%7D%7D 1",
        "%7b%7Bsecret%3ak1%7d%7d %7b%7bsecret%3ak2%7D%7d",
    ];
    let near_misses = ["{%7Bsecret:k1}}", "{{secret:k1%7d}", "{{SECRET:k1}}", "{{secret:K1}}", "{{secret%3a%6b1}}"];
    let cases = [texts(&corpus, 400), spellings.clone(), near_misses.map(String::from).into()].concat();
    for cases in cases.chunks(100) {
        host.probe(cases.iter().map(|text| mock.step("/", json!({"value": text}))).collect()).await;
    }
    assert_eq!(mock.seen().len(), cases.len());
    for (text, body) in cases.iter().zip(mock.bodies()) {
        let filled = spellings.iter().fold(text.clone(), |text, whole| text.replace(whole, value));
        assert_eq!(body, filled, "{text:?}");
    }
}

#[apply(on_each_store)]
async fn a_duration_in_typescript_is_refused_or_means_what_it_says() {
    let host = Inside::new(Setup { language: "typescript", ..Setup::default() }).await;
    /// Adds up terms, each of which is a number and a unit. Only a lone term may be negative.
    fn meaning(text: &str) -> Option<f64> {
        let symbols = [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 36e5), ("d", 864e5), ("w", 6048e5)];
        let words = [("min", 6e4), ("mins", 6e4), ("hour", 36e5), ("hours", 36e5), ("hr", 36e5), ("hrs", 36e5)];
        let term = |text: &str| {
            symbols.iter().chain(&words).find_map(|(unit, size)| {
                let number = text.strip_suffix(unit)?;
                Some(number.strip_suffix(' ').unwrap_or(number).parse::<f64>().ok()? * size)
            })
        };
        let split = |(at, _)| {
            let (first, rest) = text.split_at(at);
            let rest = rest.strip_prefix(' ').unwrap_or(rest);
            Some(term(first).filter(|_| !text.starts_with('-') && !rest.starts_with(['+', '-']))? + meaning(rest)?)
        };
        term(text).or_else(|| text.char_indices().find_map(split))
    }
    let mut cases = texts(&["1.5s", "7d", "250 ms", "1e3m", "1h 30min", "26 hours"], 400);
    cases.extend(["25E0 ms", "1E+2s", ".5h", "5.m", "-1w", "1S", "1e s"].map(String::from));
    for cases in cases.chunks(200) {
        let race = |text| json!({"op": "race", "ops": [{"op": "sleep", "name": hex::encode(text) + ".", "ms": text}, {"op": "take", "type": "t"}]});
        let id = host.start(cases.iter().map(race).collect()).await;
        let (results, sleeps) = (host.output(&id).await, host.entries(&id, "sleep.started").await);
        for (text, result) in cases.iter().zip(results.as_array().unwrap()) {
            let Some(meant) = meaning(text) else {
                assert_eq!(result["result"]["error"], "invalid-option", "{text:?}");
                continue;
            };
            let sleep = sleeps.iter().find(|sleep| sleep["name"] == hex::encode(text) + ".").expect(text);
            let longest = (stepwell::Timestamp::MAX.millis() - host.clock.millis()) as f64;
            assert!(
                ((millis(&sleep["deadline"]) - host.clock.millis()) as f64 - meant.clamp(0.0, longest)).abs() <= 1.0,
                "{text:?}"
            );
        }
    }
}
