//! Joins two [`Changes`] to one run, so that they can go into one write.

use super::segment;
use crate::model::ask::ReplyRow;
use crate::model::facts;
use crate::model::rows::{ChildChange, EventRow};
use crate::model::stream::ChunkRow;
use crate::model::task::TaskChange;
use crate::model::writes::Changes;

impl Changes {
    /// Merges `later` into these changes, with the effect of applying one after the other.
    pub fn append(&mut self, later: Self) {
        let Self {
            segments,
            at,
            claim,
            only_in_status,
            state,
            error,
            version,
            waits,
            close_waits,
            received,
            consumed,
            consumed_bytes,
            answers,
            askers,
            replies,
            state_values,
            chunks,
            facts,
            usage,
            labels,
            publishes,
            copied,
            children,
            follow_up,
            slot,
            place,
            hooks,
            closed_hooks,
            holds,
            fork_namespace,
            tasks,
            tickets,
            replay_from,
        } = later;
        assert!(only_in_status.is_none(), "a condition on the status applies only at the start of a write");
        let before = self.entries();
        self.received.extend(received.into_iter().map(|event| EventRow { seq: before + event.seq, ..event }));
        for next in segments {
            segment::append(&mut self.segments, next);
        }
        self.at = self.at.max(at);
        self.claim |= claim;
        self.state = state.or(self.state);
        self.error = error.or(self.error.take());
        self.version = version.or(self.version);
        if close_waits {
            self.close_every_wait();
        }
        self.replies.retain(|operation, _| !waits.contains_key(operation));
        self.waits.extend(waits);
        self.replies.extend(replies.into_iter().map(|(key, row)| (key, ReplyRow { seq: before + row.seq, ..row })));
        self.answers.extend(answers.into_iter().map(|(event, seq)| (event, before + seq)));
        self.askers.extend(askers);
        self.state_values.extend(state_values);
        self.chunks.extend(chunks.into_iter().map(|row| ChunkRow { after: before + row.after, ..row }));
        self.facts.extend(facts);
        facts::add_all(&mut self.usage, &usage);
        self.labels.extend(labels);
        self.publishes |= publishes;
        self.copied += copied;
        self.children.extend(children.into_iter().map(|change| match change {
            ChildChange::Ended { id, seq, at } => ChildChange::Ended { id, seq: before + seq, at },
            other @ (ChildChange::Started { .. }
            | ChildChange::Cancel { .. }
            | ChildChange::CancelAll
            | ChildChange::Adopt(_)) => other,
        }));
        self.follow_up |= follow_up;
        self.slot = slot.or(self.slot);
        self.place = place.or(self.place);
        self.tickets.extend(tickets);
        self.hooks.extend(hooks);
        self.closed_hooks.extend(closed_hooks);
        self.holds.extend(holds.into_iter().map(|(seq, ids)| (before + seq, ids)));
        self.fork_namespace = fork_namespace.or(self.fork_namespace.take());
        self.tasks.extend(tasks.into_iter().map(|mut change| {
            if let TaskChange::Answer { answer, .. } | TaskChange::CopyAnswer(answer) = &mut change {
                answer.seq += before;
            }
            change
        }));
        self.replay_from = replay_from.map(|seq| before + seq).or(self.replay_from);
        self.consumed.extend(consumed);
        self.consumed_bytes += consumed_bytes;
    }
}
