//! The component that every TypeScript handler is made from: QuickJS, and the native modules that its bundle imports.
//!
//! The builder evaluates a bundle in it (`load`), and saves the memory. A run then starts from that snapshot.

mod allocator;
mod http;
mod json;
mod libc;
mod load;
mod names;
mod patched;
mod system;
mod task;

use std::cell::OnceCell;

use rquickjs::{Context, Function, Persistent};

wit_bindgen::generate!({ world: "handler", path: "../../wit" });

/// Tells a Stepwell host that many components share this module's code, so that it compiles the code once.
#[unsafe(link_section = "stepwell-engine")]
#[used]
static SHARED: [u8; 1] = [1];

thread_local! {
    static CONTEXT: OnceCell<Context> = const { OnceCell::new() };
    /// The bundle's function that runs the handler to its end.
    static RUN: OnceCell<Persistent<Function<'static>>> = const { OnceCell::new() };
}

fn context() -> Context {
    CONTEXT.with(|context| context.get().cloned()).expect("the builder has started the engine")
}

struct Handler;

impl Guest for Handler {
    fn run(input: String) -> Result<String, Failure> {
        let run = RUN.with(|run| run.get().cloned()).expect("the builder has loaded a handler");
        context().with(|ctx| {
            let completion = run.restore(&ctx).and_then(|run| run.call((input,))).and_then(task::completion);
            completion.unwrap_or_else(|error| {
                let message = load::describe(&ctx, error);
                Err(Failure { code: "bug".into(), message, retryable: false, extra: None })
            })
        })
    }
}

export!(Handler);
