//! An order that is charged, waits up to a week for approval, and is then shipped or refunded.
//! A cancel while it waits refunds it too.
//! `examples/mocks/shop.py` is the API that it calls.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepwell_sdk::{Attempt, Context, Result, handler, http};

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Deserialize, Serialize)]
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
    let payment = ctx.step("charge", |attempt| shop(ctx, "charge", &order, attempt)).await?;

    // The console's two buttons send `yes` and `no`.
    let question =
        json!({"question": format!("Ship the {}?", order.item), "yes": {"approved": true}, "no": {"approved": false}});
    let approved = loop {
        match ctx.wait_for_event::<Approval>("approval").prompt(&question).timeout(WEEK).await {
            Ok(answer) => break answer.is_some_and(|answer| answer.payload.approved),
            Err(error) if error.code() == "invalid-payload" => eprintln!("asking again, since {}", error.message()),
            Err(error) if error.code() == "cancelled" => break false,
            Err(error) => return Err(error),
        }
    };

    let action = if approved { "ship" } else { "refund" };
    let receipt = ctx.step(action, |attempt| shop(ctx, action, &order, attempt)).await?;
    Ok(format!("{payment}; {receipt}"))
}

/// The key makes a retry harmless, and the host fills in the secret, which this code never sees.
async fn shop(ctx: Context, action: &str, order: &Order, attempt: Attempt) -> Result<String> {
    let shop = ctx.config("shop").unwrap_or("http://127.0.0.1:7231".into());
    let request = http::post(format!("{shop}/{action}"))
        .header("authorization", "Bearer {{secret:shop-key}}")
        .header("idempotency-key", attempt.key);
    request.json(order).send().await?.json().await
}
