//! After one `go` event, emits the time in milliseconds 50 times a second, for as many seconds as its input says.

use std::time::{Duration, Instant, SystemTime};

use stepwell_sdk::{Context, Result, handler};

const PERIOD: Duration = Duration::from_millis(20);

#[handler]
async fn stream(ctx: Context, seconds: u32) -> Result<()> {
    ctx.wait_for_event::<serde_json::Value>("go").await?;
    ctx.step("model", async |attempt| {
        let began = Instant::now();
        for count in 1..=50 * seconds {
            attempt.emit(&SystemTime::UNIX_EPOCH.elapsed()?.as_millis())?;
            attempt.sleep((count * PERIOD).saturating_sub(began.elapsed())).await;
        }
        Ok(())
    })
    .await
}
