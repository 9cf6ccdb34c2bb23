//! A free trial, which waits two weeks for a payment. `trial-v2` is its next version.

use std::time::Duration;

use stepwell_sdk::{Context, Result, handler};

const TWO_WEEKS: Duration = Duration::from_secs(14 * 24 * 60 * 60);

#[handler]
async fn trial(ctx: Context, user: String) -> Result<String> {
    let account = ctx.step("open account", async |_| Ok(format!("account of {user}"))).await?;
    let payment = ctx.wait_for_event::<u64>("paid").timeout(TWO_WEEKS).await?;
    Ok(format!("{account}: {}", if payment.is_some() { "paid" } else { "closed" }))
}
