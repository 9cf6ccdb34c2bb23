//! Rust's own traps, and misbehaviour that the probe has no word for. The input names a case.

mod blobs;
mod exchanges;
mod polling;
mod racers;
mod turns;
mod typed;

use std::cell::Cell;
use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use stepwell_sdk::{Context, Failure, Result, handler, http};

fn mib(case: &str, start: &str) -> Option<usize> {
    case.strip_prefix(start)?.strip_suffix("-mib")?.parse().ok()
}

#[handler]
async fn quirks(ctx: Context, case: String) -> Result<Value> {
    let go = || ctx.wait_for_event::<Value>("go");
    let url = ctx.config("url").unwrap_or_default();
    Ok(match &*case {
        "get-json" => ctx.step("get", async |_| http::get(&url).send().await?.json().await).await?,
        "exchanges" => exchanges::run(ctx).await?,
        "blob-writers" => blobs::writers(ctx).await?,
        "leaves-a-blob-half-read" => blobs::leaves_half_read(ctx, &url).await?,
        "leaves-a-blob-half-sent" => blobs::leaves_half_sent(ctx, &url).await?,
        "half-reads" => exchanges::half_reads(ctx, &url).await?,
        "heads-first" => exchanges::heads_first(ctx, &url).await?,
        "unread-replies" => exchanges::unread_replies(ctx, &url).await?,
        "losing-map" => racers::losing_map(ctx).await?,
        "losing-sleeper" => racers::losing_sleeper(ctx).await?,
        "two-stuck-bodies" => {
            let stuck = |_| ctx.step("stuck", async |_| std::future::pending::<Result<()>>().await).attempts(1);
            let results = stepwell_sdk::join_all([1, 2].map(stuck)).await;
            results.into_iter().map(|result| result.unwrap_err().code().to_owned()).collect()
        }
        "forgets-a-step" => polling::forgets_a_step(ctx).await?,
        "sets-a-step-aside" => polling::sets_a_step_aside(ctx).await?,
        "buffers-steps" => polling::buffers_steps(ctx).await?,
        "drops-a-running-step" => polling::drops_a_running_step(ctx).await?,
        "comes-back-to-a-body" => turns::comes_back_to_a_body(ctx, &url).await?,
        "sets-bodies-aside" => turns::sets_bodies_aside(ctx, &url, 2).await?,
        "sets-last-attempts-aside" => turns::sets_bodies_aside(ctx, &url, 1).await?,
        "shares-a-lock" => turns::shares_a_lock(ctx, &url).await?,
        "counts-polls" => turns::counts_polls(ctx).await?,
        "watches-the-clock" => turns::watches_the_clock(ctx, &url).await?,
        "keeps-a-cart" => typed::keeps_a_cart(ctx).await?,
        "asks-a-cart" => typed::asks_a_cart(ctx).await?,
        "answers-wrongly" => typed::answers_wrongly(ctx).await?,
        "shares-with-a-body" => typed::shares_with_a_body(ctx).await?,
        "echoes-requests" => typed::echoes_requests(ctx).await?,
        "replies-with-scalars" => typed::replies_with_scalars()?,
        "body-waits-for-nothing" => {
            ctx.step("stuck", async |_| std::future::pending().await).attempts(2).delay(Duration::ZERO).await?
        }
        "first-chunk" => {
            // The reply is leaked, so only the host can close it.
            let read = async |_| Box::leak(Box::new(http::get(&url).send().await?)).chunk().await;
            let chunk = ctx.step("read", read).await?;
            go().await?;
            json!(String::from_utf8(chunk.unwrap_or_default())?)
        }
        "hoard-requests" => {
            let all = async |_| stepwell_sdk::race_all((0..257).map(|_| http::get(&url).send())).await.1.map(drop);
            json!(ctx.step("hoard", all).attempts(1).await?)
        }
        "endless-words" => {
            let request = wasip2::http::types::OutgoingRequest::new(wasip2::http::types::Fields::new());
            let method = wasip2::http::types::Method::Other("M".repeat(1000));
            json!([request.set_method(&method).is_ok(), request.set_authority(Some(&"a".repeat(1000))).is_ok()])
        }
        "info" => {
            let info = ctx.info();
            json!([info.id, info.handler, info.namespace, ctx.config("colour"), ctx.config("missing")])
        }
        "reads-what-a-body-wrote" => {
            let ran = Cell::new(false);
            ctx.step("mark", async |_| Ok(ran.replace(true))).await?;
            ctx.step(if ran.get() { "live" } else { "replayed" }, async |_| Ok(())).await?;
            go().await?.payload
        }
        "returns-what-a-body-wrote" => {
            let ran = Cell::new(false);
            ctx.step("mark", async |_| Ok(ran.replace(true))).await?;
            json!(ran.get())
        }
        "sends-what-a-body-wrote" => {
            let session = Cell::new("none");
            ctx.step("log in", async |_| Ok(session.replace("open").len())).await?;
            json!(
                ctx.step("call", async |_| http::get(&url).header("session", session.get()).send().await?.text().await)
                    .await?
            )
        }
        "polls-with-the-time" => {
            let poll = async |_| {
                let is_done = async || {
                    let reply = http::get(format!("{url}?at={}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis()));
                    Ok::<_, Failure>(reply.send().await?.text().await? == "done")
                };
                while !is_done().await.unwrap_or(false) {}
                Ok(true)
            };
            json!(ctx.step("poll", poll).await?)
        }
        _ if let Some(mib) = mib(&case, "holds-") => json!(black_box(vec![1u8; mib << 20]).len()),
        _ if let Some(mib) = mib(&case, "journals-") => {
            for _ in 0..mib {
                ctx.step("fill", async |_| Ok("x".repeat((1 << 20) - 2))).await?;
            }
            Value::Null
        }
        "left-over-wait" => {
            let timer = Box::pin(ctx.sleep("timer", Duration::ZERO));
            let _still_pending = futures::future::select(go().into_future(), timer).await;
            go().await?.payload
        }
        "leaks-a-wait" => {
            let timer = Box::pin(ctx.sleep("timer", Duration::ZERO));
            std::mem::forget(futures::future::select(go().into_future(), timer).await);
            Value::Null
        }
        "waits-for-nothing" => std::future::pending().await,
        "nan" => json!(ctx.step("nan", async |_| Ok((None::<u8>, vec![f64::NAN]))).await.unwrap_err().to_string()),
        "typed-payload" => {
            let error = ctx.wait_for_event::<u32>("go").await.unwrap_err();
            json!([error.code(), error.details()])
        }
        "long-failure" => return Err(Failure::permanent("long", "é".repeat(50_000)).with_details(&"d".repeat(50_000))),
        "retry-after" => {
            let slow_down =
                async |_| Err(Failure::retryable("busy", "later").with_retry_after(Duration::from_secs(3600)));
            ctx.step("call", slow_down).await?
        }
        "keys" => {
            let key = async |attempt: stepwell_sdk::Attempt| match attempt.number {
                1 => Err(Failure::retryable("key", attempt.key)),
                _ => Ok(attempt.key),
            };
            json!([
                ctx.step("key", key).delay(Duration::ZERO).await?,
                ctx.step("key", key).delay(Duration::ZERO).await?
            ])
        }
        "sleep-until" => {
            ctx.sleep_until("past", SystemTime::UNIX_EPOCH).await?;
            ctx.sleep_until("far", SystemTime::UNIX_EPOCH + Duration::from_secs(4_102_444_800)).await?;
            json!(SystemTime::UNIX_EPOCH.elapsed()?.as_secs())
        }
        "kibibytes" => {
            let steps: u32 = ctx.config("steps").unwrap_or_default().parse()?;
            let size: usize = ctx.config("size").unwrap_or_default().parse()?;
            for step in 0..steps {
                ctx.step("fill", async |_| Ok(format!("{step:x<1024}").repeat(size))).await?;
            }
            json!(steps)
        }
        "bare-sleep" => {
            let began = Instant::now();
            std::thread::sleep(Duration::from_secs(3600));
            let slept = began.elapsed().as_secs();
            go().await?;
            json!(slept)
        }
        "usage-between-sleeps" => {
            for amount in [1.0, 2.0, 4.0] {
                ctx.report_usage("naps", amount)?;
                std::thread::sleep(Duration::from_secs(3600));
            }
            ctx.report_usage("naps", 8.0)?;
            go().await?.payload
        }
        "bad-option" => ctx.step("never", async |_| Ok(Value::Null)).attempts(0).await?,
        "stray-request" => json!(http::get("http://127.0.0.1").send().await?.text().await?),
        "stray-error" => json!("seven".parse::<u8>()?),
        "stray-error-in-a-body" => ctx.step("parse", async |_| Ok("seven".parse::<u8>()?)).attempts(1).await?.into(),
        "entropy" => {
            let first = entropy();
            let recorded = ctx.step("record", async |_| Ok(first.clone())).await?;
            let second = entropy();
            let also_recorded = ctx.step("record", async |_| Ok(second.clone())).await?;
            go().await?;
            json!({ "seen": [first, second], "recorded": [recorded, also_recorded] })
        }
        "nan-bits" => json!((black_box(f64::from_bits(0xfff8_0000_0000_1234)) + black_box(1.0)).to_bits().to_string()),
        "outside" => json!({
            "file": std::fs::read("/etc/hostname").is_ok(),
            "variables": std::env::vars().count(),
            "socket": wasip2::sockets::tcp_create_socket::create_tcp_socket(wasip2::sockets::network::IpAddressFamily::Ipv4).is_ok(),
        }),
        "recurse" => json!(recurse(0)),
        "exit" => std::process::exit(3),
        "print-for-ever" => loop {
            println!("{}", "again ".repeat(10));
        },
        "one-endless-line" => loop {
            eprint!("{}", "again ".repeat(600));
        },
        "hoard-resources" => loop {
            std::mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(1));
        },
        "endless-random" => json!(wasip2::random::random::get_random_bytes(u64::MAX).len()),
        "hoard-operations" => {
            let sleeps = (0..50_001).map(|_| ctx.sleep("hoard", Duration::from_secs(3600)));
            json!(stepwell_sdk::race_all(sleeps).await.1.unwrap_err().code())
        }
        unknown => panic!("there is no case {unknown:?}"),
    })
}

fn entropy() -> Value {
    let order: Vec<u8> = (0..32).map(|key| (key, ())).collect::<HashMap<_, _>>().into_keys().collect();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string();
    json!({ "now": now, "order": order, "rand": rand::random::<u32>(), "uuid": uuid::Uuid::new_v4().to_string() })
}

fn recurse(depth: u32) -> u32 {
    if depth == u32::MAX { 0 } else { recurse(depth + 1) ^ recurse(depth + 2) }
}
