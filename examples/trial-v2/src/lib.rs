//! `trial-v1` with two more steps, one of each sort. Runs that wait on the first version fit this one.

use std::time::Duration;

use stepwell_sdk::{Context, Result, handler};

const TWO_WEEKS: Duration = Duration::from_secs(14 * 24 * 60 * 60);

#[handler]
async fn trial(ctx: Context, user: String) -> Result<String> {
    let mut account = ctx.step("open account", async |_| Ok(format!("account of {user}"))).await?;
    // Waiting runs have passed this point without the step, so it needs a patch.
    if ctx.patched("welcome credit")? {
        account = ctx.step("grant credit", async |_| Ok(format!("{account}, with credit"))).await?;
    }
    let Some(payment) = ctx.wait_for_event::<u64>("paid").timeout(TWO_WEEKS).await? else {
        return Ok(format!("{account}: closed"));
    };
    // No open run has come this far, so this edit is free.
    ctx.step("send receipt", async |_| Ok(format!("{account}: receipt for {} cents", payment.payload))).await
}
