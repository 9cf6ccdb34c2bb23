//! Components that differ only in their snapshots share one engine's code, and behave as if each were compiled whole.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::support::*;

const MARK: &str = r#"(@custom "stepwell-engine" "")"#;

/// A component in the shape that wit-component gives, with core instances before and after the main module's.
#[derive(Clone)]
pub(super) struct Guest {
    mark: &'static str,
    memory: &'static str,
    /// The JSON that `run` returns from the address 64, in two bytes.
    output: u8,
    /// What `run` does first.
    code: &'static str,
    in_module: &'static str,
    in_component: String,
}

impl Default for Guest {
    fn default() -> Self {
        Self { mark: MARK, memory: "(memory $memory 1)", output: 10, code: "", in_module: "", in_component: "".into() }
    }
}

impl Guest {
    /// A guest with that text in its component, with the mark and without.
    #[cfg(target_os = "linux")]
    pub(super) fn marked_and_whole(in_component: &str) -> [Self; 2] {
        [MARK, ""].map(|mark| Self { mark, in_component: in_component.into(), ..Self::default() })
    }

    fn wasm(&self) -> Vec<u8> {
        let Self { mark, memory, output, code, in_module, in_component } = self;
        wat::parse_str(format!(
            r#"(component
                (core module $before (func (export "address") (result i32) i32.const 0))
                (core module $main
                    (import "before" "address" (func $address (result i32)))
                    {memory} (export "memory" (memory $memory))
                    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                    (func (export "run") (param i32 i32) (result i32) {code} call $address)
                    (data (memory $memory) (i32.const 4) "\40\00\00\00\02")
                    (data (memory $memory) (i32.const 64) "{output}")
                    {in_module} {mark})
                (core module $after
                    (import "main" "run" (func $run (param i32 i32) (result i32)))
                    (export "run" (func $run)))
                (core instance $before (instantiate $before))
                (core instance $main (instantiate $main (with "before" (instance $before))))
                (core instance $picked (export "run" (func $main "run")))
                (core instance $after (instantiate $after (with "main" (instance $picked))))
                (type $record (record (field "code" string) (field "message" string) (field "retryable" bool) (field "extra" (option string))))
                (import "failure" (type $failure (eq $record)))
                (func (export "run") (param "input" string) (result (result string (error $failure)))
                    (canon lift (core func $after "run") (memory (core memory $main "memory")) (realloc (core func $main "realloc"))))
                {in_component})"#
        ))
        .unwrap()
    }

    /// Returns the refusal of the upload, or else the run's output or its error's code.
    pub(super) async fn outcome(&self, host: &Api) -> Value {
        let mut uploaded = host.call("POST", "/v1/components", self.wasm()).await.json();
        if let Some(detail) = uploaded["detail"].as_str() {
            // The mark moves what follows it.
            return json!(detail.split("offset").next());
        }
        let digest = uploaded["digest"].take();
        let name = format!("h{}", &digest.as_str().unwrap()[..16]);
        let deployment = json!({"component": digest, "memory_mib": 64});
        host.post(&format!("/v1/handlers/{name}/versions"), deployment).await.json();
        let id = host.start_handler(&name, Value::Null).await;
        until("the run has ended or is blocked", async || {
            let run = host.run(&id).await;
            run["error"].get("code").or(run.get("output")).filter(|outcome| !outcome.is_null()).cloned()
        })
        .await
    }
}

