//! Bodies that live in the handler's futures while handler code goes on, in edition 2. `url` is the origin of a mock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::time::{Duration, SystemTime};

use futures::channel::oneshot;
use futures::lock::Mutex;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use stepwell_sdk::{Attempt, Context, Result, http, join, join_all, race};

async fn get(url: &str, path: &str) -> Result<()> {
    http::get(format!("{url}{path}")).send().await.map(drop)
}

async fn event(ctx: Context, event_type: &str) -> Result<()> {
    ctx.wait_for_event::<Value>(event_type).await.map(drop)
}

/// The body's reply arrives while its step is set aside.
pub async fn comes_back_to_a_body(ctx: Context, url: &str) -> Result<Value> {
    let body = async |attempt: Attempt| get(url, "/held").await.map(|()| attempt.number);
    let mut step = ctx.step("aside", body).into_future();
    race(&mut step, event(ctx, "aside")).await;
    event(ctx, "back").await?;
    Ok(step.await?.into())
}

/// Reports usage when its body is dropped, and prints whether that was allowed.
struct Farewell(Attempt);

impl Drop for Farewell {
    fn drop(&mut self) {
        let refusal = self.0.report_usage("farewells", 1.0).err();
        println!("{}", refusal.as_ref().map_or("allowed", |failure| failure.code()));
    }
}

/// Two bodies are woken in one order and time out in the other, all while their stream is set aside. Returns each item
/// with its step's result, or with 0 for a failure.
pub async fn sets_bodies_aside(ctx: Context, url: &str, attempts: u32) -> Result<Value> {
    let (wake_second, second_is_woken) = oneshot::channel::<()>();
    let second_is_woken = second_is_woken.shared();
    let step = async |item: u64| {
        let body = async |attempt: Attempt| {
            if attempt.number == 1 {
                let _farewell = Farewell(attempt);
                if item == 2 {
                    second_is_woken.clone().await?;
                }
                get(url, "/silent").await?;
            }
            Ok(item)
        };
        let timeout = Duration::from_secs(100 * item);
        [item, ctx.step("item", body).attempts(attempts).timeout(timeout).delay(Duration::ZERO).await.unwrap_or(0)]
    };
    let mut steps: FuturesUnordered<_> = [1, 2].into_iter().map(step).collect();
    race(steps.next(), event(ctx, "aside")).await;
    drop(wake_second);
    event(ctx, "back").await?;
    let mut pairs = steps.collect::<Vec<_>>().await;
    pairs.sort_unstable();
    event(ctx, "go").await?;
    Ok(json!(pairs))
}

/// The body that holds the lock is interrupted, and its neighbour then makes a request.
pub async fn shares_a_lock(ctx: Context, url: &str) -> Result<Value> {
    let lock = Mutex::new(());
    let locked = async |path| {
        let _guard = lock.lock().await;
        get(url, path).await
    };
    let holder = ctx.step("holder", async |_| locked("/silent").await).interrupt_on("stop");
    let (holder, waiter) = join(holder, ctx.step("waiter", async |_| locked("/").await).attempts(1)).await;
    Ok(json!([holder.unwrap_err().code(), waiter?]))
}

/// Returns how often the futures of 100 waiting bodies are polled while 100 other steps run in a row.
pub async fn counts_polls(ctx: Context) -> Result<Value> {
    let polls = &Cell::new(0);
    let waiting = (0..100).map(|_| {
        let body = async |attempt: Attempt| {
            attempt.sleep(Duration::from_secs(60)).await;
            Ok(())
        };
        let mut step = ctx.step("waiting", body).into_future();
        poll_fn(move |context| {
            polls.set(polls.get() + 1);
            step.poll_unpin(context)
        })
    });
    let row = async {
        for _ in 0..100 {
            ctx.step("quick", async |_| Ok(())).await.expect("the body cannot fail");
        }
    };
    race(join_all(waiting), row).await;
    Ok(polls.get().into())
}

/// Returns the times that handler code reads at each poll, and one that the body reads between two requests.
pub async fn watches_the_clock(ctx: Context, url: &str) -> Result<Value> {
    let now = || SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970").as_secs();
    let seen = RefCell::new(BTreeSet::new());
    let body = async |_| {
        get(url, "/held").await?;
        let midway = now();
        get(url, "/held").await?;
        Ok(midway)
    };
    let mut step = ctx.step("watched", body).into_future();
    let midway = poll_fn(|context| {
        seen.borrow_mut().insert(now());
        let poll = step.poll_unpin(context);
        seen.borrow_mut().insert(now());
        poll
    });
    let midway = midway.await?;
    Ok(json!({ "seen": seen.take(), "midway": midway }))
}
