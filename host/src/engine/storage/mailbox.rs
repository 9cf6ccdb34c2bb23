//! Reads as little of a mailbox as it takes to tell whether some waits are still unanswered.

use super::Storage;
use crate::journal::accept::MailboxState;
use crate::model::limits::PENDING_OPERATIONS;
use crate::model::rows::{RunRow, Wait};
use crate::store;

/// The first page is small, because one unread event is usually enough to answer a run's only wait.
const FIRST_PAGE: usize = 8;
const LARGEST_PAGE: usize = 1024;

impl Storage {
    /// Returns a state that is right about the waits in `asked`, which are open and for one type of event.
    ///
    /// An event that names a wait affects only that wait. So the other waits of the type are read only if some event
    /// names none: a stored one, or with `expects_unnamed` one that the caller is about to add.
    pub async fn mailbox_state(
        &self,
        row: &RunRow,
        event_type: &str,
        asked: Vec<Wait>,
        expects_unnamed: bool,
    ) -> store::Result<MailboxState> {
        let mut state = MailboxState { waits: asked, ..MailboxState::default() };
        let mut has_all_waits = false;
        let mut unnamed = 0;
        let mut limit = FIRST_PAGE;
        loop {
            let after = state.unread.last().map_or(0, |event| event.seq);
            let has_mail = row.unread_events > 0;
            let page =
                if has_mail { self.reader.unread_events(row.key, event_type, after, limit).await? } else { Vec::new() };
            let is_last_page = page.len() < limit;
            unnamed += page.iter().filter(|event| event.wait.is_none()).count();
            state.unread.extend(page);
            if !has_all_waits && (expects_unnamed || unnamed > 0) {
                state.waits = self.reader.waits(row.key, Some(event_type), PENDING_OPERATIONS).await?;
                has_all_waits = true;
            }
            // Each event that names no wait answers one, so later events can change nothing.
            if is_last_page || unnamed >= state.waits.len() {
                return Ok(state);
            }
            limit = (4 * limit).min(LARGEST_PAGE);
            tokio::task::yield_now().await;
        }
    }
}