/// Returns the cache's files of code that are not named for one of these components.
fn engines(folder: &Folder, guests: &[Guest]) -> BTreeSet<PathBuf> {
    use sha2::{Digest, Sha256};
    let digests = Vec::from_iter(guests.iter().map(|guest| hex::encode(Sha256::digest(guest.wasm()))));
    let files = std::fs::read_dir(folder.data().join("cache")).into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_own = |file: &PathBuf| digests.iter().any(|digest| file.to_str().unwrap().contains(digest));
    files.filter(|file| file.extension().unwrap() == "cwasm" && !is_own(file)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn snapshots_of_any_size_share_one_engine_and_no_memory() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    // Each run adds one to its output's last digit.
    let code = "(i32.store8 (i32.const 65) (i32.add (i32.load8_u (i32.const 65)) (i32.const 1)))";
    let guests = [(10, "(memory $memory 1)"), (20, "(memory $memory 2)"), (30, "(memory $memory 700)")]
        .map(|(output, memory)| Guest { output, memory, code, ..Guest::default() });
    for _ in 0..2 {
        assert_eq!(futures::future::join_all(guests.iter().map(|guest| guest.outcome(&host))).await, [11, 21, 31]);
    }
    assert_eq!(engines(&folder, &guests).len(), 1);

    let other = Guest::default();
    assert_eq!(other.outcome(&host).await, 10);
    assert_eq!(engines(&folder, &[&guests[..], &[other]].concat()).len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_engine_is_compiled_again_only_if_its_file_is_missing_or_damaged() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::bare();
    let guests = [10, 20].map(|output| Guest { output, ..Guest::default() });
    assert_eq!(guests[0].outcome(&*folder.serve(&[]).await).await, 10);
    let engine = engines(&folder, &guests).pop_first().unwrap();
    let code = std::fs::read(&engine).unwrap();
    // While this is open, no new file can get its number.
    let first = std::fs::File::open(&engine).unwrap();
    assert_eq!(guests[1].outcome(&*folder.serve(&[]).await).await, 20);
    assert_eq!(engine.metadata().unwrap().ino(), first.metadata().unwrap().ino());

    let mut damaged = code.clone();
    damaged[code.len() / 2] ^= 1;
    for damage in [None, Some(damaged)] {
        std::fs::remove_file(&engine).unwrap();
        if let Some(damaged) = damage {
            std::fs::write(&engine, damaged).unwrap();
        }
        let host = folder.serve(&[]).await;
        assert_eq!([guests[0].outcome(&host).await, guests[1].outcome(&host).await], [10, 20]);
        assert!(std::fs::read(&engine).unwrap() == code);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_s_projects_share_an_engine_through_a_folder_that_only_that_user_can_write_to() {
    let home = Folder::bare();
    let shared = home.path().join("stepwell/engines");
    let run = async |output: u8| {
        let (folder, guest) = (Folder::bare(), Guest { output, ..Guest::default() });
        folder.write("guest.wasm", guest.wasm());
        let mut command = folder.command(&["run", "guest.wasm"]);
        command.env("XDG_CACHE_HOME", home.path()).env("STEPWELL_LOG", "stepwell=debug");
        let ran = Ran::of(command.spawn().unwrap()).await;
        assert_eq!((ran.stdout.trim(), engines(&folder, &[guest]).len()), (&*output.to_string(), 1), "{ran:?}");
        ran.stderr
    };
    let compiling = "compiling the engine";
    assert_mentions(run(10).await, &[compiling]);
    assert!(!run(20).await.contains(compiling));

    for file in std::fs::read_dir(&shared).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_mentions(run(30).await, &[compiling]);
    assert!(!run(40).await.contains(compiling));

    std::fs::set_permissions(&shared, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    assert_mentions(run(50).await, &[compiling, "another user can write to"]);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_host_without_a_pool_has_an_engine_of_its_own() {
    let folder = Folder::bare();
    let guests = [Guest::default()];
    folder.write("guest.wasm", guests[0].wasm());
    for (address_bytes, count) in [(rlimit::INFINITY, 1), (4 << 30, 2), (rlimit::INFINITY, 2)] {
        let mut command = folder.command(&["run", "guest.wasm"]);
        command.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2"), ("MALLOC_ARENA_MAX", "1")]);
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || rlimit::Resource::AS.set(address_bytes, rlimit::INFINITY)) };
        assert_eq!(Ran::of(command.env("XDG_CACHE_HOME", folder.path()).spawn().unwrap()).await.ok(), "10\n");
        assert_eq!(engines(&folder, &guests).len(), count);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_keeps_an_engine_that_is_in_use() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    let guests = [Guest::default(), Guest { mark: "", ..Guest::default() }];
    guests[0].outcome(&host).await;
    let engine = engines(&folder, &guests).pop_first().unwrap();
    std::fs::File::open(&engine).unwrap().set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    guests[1].outcome(&host).await;
    assert!(engine.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_mark_changes_nothing_that_a_component_does_or_may_do() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    let module = |in_module, code| Guest { in_module, code, ..Guest::default() };
    let component = |text: &str| Guest { in_component: text.into(), ..Guest::default() };
    let memory = |memory, code| Guest { memory, code, ..Guest::default() };
    let again = r#"(core instance (instantiate $main (with "before" (instance $before))))"#;
    let more_instances = |count| component(&"(core instance (instantiate $before))".repeat(count));
    let with_memory = "(core module $more (memory 1)) (core instance (instantiate $more))";
    let start = "(func $start (i32.store8 (i32.const 65) (i32.load8_u (i32.const 64)))) (start $start)";
    let size = "(i32.store8 (i32.const 65) (i32.add (i32.const 48) (memory.size)))";
    let past_maximum = "(i32.store8 (i32.const 65) (i32.add (i32.const 56) (memory.grow (i32.const 2))))";
    let cases = [
        (module(start, ""), "11"),
        (module(r#"(data (i32.const 65) "7")"#, ""), "17"),
        (module(r#"(data $passive "42")"#, "(memory.init $passive (i32.const 64) (i32.const 0) (i32.const 2))"), "42"),
        (module(r#"(data "unused")"#, ""), "10"),
        (module("", "(memory.init 1 (i32.const 64) (i32.const 0) (i32.const 2))"), "trap"),
        (module(r#"(data (i32.const 65536) "x")"#, ""), "trap"),
        (module("", "(drop (i32.load (i32.const 65536)))"), "trap"),
        (module("", "(drop (memory.grow (i32.const 1024)))"), "memory-limit"),
        (module("(memory 1)", ""), "10"),
        (module("(memory 1) (memory 1)", ""), "does not compile"),
        (module("", "i64.const 0"), "does not compile"),
        (module("(tag)", ""), "exception handling"),
        (memory("(memory $memory 3)", size), "13"),
        (memory("(memory $memory 1 2)", past_maximum), "17"),
        (memory("(memory $memory 1025)", ""), "memory-limit"),
        (memory("(memory $memory 2 1)", ""), "does not compile"),
        (component(again), "10"),
        (component(&again.repeat(2)), "memories"),
        (component(&format!("{with_memory} (core instance (instantiate $more))")), "memories"),
        (
            component(&format!("(component $nested {with_memory}) {}", "(instance (instantiate $nested))".repeat(2))),
            "memories",
        ),
        (more_instances(197), "10"),
        (more_instances(198), "instances"),
        (component(r#"(export "module" (core module $main))"#), "10"),
        (component("(core instance (instantiate 3))"), "does not compile"),
        (component(r#"(import "stepwell-snapshot" (core module))"#), "an import that this host lacks"),
        (component(r#"(import "stepwell-snapshot" (func))"#), "an import that this host lacks"),
        (component(r#"(import "missing" (func))"#), "an import that this host lacks"),
    ];
    for (index, (marked, part)) in cases.into_iter().enumerate() {
        let whole = Guest { mark: "", ..marked.clone() }.outcome(&host).await;
        assert_eq!(marked.outcome(&host).await, whole, "case {index}");
        assert!(whole.to_string().contains(part), "case {index}: {whole}");
    }
}
