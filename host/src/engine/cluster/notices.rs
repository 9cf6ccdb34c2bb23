//! Notices: the messages that hosts on one database send to each other.
//!
//! A notice only makes things quicker. Any notice may be lost, so every host also polls.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Cluster;
use crate::model::Seq;
use crate::model::json::Json;
use crate::model::rows::{Due, RunKey};
use crate::model::task::QueueGroup;
use crate::model::time::Timestamp;
use crate::model::writes::{Expect, Write};

/// The variants' names are sent as they are, so hosts of every release must agree on them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notice {
    /// The run has new entries or chunks, and its journal now ends at this entry.
    Wrote(RunKey, Seq),
    /// An outsider has written to the run.
    Amended(RunKey),
    /// An outsider has ended the run.
    Ended(RunKey),
    /// The run has ended or is blocked.
    Settled(RunKey),
    /// The sender's writes to the run keep conflicting with other writes. It needs this many milliseconds for one.
    Contended(RunKey, u64),
    /// The sender wants to upgrade the run, which should start nothing new for a short while.
    Hold(RunKey),
    /// Some run becomes due at this time.
    Due(Timestamp),
    /// The ask at this event of the run has been answered.
    Answered(RunKey, Seq),
    /// Some run has changed.
    Changes,
    /// Some run has published a message.
    Messages,
    /// A commit may have left a chore.
    Chores,
    /// Tasks wait in a queue of this group, or else in any queue.
    Tasks(Option<QueueGroup>),
    /// Some throttle has news.
    Throttles,
    /// A schedule has changed.
    Schedules,
    /// An API token has been created.
    Tokens,
}

impl Notice {
    /// Returns the notices about one committed write. `end` is the last entry of the run's journal.
    ///
    /// A new run needs few notices, because no other host can be waiting for it yet. An owner's write needs no
    /// [`Self::Due`], because the owner's host keeps that timer.
    fn about(write: &Write, end: Seq) -> Vec<Self> {
        let write = match write {
            Write::Run(write) => write,
            Write::Delete { run, .. } | Write::Hide { run, .. } => return vec![Self::Amended(*run)],
            &Write::Ticket { ticket, change, at } if change.wakes_run() => {
                return vec![Self::Amended(ticket.run), Self::Due(at)];
            }
            Write::Ticket { .. }
            | Write::Line(_)
            | Write::Retried { .. }
            | Write::Purge { .. }
            | Write::Trim { .. }
            | Write::MoveCursor { .. }
            | Write::FinishChore { .. }
            | Write::ForgetAsker { .. }
            | Write::Lease { .. } => {
                return Vec::new();
            }
        };
        let run = write.run;
        let existed = matches!(write.expect, Expect::Present { .. });
        let by_outsider = write.write_id.is_none();
        let (status, due) = write.changes.state.unzip();
        let notices = [
            (existed && write.changes.bytes() > 0).then_some(Self::Wrote(run, end)),
            (existed && by_outsider).then_some(Self::Amended(run)),
            (existed && by_outsider && status.is_some_and(|status| status.has_ended())).then_some(Self::Ended(run)),
            (existed && status.is_some_and(|status| status.is_ended_or_blocked())).then_some(Self::Settled(run)),
            if by_outsider && let Some(Due::At(time)) = due { Some(Self::Due(time)) } else { None },
        ];
        let answers = write.changes.answers.iter().filter(|_| existed).map(|&(event, _)| Self::Answered(run, event));
        notices.into_iter().flatten().chain(answers).collect()
    }

    /// Skips the notices that this release does not know.
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        let items = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().map_while(Result::ok);
        items.filter_map(|item| serde_json::from_str(item.get()).ok()).collect()
    }
}

impl Cluster {
    /// Sends a notice to every other host.
    pub fn send(&self, notice: &Notice) {
        if let Some(peers) = &self.peers {
            peers.send(Json::of(notice).as_str());
        }
    }

    /// Sends the notices about one committed write. `end` is the last entry of the run's journal.
    pub fn send_about(&self, write: &Write, end: Seq) {
        if self.is_shared() {
            for notice in Notice::about(write, end) {
                self.send(&notice);
            }
        }
    }

    /// Waits for the next notices from other hosts.
    pub async fn receive(&self) -> Vec<Notice> {
        let Some(peers) = &self.peers else { return std::future::pending().await };
        let text = peers.receive().await;
        if text.is_empty() {
            // A host has joined or left, so its runs may be due now.
            return vec![Notice::Due(Timestamp::default())];
        }
        Notice::parse_all(&text)
    }
}

#[cfg(test)]
#[test]
fn notices_keep_their_names_and_unknown_ones_are_skipped() {
    use Notice::*;
    let text = r#"{"wrote":[1,2]}{"amended":1}{"ended":1}{"settled":1}{"later":[]}{"contended":[1,20]}{"answered":[1,2]}
                  {"hold":1}{"due":"1970-01-01T00:00:00.005Z"}"changes""messages""chores""schedules""tokens""#;
    let about_runs = [Wrote(1, 2), Amended(1), Ended(1), Settled(1), Contended(1, 20), Answered(1, 2), Hold(1)];
    let others = [Due(Timestamp::from_millis(5)), Changes, Messages, Chores, Schedules, Tokens];
    assert_eq!(Notice::parse_all(text), Vec::from_iter(about_runs.into_iter().chain(others)));
}
