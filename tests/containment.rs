//! Guests that misbehave, and what Rust code sees of the sandbox.

use crate::support::*;

#[apply(on_each_store)]
async fn each_kind_of_excess_blocks_the_run_with_the_name_of_its_limit() {
    let host = Inside::rust().await;
    for (case, cpu_ms, parts) in [
        ("recurse", 30_000, ["trap", "call stack"]),
        ("exit", 30_000, ["trap", "`exit`"]),
        ("print-for-ever", 100, ["cpu-limit", "`cpu_ms`"]),
        ("one-endless-line", 100, ["cpu-limit", "`cpu_ms`"]),
        ("hoard-resources", 30_000, ["resource-limit", "4096"]),
        ("endless-random", 30_000, ["resource-limit", "random bytes"]),
        ("a panic", 30_000, [r#"there is no case \"a panic\""#, "quirks/src/lib.rs:"]),
    ] {
        let id = host.quirk(case, json!({"cpu_ms": cpu_ms})).await;
        let run = host.settled(&id, "blocked").await;
        assert_mentions(&run["error"], &parts);
        assert!(run["last_seq"].as_u64().unwrap() <= 1003, "{case}");
    }
    assert_eq!(host.output(&host.quirk("hoard-operations", json!({})).await).await, "too-many-pending");
    assert_eq!(host.output(&host.quirk("endless-words", json!({})).await).await, json!([false, false]));
}

#[apply(on_each_store)]
async fn a_guest_has_no_files_sockets_or_environment() {
    let host = Inside::rust().await;
    assert_eq!(
        host.output(&host.quirk("outside", json!({})).await).await,
        json!({"file": false, "variables": 0, "socket": false})
    );
}

#[apply(on_each_store)]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn spinning_guests_yield_to_the_others() {
    let host = Inside::rust().await;
    host.deploy_probe(json!({"cpu_ms": 3_600_000})).await;
    let spinners = futures::future::join_all((0..4).map(|_| host.start(json!([{"op": "spin"}])))).await;
    assert_eq!(host.probe(json!([step(1), step(2)])).await, json!([1, 2]));
    assert_eq!(host.run(&spinners[0]).await["status"], "running");
}

#[apply(on_each_store)]
async fn waiting_is_not_processor_time() {
    let host = Inside::rust().await;
    host.deploy_probe(json!({"cpu_ms": 250})).await;
    assert_eq!(host.probe(json!([{"op": "step", "value": 1, "work_ms": 500, "attempts": 1}])).await, json!([1]));
}

/// A component whose `run` first does `code`, and then returns what memory holds at 0.
fn raw_guest(code: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
            (core module $m
                (memory (export "memory") 1) (table 1 funcref)
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                (func (export "run") (param i32 i32) (result i32) {code} i32.const 0))
            (core instance $i (instantiate $m))
            (type $record (record (field "code" string) (field "message" string) (field "retryable" bool) (field "extra" (option string))))
            (import "failure" (type $failure (eq $record)))
            (func (export "run") (param "input" string) (result (result string (error $failure)))
                (canon lift (core func $i "run") (memory (core memory $i "memory")) (realloc (core func $i "realloc")))))"#
    ))
    .unwrap()
}

#[apply(on_each_store)]
async fn a_guest_with_no_sdk_cannot_harm_the_host() {
    let host = Inside::rust().await;
    for (code, status, part) in [
        ("", "failed", "invalid-json"),
        ("(i32.store (i32.const 8) (i32.const -1))", "blocked", "trap"),
        ("(i32.store (i32.const 0) (i32.const 9))", "blocked", "trap"),
        ("(drop (table.grow (ref.null func) (i32.const 1000000000)))", "blocked", "resource-limit"),
        ("(drop (memory.grow (i32.const 65535)))", "blocked", "memory-limit"),
    ] {
        assert_eq!(run_raw(&host, code, status).await["code"], part, "{code}");
    }
}

async fn run_raw(host: &Api, code: &str, status: &str) -> Value {
    let digest = host.call("POST", "/v1/components", raw_guest(code)).await.expect(200)["digest"].take();
    host.post("/v1/handlers/raw/versions", json!({"component": digest})).await.expect(201);
    host.settled(&host.start_handler("raw", Value::Null).await, status).await["error"].take()
}

