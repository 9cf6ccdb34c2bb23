//! Runs n steps that each add one, and returns n.

use stepwell_sdk::{Context, Result, handler};

#[handler]
async fn bench_steps(ctx: Context, steps: u32) -> Result<u32> {
    let mut sum = 0;
    for _ in 0..steps {
        sum = ctx.step("add", async |_| Ok(sum + 1)).await?;
    }
    Ok(sum)
}
