use std::time::Duration;

use stepwell_sdk::{Context, Result, handler};

#[handler]
async fn greet(ctx: Context, name: Option<String>) -> Result<String> {
    let name = name.unwrap_or("world".into());

    // A step's result is recorded, so its body never runs again. Requests go in steps.
    let greeting = ctx.step("greet", async |_| Ok(format!("Hello, {name}!"))).await?;

    // This could be a week, with restarts in between.
    ctx.sleep("pause", Duration::from_millis(100)).await?;

    Ok(greeting)
}