#[apply(on_each_store)]
async fn the_end_of_either_stack_is_named_and_its_backtrace_is_short() {
    let host = Inside::rust().await;
    // The input is at 1024, and each call passes on an address 16 below its own.
    let recurse = "(drop (call 1 (i32.sub (local.get 0) (i32.const 16)) (i32.const 0)))";
    for code in [recurse.into(), format!("(i32.store (local.get 0) (i32.const 0)) {recurse}")] {
        let error = run_raw(&host, &code, "blocked").await;
        assert_mentions(&error["message"], &["the limit of its call stack"]);
        assert!((10..30).contains(&error["stack"].as_str().unwrap().lines().count()), "{error}");
    }
    let error = run_raw(&host, "(i32.store (i32.const -16) (i32.const 0))", "blocked").await;
    assert_eq!(error["message"], "the guest trapped: wasm trap: out of bounds memory access");
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn the_stack_of_a_deep_recursion_is_given_back() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    // A stack is the only kind of mapping with its size.
    let resident_stack_kib = || {
        let maps = std::fs::read_to_string(format!("/proc/{}/smaps", host.child.id().unwrap())).unwrap();
        let field = |name| maps.lines().filter_map(move |line| line.strip_prefix(name)?.split_whitespace().next());
        let stacks = field("Size:").zip(field("Rss:")).filter(|&(size, _)| size == "26112");
        stacks.map(|(_, resident)| resident.parse::<usize>().unwrap()).sum::<usize>()
    };
    // Each frame has at least 16 bytes.
    let call = "(drop (call 1 (i32.add (local.get 0) (i32.const 1)) (i32.const 0)))";
    run_raw(&host, &format!("(if (i32.lt_u (local.get 0) (i32.const 300000)) (then {call}))"), "failed").await;
    until("only the top of the stack is resident", async || (1..1024).contains(&resident_stack_kib()).then_some(()))
        .await;
}

#[apply(on_each_store)]
async fn a_component_with_exceptions_or_garbage_collection_is_refused_by_name() {
    let host = Inside::rust().await;
    for (module, feature) in [
        ("(tag)", "exception handling"),
        ("(func try_table end)", "exception handling"),
        ("(func try end)", "exception handling"),
        ("(func (param exnref))", "WebAssembly's"),
        ("(type (struct))", "(GC)"),
        ("(type (array i8))", "(GC)"),
        ("(func (param externref))", "(GC)"),
    ] {
        let wasm = wat::parse_str(format!("(component (core module {module}))")).unwrap();
        let refusal = host.call("POST", "/v1/components", wasm).await.refused(422, "invalid-component");
        assert_mentions(refusal, &[feature, "does not support"]);
    }
}

parked_and_evicted! {
    async fn system_time_hash_order_rand_and_uuid_are_the_same_on_replay(host) {
        let id = host.quirk("entropy", json!({})).await;
        host.parked(&id, 3).await;
        host.clock.advance(1000);
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        assert_eq!(output["seen"], output["recorded"]);

        let other = host.start_handler("quirks", json!("entropy")).await;
        host.send(&other, "go", 0).await;
        let other = host.output(&other).await;
        for field in ["now", "order", "rand", "uuid"] {
            assert_ne!(output["seen"][0][field], other["seen"][0][field]);
        }
    }

    async fn a_bare_sleep_moves_the_clock_on_and_costs_no_time_on_replay(host) {
        let id = host.quirk("bare-sleep", json!({})).await;
        until("it sleeps", async || (host.run(&id).await["status"] == "waiting").then_some(())).await;
        host.clock.advance(3_600_000);
        host.parked(&id, 1).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, 3600);
    }

    async fn usage_between_bare_sleeps_counts_once(host) {
        let id = host.quirk("usage-between-sleeps", json!({})).await;
        until("it has slept", async || {
            let run = host.reaches(&id, "waiting").await;
            host.clock.advance(3_600_000);
            (run["waiting_on"] != json!([])).then_some(())
        }).await;
        // A reply's usage is read before its waits, so the reply that first shows the wait may have older usage.
        assert_eq!(host.run(&id).await["usage"], json!({"naps": 15.0}));
    }

    async fn nans_are_canonical(host) {
        assert_eq!(host.output(&host.quirk("nan-bits", json!({})).await).await, 0x7ff8_0000_0000_0000u64.to_string());
    }
}
