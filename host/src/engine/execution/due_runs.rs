//! Reads the due runs of one handler and priority from the store, a page at a time, in the order in which they should be admitted.

use std::collections::{HashSet, VecDeque};

use crate::model::rows::{DueLevel, HostNumber, RunKey};
use crate::model::time::Timestamp;
use crate::store::{self, RunReader};

const PAGE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    /// Every due run. The one that has been due for longest comes first.
    All,
    /// The same without new starts.
    Woken,
}

pub struct DueRun {
    pub key: RunKey,
    pub since: Timestamp,
    pub last_host: HostNumber,
    pub queue: Queue,
}

pub struct DueRuns<'a> {
    reader: &'a dyn RunReader,
    level: &'a DueLevel,
    now: Timestamp,
    all: Cursor,
    woken: Cursor,
    /// A woken run is in both queues, and is returned once.
    returned: HashSet<RunKey>,
}

#[derive(Default)]
struct Cursor {
    page: VecDeque<(Timestamp, RunKey, HostNumber)>,
    after: (Timestamp, RunKey),
    is_last_page: bool,
}

impl<'a> DueRuns<'a> {
    pub fn new(reader: &'a dyn RunReader, level: &'a DueLevel, now: Timestamp) -> Self {
        Self { reader, level, now, all: Cursor::default(), woken: Cursor::default(), returned: [].into() }
    }

    /// Whether a whole page of runs is due. Call it before [`Self::next`].
    pub async fn is_backlog(&mut self) -> store::Result<bool> {
        self.fill(Queue::All).await?;
        Ok(self.all.page.get(PAGE - 1).is_some_and(|&(time, ..)| time <= self.now))
    }

    /// Returns the next run of the `preferred` queue, or else of all runs.
    pub async fn next(&mut self, preferred: Queue) -> store::Result<Option<DueRun>> {
        match self.next_of(preferred).await? {
            None if preferred != Queue::All => self.next_of(Queue::All).await,
            run => Ok(run),
        }
    }

    /// Once [`Self::next`] has returned `None`, this is the time at which the next run is due.
    pub fn next_time(&self) -> Timestamp {
        self.all.page.front().map_or(Timestamp::MAX, |&(time, ..)| time)
    }

    async fn next_of(&mut self, queue: Queue) -> store::Result<Option<DueRun>> {
        let now = self.now;
        while let Some((since, key, last_host)) = self.fill(queue).await?.page.pop_front_if(|(time, ..)| *time <= now) {
            if self.returned.insert(key) {
                return Ok(Some(DueRun { key, since, last_host, queue }));
            }
        }
        Ok(None)
    }

    async fn fill(&mut self, queue: Queue) -> store::Result<&mut Cursor> {
        let Self { reader, level, .. } = *self;
        let cursor = if queue == Queue::All { &mut self.all } else { &mut self.woken };
        if cursor.page.is_empty() && !cursor.is_last_page {
            cursor.page = match queue {
                Queue::All => reader.due_runs(level, cursor.after, PAGE).await?.into(),
                Queue::Woken => reader.woken_runs(level, cursor.after, PAGE).await?.into(),
            };
            cursor.is_last_page = cursor.page.len() < PAGE;
            cursor.after = cursor.page.back().map_or(cursor.after, |&(time, run, _)| (time, run));
        }
        Ok(cursor)
    }
}
