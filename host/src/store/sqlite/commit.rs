//! The one write for runs.

use rusqlite::types::Null;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::columns::{self, Encoded, Number, number};
use super::queries as sql;
use crate::model::Seq;
use crate::model::relay::{Cursor, RelayRow};
use crate::model::rows::{Changes, ChildChange, Due, Expect, RunHeader, Status, Trim, Write};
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
    if let Some(slot) = write.changes.slot {
        let header = if let Expect::Absent(header) = &write.expect { Some(header) } else { None };
        let key = header.and_then(|header| Some(&header.concurrency.as_ref()?.key));
        if db.prepare_cached(sql::SLOT_TAKEN)?.exists(params![
            run,
            slot,
            header.map(|header| &header.namespace),
            key
        ])? {
            return Ok(None);
        }
    }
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
        Expect::Nothing => {
            changes.trim.iter().try_for_each(|terms| trim(db, run, terms))?;
            changes.chore_done.iter().try_for_each(|&chore| execute(db, sql::STRIKE_CHORE, [Number(chore)]))?;
            return changes.cursor.iter().try_for_each(|cursor| move_cursor(db, run, cursor));
        }
    }
    change_waits(db, write)?;
    change_ties(db, write, end)?;
    changes.replay_from.iter().try_for_each(|seq| execute(db, sql::SET_REPLAY_FROM, [run, Number(end + seq)]))?;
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

fn trim(db: &Connection, run: Number, Trim { kept_from, returned }: &Trim) -> rusqlite::Result<()> {
    returned.iter().try_for_each(|(id, seq)| execute(db, sql::TRIM_CHILD, params![run, id, Number(*seq)]))?;
    let statements = [sql::SET_KEPT_FROM, sql::TRIM_EVENTS, sql::TRIM_JOURNAL];
    statements.into_iter().try_for_each(|statement| execute(db, statement, [run, Number(*kept_from)]))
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
        changes.version.unwrap_or(header.version),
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
        header.parent.as_ref().map(|parent| Number(parent.key)),
        header.parent.as_ref().map(|parent| &parent.id),
        header.parent.as_ref().map(|parent| parent.depth),
        header.concurrency.as_ref().map(|concurrency| &concurrency.key),
        header.concurrency.as_ref().map(|concurrency| concurrency.limit),
        changes.slot,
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
    changes.slot.map_or(Ok(()), |slot| execute(db, sql::SET_SLOT, params![run, slot]))?;
    let Some((status, due)) = changes.state else { return Ok(()) };
    if status.has_ended() {
        execute(db, sql::SET_ENDED, [run])?;
        execute(db, sql::DELETE_HOOKS, [run])?;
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
            let awaited = wait.event_type.as_ref().or(wait.child.as_ref());
            let values = params![run, Number(operation), kind, wait.name, awaited, wait.deadline, prompt];
            execute(db, sql::OPEN_WAIT, values)
        }
        None => execute(db, sql::CLOSE_WAIT, [run, Number(operation)]),
    })
}

/// Children, hooks and chores. A short run, created and ended in one write, needs no statement here.
fn change_ties(db: &Connection, Write { run, expect, changes, .. }: &Write, end: Seq) -> rusqlite::Result<()> {
    let (run, new) = (Number(*run), if let Expect::Absent(header) = expect { Some(header) } else { None });
    for change in &changes.children {
        match change {
            ChildChange::Started { id, key, detached } => {
                execute(db, sql::PUT_CHILD, params![run, id, Number(*key), detached, Null, Null])?;
            }
            ChildChange::Ended { id, seq, at } => {
                execute(db, sql::PUT_CHILD, params![run, id, 0, false, Number(end + seq), at])?
            }
            ChildChange::Cancel { id } => execute(db, sql::CANCEL_CHILD, params![run, id])?,
            ChildChange::CancelAll if new.is_some() => {}
            ChildChange::CancelAll => execute(db, sql::CANCEL_CHILDREN, [run])?,
        }
    }
    for hook in changes.hooks.iter().filter(|_| !changes.state.is_some_and(|(status, _)| status.has_ended())) {
        execute(
            db,
            sql::ADD_HOOK,
            params![&hook.digest[..], run, Number(hook.operation), hook.event_type, hook.key_header],
        )?;
    }
    if changes.follow_up && new.is_none_or(|header| header.concurrency.is_some()) {
        execute(db, sql::FOLLOW_UP, [run])?;
    }
    Ok(())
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
