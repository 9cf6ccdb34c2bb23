//! The one write for runs.

use rusqlite::{Connection, OptionalExtension, Params, params};

use super::columns::{self, Encoded, Number, number};
use super::queries as sql;
use crate::model::Seq;
use crate::model::relay::{Cursor, RelayRow};
use crate::model::rows::{Changes, Due, Expect, RunHeader, Status, Write};
use crate::store::{Group, Verdict};

pub fn commit(db: &mut Connection, groups: &[Group]) -> rusqlite::Result<Vec<Verdict>> {
    let transaction = db.transaction()?;
    let relays: Vec<_> =
        transaction.prepare_cached(sql::RELAYS)?.query_map([], columns::relay)?.collect::<Result<_, _>>()?;
    let verdicts = groups.iter().map(|group| apply_group(&transaction, group, &relays)).collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(verdicts)
}

/// Every check comes before any change, so a conflict has nothing to undo.
fn apply_group(db: &Connection, group: &Group, relays: &[RelayRow]) -> rusqlite::Result<Verdict> {
    let Some(ends) = group.iter().map(|write| check(db, write)).collect::<Result<Option<Vec<Seq>>, _>>()? else {
        return Ok(Verdict::Conflict);
    };
    let apply = |(write, end): (&Write, Seq)| apply(db, write, end, relays).map(|()| end + write.changes.entries());
    group.iter().zip(ends).map(apply).collect::<Result<_, _>>().map(Verdict::Committed)
}

/// Gives the end of the run's journal, if the run is as the write expects.
fn check(db: &Connection, write: &Write) -> rusqlite::Result<Option<Seq>> {
    let run = Number(write.run);
    match &write.expect {
        Expect::Absent(header) => {
            let taken = db.prepare_cached(sql::RUN_TAKEN)?.exists(params![run, header.namespace, header.id])?;
            Ok((!taken).then_some(0))
        }
        Expect::Present { generation, revision } => db
            .prepare_cached(sql::CHECK_RUN)?
            .query_row(params![run, Number(*generation), revision.map(Number)], |row| number(row, 0))
            .optional(),
        Expect::Nothing => Ok(Some(0)),
    }
}

fn apply(db: &Connection, write: &Write, end: Seq, relays: &[RelayRow]) -> rusqlite::Result<()> {
    let (run, changes) = (Number(write.run), &write.changes);
    if changes.delete {
        return sql::DELETE_RUN.iter().try_for_each(|statement| execute(db, statement, [run]));
    }
    let mut last_seq = end;
    for segment in &changes.segments {
        last_seq += segment.entries;
        execute(db, sql::ADD_SEGMENT, params![run, Number(last_seq), segment.bytes])?;
    }
    match &write.expect {
        Expect::Absent(header) => insert_run(db, write, header, last_seq)?,
        Expect::Present { revision, .. } => update_run(db, write, revision.is_some(), last_seq)?,
        Expect::Nothing => return changes.cursor.iter().try_for_each(|cursor| move_cursor(db, run, cursor)),
    }
    change_waits(db, write)?;
    for (name, value) in &changes.facts {
        match value {
            Some(value) => execute(db, sql::SET_FACT, params![run, name, value.as_str()])?,
            None => execute(db, sql::UNSET_FACT, params![run, name])?,
        }
    }
    changes.usage.iter().try_for_each(|(metric, amount)| execute(db, sql::ADD_USAGE, params![run, metric, amount]))?;
    for relay in relays.iter().filter(|relay| relay.every_change || changes.publishes) {
        execute(db, sql::ADD_TO_BACKLOG, params![relay.name, run, Number(end + changes.copied)])?;
    }
    for event in &changes.received {
        let (seq, bytes, wait) = (Number(end + event.seq), Number(event.bytes), event.wait.map(Number));
        execute(db, sql::ADD_EVENT, params![run, seq, event.event_type, bytes, event.accepted_at, event.key, wait])?;
    }
    changes.consumed.iter().try_for_each(|&seq| execute(db, sql::CONSUME_EVENT, [run, Number(seq)]))
}

