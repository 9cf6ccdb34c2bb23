//! An order that is charged, waits up to a week for approval, and is then shipped or refunded.

use std::time::Duration;

use serde::Deserialize;
use stepwell_sdk::{Attempt, Context, Result, handler};

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Deserialize)]
struct Order {
    item: String,
    cents: u64,
}

#[derive(Deserialize)]
struct Approval {
    /// Anything but a clear yes is a no.
    #[serde(default)]
    approved: bool,
}

#[handler]
async fn order(ctx: Context, order: Order) -> Result<String> {
    let payment = ctx.step("charge", |attempt| shop("charge", &order, attempt)).await?;

    let question = format!(r#"Ship the {}? Send {{"approved": true}} or false."#, order.item);
    let approved = loop {
        match ctx.wait_for_event::<Approval>("approval").prompt(&question).timeout(WEEK).await {
            Ok(answer) => break answer.is_some_and(|answer| answer.payload.approved),
            Err(error) if error.code() == "invalid-payload" => eprintln!("asking again, since {}", error.message()),
            Err(error) => return Err(error),
        }
    };

    let action = if approved { "ship" } else { "refund" };
    let receipt = ctx.step(action, |attempt| shop(action, &order, attempt)).await?;
    Ok(format!("{payment}; {receipt}"))
}

async fn shop(action: &str, order: &Order, attempt: Attempt) -> Result<String> {
    println!("{action} with the key {}", attempt.key);
    Ok(format!("{action}: {} for {} cents", order.item, order.cents))
}
