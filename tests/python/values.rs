//! Values that pass through the journal, and come back with their annotated types. `values/` has the cases.

use crate::support::*;

/// Deploys a project of `values/`, on a host that replays at every wake-up.
async fn serve(project: &str) -> (Folder, Serving) {
    let folder = Folder::new();
    for file in std::fs::read_dir(root().join("tests/python/values").join(project)).unwrap().flatten() {
        if file.path().is_file() {
            folder.write(&format!("project/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
        }
    }
    folder.run(&["deploy", "project"]).await.ok();
    let host = folder.serve(&["--max-parked", "0"]).await;
    (folder, host)
}

async fn output(host: &Api, input: Value) -> Value {
    host.output(&host.start_handler("values", input).await).await
}

/// The cases share one test, because they share one build.
#[tokio::test]
async fn values_come_back_equal_or_are_refused_by_name() {
    let (_folder, host) = serve("own").await;
    results_are_journaled_as_documented_and_come_back_equal(&host).await;
    results_that_would_change_are_refused(&host).await;
    inputs_payloads_and_outputs_keep_their_types(&host).await;
    a_bad_input_is_named_with_its_place(&host).await;
    native_modules_draw_no_seed_in_a_run(&host).await;
}

async fn results_are_journaled_as_documented_and_come_back_equal(host: &Api) {
    let id = host.start_handler("values", json!({"case": "kept"})).await;
    let expected = host.output(&id).await;
    assert_eq!(column(&host.entries(&id, "step.completed").await, "result"), expected);
    assert!(expected.as_array().unwrap().len() > 50);
}

async fn results_that_would_change_are_refused(host: &Api) {
    let id = host.start_handler("values", json!({"case": "refused"})).await;
    let cases: Vec<(String, String)> = serde_json::from_value(host.output(&id).await).unwrap();
    assert!(cases.len() > 15);
    for (part, message) in cases {
        assert_mentions(message, &["invalid-json: the step's result", &part]);
    }
    assert!(!json!(host.journal(&id).await).to_string().contains("swordfish"));
}

async fn inputs_payloads_and_outputs_keep_their_types(host: &Api) {
    let shelf = json!({"box": {"item": {"price": 1.5}}, "link": "https://shop.example"});
    let got = output(host, json!({"case": "family", "shelf": shelf, "wait": 90})).await;
    assert_eq!(json!([got[0], got[1], got[2]]), json!(["Line(price=Decimal('1.5'))", {"userName": "Ada"}, "PT1M30S"]));
    assert_mentions(&got[3][0], &["the child's input", "its Hidden.note would come back with another value"]);
    assert_mentions(&got[3][1], &["the message", "it holds a SecretStr"]);
    assert_eq!(output(host, json!({"case": "echo", "wait": "P1WT0.5S"})).await["wait"], "P7DT0.5S");
}

async fn a_bad_input_is_named_with_its_place(host: &Api) {
    let shelf = json!({"box": {"item": {"price": 1}}, "link": "https://shop.example"});
    for (input, part) in [
        (json!({"wait": "P1M"}), "the value.wait is no timedelta: it is 'P1M'; give seconds, or ISO 8601"),
        (json!({"shelf": with(shelf.clone(), json!({"count": -1}))}), "the value.shelf.count is invalid: Input should"),
        (json!({"shelf": with(shelf, json!({"box": {"item": {}}}))}), "the value.shelf.box.item.price is invalid"),
    ] {
        let id = host.start_handler("values", with(input, json!({"case": "echo"}))).await;
        assert_mentions(&host.settled(&id, "failed").await["error"], &["invalid-input", part]);
    }
}

async fn native_modules_draw_no_seed_in_a_run(host: &Api) {
    let [live, replayed]: [f64; 2] = serde_json::from_value(output(host, json!({"case": "seeds"})).await).unwrap();
    assert_eq!(live, replayed);
}

#[tokio::test]
#[ignore = "it builds with three large packages"]
async fn the_vendors_replies_come_back_as_their_clients_made_them() {
    let (_folder, host) = serve("vendors").await;
    let right =
        json!({"as sent": [true, true], "years": [2027, 2027, 2027], "streamed": ["Hello", {"a": 1}], "file": "fffe"});
    assert_eq!(output(&host, json!(null)).await, right);
}
