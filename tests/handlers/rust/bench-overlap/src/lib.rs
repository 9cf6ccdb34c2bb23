//! Steps of different lengths, side by side. The server at `url` answers `/N` with N, after N milliseconds.

use std::pin::pin;

use serde::Deserialize;
use stepwell_sdk::{Context, Either, Result, handler, http, map, race};

#[derive(Deserialize)]
#[serde(tag = "case", rename_all = "lowercase")]
enum Input {
    /// Makes a call for each delay, `limit` at a time, and returns the sum of the replies.
    Map { delays: Vec<u64>, limit: usize },
    /// Makes those calls in a row beside a slow one, and returns their sum without waiting for that one.
    Row { delays: Vec<u64>, slow: u64 },
    /// Races the event `go` with a slow call.
    Event { slow: u64 },
}

#[handler]
async fn bench_overlap(ctx: Context, input: Input) -> Result<u64> {
    let url = &ctx.config("url").unwrap_or_default();
    let call = |delay| ctx.step("call", async move |_| http::get(format!("{url}/{delay}")).send().await?.json().await);
    match input {
        Input::Map { delays, limit } => Ok(map(delays, limit, call).await?.into_iter().sum()),
        Input::Row { delays, slow } => {
            let row = async {
                let mut sum = 0;
                for delay in delays {
                    sum += call(delay).await?;
                }
                Ok(sum)
            };
            let mut row = pin!(row);
            match race(call(slow), &mut row).await {
                Either::First(_) => row.await,
                Either::Second(sum) => sum,
            }
        }
        Input::Event { slow } => match race(call(slow), ctx.wait_for_event("go")).await {
            Either::First(reply) => reply,
            Either::Second(event) => Ok(event?.payload),
        },
    }
}
