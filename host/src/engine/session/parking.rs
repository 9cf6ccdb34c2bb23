//! Waiting with the instance in memory, and waking.

use super::{Halt, Owner, Seen, Session, Turn};
use crate::engine::driver;
use crate::engine::mailbox::Parcel;
use crate::engine::outbox::Premise;
use crate::journal::control;

use crate::model::rows::{Due, EventRow, Status};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// A bare sleep that is shorter than this is not worth two commits.
const BRIEF_SLEEP_MS: u64 = 1000;

impl Session {
    /// Waits, as rows in the store, until the run is due. Returns early if an outside write came first.
    pub(super) async fn park(&self, until: Option<Timestamp>, turn: &mut Turn) -> Result<(), Halt> {
        let Owner { engine, run, seat, outbox } = &self.owner;
        let waiting = Changes::state(Status::Waiting, until.map_or(Due::Never, Due::At), self.time());
        if !self.commit_checked(waiting, turn).await? {
            return Ok(());
        }
        self.handed.lock().clear();
        until.into_iter().for_each(|time| engine.scheduler.expect(time));
        if matches!(*seat.suspicion.lock(), Some(Some(_))) {
            return Err(Halt::Leave);
        }
        engine.residents.park(*run);
        engine.scheduler.offer_room();
        let must_leave = loop {
            if !seat.rest().await {
                return Err(Halt::Leave);
            }
            match seat.take_parcel().map(|parcel| self.open(parcel)) {
                Some(true) => return Ok(()),
                Some(false) => engine.residents.park(*run),
                None => {}
            }
            let row = self.refresh().await?;
            let (is_superseded, now) = (row.generation != outbox.generation(), engine.clock.now());
            if is_superseded || driver::is_due(&row, now) {
                // After a jump of the clock, the driver's own timer has not fired.
                break is_superseded || control::expired(&row, now).is_some();
            }
        };
        if must_leave || !engine.residents.unpark(*run) {
            // It has used up the poke that a new instance needs.
            engine.residents.poke(*run);
            return Err(Halt::Leave);
        }
        outbox.add(driver::claim(self.time()));
        Ok(())
    }

    /// A bare sleep has no result that could fail, so a cancel just ends it.
    pub(super) async fn sleep(&self, time: Timestamp) -> Result<(), Halt> {
        let mut turn = None;
        while self.time() < time && !self.with(|machine| machine.is_cancelled()) {
            if time <= self.time().plus_millis(BRIEF_SLEEP_MS) {
                turn = None;
                self.owner.engine.clock.sleep_until(time).await;
            } else if let Some(changes) = self.with(|machine| machine.pause()) {
                self.pause(changes, &mut turn).await?;
            } else {
                self.park(Some(time), &mut turn).await?;
            }
        }
        Ok(())
    }

    /// Gives false if the sender saw another run than this instance knows. It then writes its events itself.
    fn open(&self, Parcel { row, mut changes, payloads, answer }: Parcel) -> bool {
        let (outbox, seen) = (&self.owner.outbox, *self.seen.lock());
        if (row.generation, row.revision) != (outbox.generation(), seen.revision) {
            return false;
        }
        let placed = changes.received.iter().map(|event| EventRow { seq: row.last_seq + event.seq, ..event.clone() });
        *self.handed.lock() = placed.zip(payloads).collect();
        *self.seen.lock() = Seen { revision: row.revision + 1, events_to: row.last_seq + changes.entries(), ..seen };
        self.with(|machine| {
            machine.advance(changes.at);
            changes.received.iter().for_each(|event| machine.notice_mail(&event.event_type));
        });
        changes.append(driver::claim(self.time()));
        outbox.add_on(Premise { revision: row.revision, answer }, changes);
        true
    }
}
