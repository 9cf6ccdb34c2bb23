//! What becomes of a racer that loses. Each race is decided by the event `stop`, and each run ends after the event `end`.

use std::cell::RefCell;
use std::time::Duration;

use serde_json::{Value, json};
use stepwell_sdk::{Context, Result, race};

async fn against(ctx: Context, racer: impl IntoFuture) -> Result<()> {
    race(racer, ctx.wait_for_event::<Value>("stop")).await;
    ctx.wait_for_event::<Value>("end").await.map(drop)
}

pub async fn losing_map(ctx: Context) -> Result<Value> {
    let begun = RefCell::new(Vec::new());
    let work = async |item| {
        begun.borrow_mut().push(item);
        ctx.wait_for_event::<Value>("item").await
    };
    against(ctx, stepwell_sdk::map([1, 2, 3], 1, work)).await?;
    Ok(json!(begun.take()))
}

pub async fn losing_sleeper(ctx: Context) -> Result<Value> {
    let sleeper = async {
        ctx.sleep("timer", Duration::from_secs(1)).await?;
        ctx.continue_as_new::<()>("info").await
    };
    against(ctx, sleeper).await?;
    Ok(json!("not continued"))
}
