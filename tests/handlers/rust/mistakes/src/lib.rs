//! Returns the payload of one `go` event.

use serde_json::value::RawValue;
use stepwell_sdk::{Context, Result, handler};

#[handler]
async fn bench_wait(ctx: Context) -> Result<Box<RawValue>> {
    Ok(ctx.wait_for_event("go").await?.payload)
}
