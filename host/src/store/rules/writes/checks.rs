//! The statements that check what a write expects.

use super::{tasks, tickets};
use crate::model::writes::{Expect, RunWrite, Write};
use crate::store::rules::statement;
use crate::store::statement::Statement;
use crate::store::statement::value::Value;

/// Every check of a group comes before any of its changes, so a conflict has nothing to undo.
pub struct Checks<'a> {
    /// None of these queries may return a row.
    pub absent: Vec<Statement<'a>>,
    /// This query must return a row, which holds the end of the run's journal.
    pub present: Option<Statement<'a>>,
}

pub fn checks(write: &Write) -> Checks<'_> {
    match write {
        Write::Run(write) => run_checks(write),
        Write::Delete { run, generation, revision, .. }
        | Write::Hide { run, generation, revision }
        | Write::Retried { run, generation, revision, .. } => {
            Checks { absent: Vec::new(), present: Some(statement!(CHECK_RUN, *run, *generation, *revision)) }
        }
        Write::Lease { task, change } => {
            Checks { absent: Vec::new(), present: Some(tasks::check_lease(*task, change)) }
        }
        &Write::Ticket { ticket, change, .. } => {
            Checks { absent: Vec::new(), present: Some(tickets::check_move(ticket, change)) }
        }
        Write::Line(write) => tickets::check_line(write),
        Write::Purge { .. }
        | Write::Trim { .. }
        | Write::MoveCursor { .. }
        | Write::FinishChore { .. }
        | Write::ForgetAsker { .. } => Checks { absent: Vec::new(), present: None },
    }
}

fn run_checks(RunWrite { run, expect, changes, .. }: &RunWrite) -> Checks<'_> {
    let header = expect.new_header();
    let key = header.and_then(|header| Some(&header.concurrency.as_ref()?.key));
    let slot = changes.slot.map(|slot| statement!(SLOT_TAKEN, *run, slot, header.map(|header| &header.namespace), key));
    let status = changes.only_in_status.map(|status| statement!(IN_OTHER_STATUS, *run, status.as_str()));
    let (id, present) = match expect {
        Expect::Absent(header) => (Some(statement!(RUN_TAKEN, *run, &header.namespace, &header.id)), None),
        Expect::Present { generation, revision } => (None, Some(statement!(CHECK_RUN, *run, *generation, *revision))),
        Expect::Hidden { generation, namespace, id } => {
            (Some(statement!(ID_TAKEN, namespace, id)), Some(statement!(CHECK_RUN, *run, *generation, Value::Null)))
        }
    };
    Checks { absent: slot.into_iter().chain(status).chain(id).collect(), present }
}
