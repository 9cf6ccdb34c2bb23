//! Steps whose futures are leaked, set aside or dropped at an awkward time.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use stepwell_sdk::{Attempt, Context, Failure, Result, race};

async fn poll_once(future: &mut (impl Future + Unpin)) {
    assert!(poll_fn(|context| Poll::Ready(future.poll_unpin(context).is_pending())).await);
}

pub async fn forgets_a_step(ctx: Context) -> Result<Value> {
    {
        let freed = String::from("borrowed");
        let body = async |_| {
            println!("read {freed}");
            Ok(())
        };
        let mut step = ctx.step("forgotten", body).into_future();
        poll_once(&mut step).await;
        std::mem::forget(step);
    }
    let next = ctx.step("next", async |_| Ok(1)).await?;
    Ok(json!([next, ctx.wait_for_event::<Value>("go").await?.payload]))
}

/// The step's first attempt fails, and its second is due while the handler awaits something else.
pub async fn sets_a_step_aside(ctx: Context) -> Result<Value> {
    let body =
        async |attempt: Attempt| Err::<(), _>(Failure::retryable(format!("attempt-{}", attempt.number), attempt.key));
    let mut step = ctx.step("aside", body).attempts(2).delay(Duration::from_secs(60)).into_future();
    race(&mut step, ctx.wait_for_event::<Value>("aside")).await;
    ctx.wait_for_event::<Value>("back").await?;
    let failure = step.await.unwrap_err();
    ctx.wait_for_event::<Value>("go").await?;
    Ok(json!([failure.code(), failure.message()]))
}

/// The stream is not polled while the loop awaits its own step.
pub async fn buffers_steps(ctx: Context) -> Result<Value> {
    let steps = (0..7).map(|item| ctx.step("fetch", async move |_| Ok(item)).attempts(1).into_future());
    let mut fetched = futures::stream::iter(steps).buffered(3);
    let mut stored = Vec::new();
    while let Some(item) = fetched.next().await.transpose()? {
        stored.push(ctx.step("store", async |_| Ok(item * 10)).await?);
    }
    ctx.wait_for_event::<Value>("go").await?;
    Ok(stored.into())
}

pub async fn drops_a_running_step(ctx: Context) -> Result<Value> {
    let has_started = Cell::new(false);
    let body = async |attempt: Attempt| {
        has_started.set(true);
        attempt.sleep(Duration::from_secs(3600)).await;
        Ok(())
    };
    race(ctx.step("dropped", body), poll_fn(|_| if has_started.get() { Poll::Ready(()) } else { Poll::Pending })).await;
    Ok(json!("ended"))
}
