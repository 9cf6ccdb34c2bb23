//! What the manual's snippets take as given.

use serde::{Deserialize, Serialize};
pub use stepwell_sdk::{Attempt, Context, Either, Result, handler, http, race};

#[derive(Serialize, Deserialize)]
pub struct Order {
    cents: u64,
}

pub type Receipt = String;
pub type Approval = bool;

pub async fn refund(attempt: Attempt) -> Result<String> {
    Ok(attempt.key)
}

pub async fn ship(approval: stepwell_sdk::Event<Approval>) -> Result<String> {
    Ok(approval.id)
}
