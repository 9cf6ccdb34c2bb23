//! Mistakes that block a run, and ways to make the host hold memory. The input names a case.
//!
//! A mistake is made only if the config has the key `bug`, so a version without that key is the fixed code.

use std::cell::Cell;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::Waker;
use std::time::Duration;

use stepwell_sdk::{Attempt, Context, Failure, OnExhausted, Result, handler, http, join_all};

const MIB: usize = 1 << 20;

#[handler]
async fn mistakes(ctx: Context, case: Option<String>) -> Result<String> {
    let case = case.or_else(|| ctx.config("case")).unwrap_or_default();
    if let Some(what) = case.strip_prefix("hold-") {
        hold(ctx, what).await?;
        return Ok("held".into());
    }
    ctx.step("first", async |_| Ok(())).await?;
    make(ctx, &case, ctx.config("bug").is_some()).await?;
    Ok("mended".into())
}

async fn make(ctx: Context, case: &str, bug: bool) -> Result<()> {
    let text = || "x".repeat(if bug { 2 * MIB } else { 1 });
    match case {
        "step-option" => ctx.step("step", async |_| Ok(())).attempts(u32::from(!bug)).await?,
        "child-option" => {
            let child = ctx.child::<String>("mistakes", "none").concurrency_key("key");
            child.concurrency_limit(u32::from(!bug)).await?;
        }
        "body-option" => {
            let report = async |_| ctx.report_progress("stage", Some(5), Some(if bug { 3 } else { 9 }));
            ctx.step("step", report).attempts(1).await?;
        }
        "fingerprint" => ctx.step("step", async |_| Ok(())).fingerprint(&text()).await?,
        "continuation" => ctx.continue_as_new(&text()).await?,
        "message" => ctx.publish("topic", &text()).await?,
        "name" => ctx.sleep(if bug { "" } else { "nap" }, Duration::ZERO).await?,
        "child-id" => drop(ctx.child::<String>("mistakes", "none").id(if bug { "" } else { "child" }).await?),
        "nesting" => {
            let nest = async |_| if bug { ctx.sleep("nap", Duration::ZERO).await } else { Ok(()) };
            ctx.step("step", nest).await?;
        }
        "exhausted" => {
            let call = async |_| if bug { Err(Failure::retryable("down", "it is down")) } else { Ok(()) };
            ctx.step("step", call).attempts(1).on_exhausted(OnExhausted::Block).await?;
        }
        "diverge" => {
            let has_run = Cell::new(!bug);
            ctx.step("mark", async |_| Ok(has_run.replace(true))).await?;
            ctx.step(if has_run.get() { "live" } else { "replayed" }, async |_| Ok(())).await?;
            ctx.wait_for_event::<u8>("go").await?;
        }
        "sleep-beside-a-mistake" => {
            let mut sleep = pin!(ctx.sleep("sleep", Duration::from_secs(3600)));
            begin(sleep.as_mut());
            ctx.step("step", async |_| Ok(())).await?;
        }
        "wait" => drop(ctx.wait_for_event::<u8>("go").await?),
        "call" => ctx.call("task", &()).await?,
        _ if !bug => {}
        "request" => drop(http::get("http://127.0.0.1").send().await?),
        "throw" => drop("seven".parse::<u8>()?),
        "trap" => panic!("the handler was told to trap"),
        "spin" => loop {
            black_box(());
        },
        "alloc" => loop {
            black_box(vec![1u8; MIB].leak());
        },
        "operations" => {
            // Each sleep is begun and then abandoned, so it takes a number and leaves no entry.
            for _ in 0..1_000_000 {
                begin(pin!(ctx.sleep("nap", Duration::ZERO)));
            }
            ctx.sleep("nap", Duration::ZERO).await?;
        }
        _ => {}
    }
    Ok(())
}

/// Begins an operation without waiting for it.
fn begin(operation: Pin<&mut impl Future>) {
    let _ = operation.poll(&mut std::task::Context::from_waker(Waker::noop()));
}

/// Makes the host hold as much as one of its limits allows, while the guest keeps little.
async fn hold(ctx: Context, what: &str) -> Result<()> {
    let payload = "x".repeat(MIB - 2);
    let count = ctx.config("count").unwrap_or_default().parse::<usize>()?;
    let each = 0..count;
    let results = match what {
        "results" => {
            // Each result differs from the others, so that a result which is read back for the wrong step is noticed.
            let fill = async |step: usize| {
                let text: String = ctx.step("fill", async |_| Ok(format!("{step:04}{}", &payload[4..]))).await?;
                assert_eq!((text.len(), text[..4].parse()), (payload.len(), Ok(step)));
                Ok(())
            };
            join_all(each.map(fill)).await
        }
        "fingerprint" => vec![ctx.step("large", async |_| Ok(())).fingerprint(&vec![0u8; count]).await],
        "messages" => join_all(each.map(|_| ctx.publish("topic", &payload))).await,
        "prompts" => {
            let ask = async |_| ctx.wait_for_event::<u8>("no").prompt(&payload).timeout(Duration::ZERO).await.map(drop);
            join_all(each.map(ask)).await
        }
        "names" => {
            let name = "\u{1F600}".repeat(256);
            let waits = join_all(each.map(|_| ctx.wait_for_event::<u8>(&name).into_future()));
            let mut waits = Box::pin(waits);
            begin(waits.as_mut());
            vec![ctx.sleep("nap", Duration::ZERO).await]
        }
        "sleeps" => join_all(each.map(|_| ctx.sleep("nap", Duration::ZERO))).await,
        "requests" => {
            let url = ctx.config("url").unwrap_or_default();
            let post = async |_| {
                ctx.step("post", async |_| http::post(&url).body(payload.clone()).send().await.map(drop)).await
            };
            join_all(each.map(post)).await
        }
        "replies" => {
            let url = ctx.config("url").unwrap_or_default();
            let open = async |_| {
                let mut reply = http::get(&url).send().await?;
                reply.chunk().await.map(|_| reply)
            };
            let hold_all = async |attempt: Attempt| {
                let replies = join_all(each.clone().map(open)).await.into_iter().collect::<Result<Vec<_>>>()?;
                // The host's buffers fill meanwhile.
                attempt.sleep(Duration::from_secs(1)).await;
                Ok(replies.len())
            };
            vec![ctx.step("get", hold_all).await.map(drop)]
        }
        unknown => panic!("there is no case {unknown:?}"),
    };
    results.into_iter().collect::<Result<()>>()?;
    ctx.wait_for_event::<u8>("go").await.map(drop)
}