fn move_cursor(db: &Connection, run: Number, cursor: &Cursor) -> rusqlite::Result<()> {
    let Cursor { relay, to, status, set_aside } = cursor;
    set_aside.iter().try_for_each(|refusal| execute(db, sql::SET_ASIDE, params![relay, Encoded(refusal)]))?;
    execute(db, sql::MOVE_CURSOR, params![relay, run, Number(*to)])?;
    execute(db, sql::LEAVE_BACKLOG, params![relay, run, Number(*to), status.as_str()])
}

fn insert_run(db: &Connection, write: &Write, header: &RunHeader, last_seq: Seq) -> rusqlite::Result<()> {
    let (run, changes) = (Number(write.run), &write.changes);
    let (status, due) = changes.state.unwrap_or((Status::Pending, Due::Never));
    let (unread_events, unread_bytes) = growth_of_mailbox(changes);
    let values = params![
        run,
        header.namespace,
        header.id,
        header.handler,
        header.version,
        status.as_str(),
        due,
        changes.claim,
        Number(write.token.unwrap_or(0)),
        Number(last_seq),
        header.created_at,
        changes.at,
        unread_events,
        unread_bytes,
        changes.error.as_ref().map(|error| &error.code),
        changes.error.as_ref().map(Encoded),
        status.has_ended(),
    ];
    execute(db, sql::ADD_RUN, values)?;
    header.labels.iter().try_for_each(|(name, value)| execute(db, sql::ADD_LABEL, params![run, name, value]))
}

/// The state has a statement of its own, since naming an indexed column rewrites its index.
fn update_run(db: &Connection, write: &Write, revise: bool, last_seq: Seq) -> rusqlite::Result<()> {
    let (run, changes) = (Number(write.run), &write.changes);
    let (events, bytes) = growth_of_mailbox(changes);
    let token = write.token.map(Number);
    execute(
        db,
        sql::ADVANCE_RUN,
        params![run, changes.claim, revise, token, Number(last_seq), changes.at, events, bytes],
    )?;
    changes.version.map_or(Ok(()), |version| execute(db, sql::SET_VERSION, params![run, version]))?;
    let Some((status, due)) = changes.state else { return Ok(()) };
    if status.has_ended() {
        execute(db, sql::SET_ENDED, [run])?;
    }
    let error = changes.error.as_ref();
    execute(db, sql::SET_STATE, params![run, status.as_str(), due, error.map(|error| &error.code), error.map(Encoded)])
}

fn change_waits(db: &Connection, write: &Write) -> rusqlite::Result<()> {
    let run = Number(write.run);
    if write.changes.close_waits && !matches!(write.expect, Expect::Absent(_)) {
        execute(db, sql::CLOSE_WAITS, [run])?;
    }
    write.changes.waits.iter().try_for_each(|(&operation, wait)| match wait {
        Some(wait) => {
            let (kind, prompt) = (wait.kind.as_str(), wait.prompt.as_ref().map(Encoded));
            let values = params![run, Number(operation), kind, wait.name, wait.event_type, wait.deadline, prompt];
            execute(db, sql::OPEN_WAIT, values)
        }
        None => execute(db, sql::CLOSE_WAIT, [run, Number(operation)]),
    })
}

fn growth_of_mailbox(changes: &Changes) -> (i64, i64) {
    let received_bytes: u64 = changes.received.iter().map(|event| event.bytes).sum();
    (
        changes.received.len() as i64 - changes.consumed.len() as i64,
        received_bytes as i64 - changes.consumed_bytes as i64,
    )
}

pub fn execute(db: &Connection, statement: &str, values: impl Params) -> rusqlite::Result<()> {
    db.prepare_cached(statement)?.execute(values).map(drop)
}
