//! Seeded writes of every kind, over so few names that they meet often. Many are ones that no engine would make.

use rand::RngExt;
use rand::rngs::SmallRng;
use stepwell::Failure;
use stepwell::internal::{
    Advance, AnswerRow, Asker, ChunkRow, Cursor, HookRow, LeaseChange, Line, LineWrite, NewAsker, NextDecision, Pace,
    Parent, QueuePlace, ReplyRow, RetryOf, Taker, TaskKey, TaskLease, TaskState, Terms, Throttling, TicketChange,
    TicketKey, TicketMove, TicketState, Undelivered, Verdict,
};

use super::*;

pub const RUNS: u64 = 4;
pub const NAMES: [&str; 2] = ["a", "b"];
pub const BLOBS: [&str; 3] = ["blob_0000000000000000000000000000000a", "blob_0000000000000000000000000000000b", "c"];

pub struct Writer(pub SmallRng);

pub fn decode<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

impl Writer {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0.random_range(0..bound)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub fn flag(&mut self) -> bool {
        self.0.random()
    }

    /// Makes a value once in so many calls.
    pub fn rarely<T>(&mut self, calls: u64, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(calls) == 0).then(|| make(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, calls: u64, make: impl FnOnce(&mut Self) -> T) -> C {
        self.rarely(calls, make).into_iter().collect()
    }

    pub fn name(&mut self) -> String {
        self.pick(&NAMES).into()
    }

    pub fn run(&mut self) -> RunKey {
        FIRST_KEY + self.below(RUNS)
    }

    pub fn time(&mut self) -> Timestamp {
        at(self.pick(&[0, 1, 20_000]))
    }

    fn operation(&mut self) -> u64 {
        1 + self.below(2)
    }

    pub fn payload(&mut self) -> Json {
        json_of(json!([self.pick(&BLOBS), "x".repeat(self.pick(&[0, 0, 3000, 5000]))]))
    }

    pub fn status(&mut self) -> Status {
        use Status::*;
        self.pick(&[Pending, Waiting, Waiting, Waiting, Paused, Paused, Blocked, Running, Completed, Failed])
    }

    pub fn line(&mut self) -> Line {
        Line { namespace: "default".into(), throttle: "a".into(), key: self.pick(&["", "b"]).into() }
    }

    fn header(&mut self, run: RunKey) -> RunHeader {
        RunHeader {
            handler: self.name(),
            version: 1 + self.below(2) as u32,
            labels: ["a", "b", "c"]
                .into_iter()
                .filter_map(|name| self.rarely(1, |w| (name.into(), w.name())))
                .collect(),
            created_at: Timestamp::from_millis(START - self.pick(&[0, 5000])),
            parent: (run < FIRST_KEY + 2).then(|| Parent { key: self.run(), id: self.name(), depth: 1 }),
            concurrency: self.rarely(2, |_| Concurrency { key: "k".into(), limit: 2 }),
            priority: self.pick(&[-1, 0, 1]),
            retry: self.rarely(3, |w| RetryOf { source: w.name(), first_id: w.name() }),
            ..header(&format!("run{}", run % 3 + self.below(3)))
        }
    }

    fn task_change(&mut self) -> TaskChange {
        let (operation, attempt) = (self.operation(), self.operation() as u32);
        let answer = AnswerRow { operation, attempt, seq: 1, at: self.time() };
        let terms = Terms { heartbeat_ms: 5, timeout_ms: 6 };
        let (queue, name, key, input) = ("a".into(), self.name(), self.name(), self.payload());
        let task = NewTask {
            operation,
            attempt,
            queue,
            name,
            key,
            input,
            terms,
            queued_at: self.time(),
            is_throttled: self.below(3) == 0,
        };
        match self.below(12) {
            0 => TaskChange::Answer { answer, state: TaskState::Answered },
            1 => TaskChange::CopyAnswer(answer),
            2 => TaskChange::Close(operation),
            3 => TaskChange::CloseAll,
            4 => TaskChange::Hold,
            5 | 6 => TaskChange::Release,
            _ => TaskChange::Queue(task.into()),
        }
    }

    fn ticket_change(&mut self) -> TicketChange {
        let throttling = Throttling { throttle: "a".into(), key: self.rarely(2, |_| "b".into()) };
        match self.below(8) {
            0 => TicketChange::Leave(self.operation()),
            1 => TicketChange::LeaveAll,
            2 => TicketChange::SetAside,
            3 => TicketChange::Rejoin,
            _ => TicketChange::Join { operation: self.operation(), throttling, taker: self.taker(), at: at(0) },
        }
    }

    fn taker(&mut self) -> Taker {
        self.pick(&[Taker::OWNER, Taker::of_task("a", "a")])
    }

    fn changes(&mut self, end: u64, may_take_slot: bool) -> Changes {
        let segment = |w: &mut Self| Segment { entries: 1 + w.below(2), bytes: w.payload().as_str().into() };
        let due = [Due::Never, Due::At(self.time()), Due::Owned];
        let wait = |w: &mut Self| {
            let (operation, prompt) = (w.operation(), w.rarely(2, Self::payload));
            let wait = json!({"operation": operation, "kind": "event", "name": "n", "type": w.name(), "child": null,
                "prompt": prompt, "deadline": w.rarely(2, Self::time)});
            (operation, (w.below(4) > 0).then(|| decode(wait)))
        };
        let child = |w: &mut Self| match w.below(6) {
            0 => ChildChange::Ended { id: w.name(), seq: 1, at: w.time() },
            1 => ChildChange::Cancel { id: w.name() },
            2 => ChildChange::CancelAll,
            // Only a child can be adopted.
            3 => ChildChange::Adopt(FIRST_KEY + w.below(2)),
            _ => ChildChange::Started { id: w.name(), key: w.run(), detached: w.flag() },
        };
        let hook = |w: &mut Self| {
            let (digest, event_type) = ([w.below(3) as u8; 32], w.name());
            HookRow { digest, operation: w.operation(), event_type, key_header: None, once: w.flag(), is_closed: false }
        };
        let asker = |w: &mut Self| {
            let asker = Asker { run: w.run(), operation: w.operation() };
            NewAsker { repeats: w.rarely(2, |w| w.below(end + 1)), asker, at: w.time() }
        };
        Changes {
            segments: vec![segment(self), segment(self)],
            at: self.time(),
            claim: self.below(4) == 0,
            state: self.rarely(2, |w| (w.status(), w.pick(&due))),
            error: self.rarely(3, |w| decode::<Failure>(json!({"code": w.name(), "message": "m", "retryable": false}))),
            version: self.rarely(8, |_| 2),
            waits: self.some(2, wait),
            close_waits: self.below(12) == 0,
            received: self.some(2, |w| {
                let key = w.rarely(3, |w| w.below(9).to_string());
                EventRow { event_type: w.name(), is_ask: w.flag(), ..event(1, key.as_deref()) }
            }),
            consumed: self.some(1, |w| w.below(end + 1)),
            answers: self.some(2, |w| (w.below(end + 1), 1)),
            askers: self.some(3, asker),
            replies: self.some(4, |w| (1, ReplyRow { operation: w.operation(), seq: 1, at: w.time() })),
            state_values: self.some(3, |w| (w.name(), w.rarely(2, Self::payload))),
            chunks: self.some(3, |w| ChunkRow { after: 1, count: 1 + w.below(3), bytes: w.payload().as_str().into() }),
            facts: self.some(3, |w| ("message", w.rarely(2, |_| json_of(json!("é\u{0}\""))))),
            usage: self.some(3, |w| (w.name(), 0.5)),
            labels: self.some(3, |w| (w.name(), w.rarely(2, Self::name))),
            publishes: self.flag(),
            children: self.some(2, child),
            follow_up: self.flag(),
            slot: self.rarely(6, |w| w.below(2) as u32).filter(|_| may_take_slot),
            place: self.rarely(8, |w| w.pick(&[QueuePlace::Later, QueuePlace::As(FIRST_KEY + 9 + end)])),
            hooks: self.some(4, hook),
            closed_hooks: self.some(6, Self::operation),
            holds: self.some(3, |w| (1, vec![w.pick(&BLOBS).into()])),
            tasks: self.some(2, Self::task_change),
            tickets: self.some(2, Self::ticket_change),
            replay_from: self.rarely(8, |_| 1),
            ..Changes::default()
        }
    }

    fn cursor(&mut self, row: &RunRow) -> Cursor {
        let seq = self.pick(&[1, row.last_seq, row.last_seq]);
        let entry = || {
            decode(json!({"namespace": "default", "run": row.key.to_string(), "seq": seq, "at": at(0), "error": "e"}))
        };
        Cursor {
            relay: self.name(),
            advance: self.pick(&[Advance::To { seq, status: row.status }, Advance::Retried(seq)]),
            undelivered: self.rarely(1, |w| {
                w.pick(&[Undelivered::SetAside(entry()), Undelivered::Doubtful(entry()), Undelivered::Held(seq)])
            }),
            verdict: self.rarely(3, |w| w.pick(&[Verdict::BadEntries, Verdict::Outage])),
        }
    }

    /// `row` is the run as it is stored, even if it is hidden.
    pub fn write(&mut self, run: RunKey, row: Option<&RunRow>) -> Write {
        let Some(row) = row else { return create(run, self.header(run), self.changes(0, true)) };
        let (generation, revision, at) = (row.generation + u64::from(self.below(20) == 0), row.revision, self.time());
        let (seq, operation) = (1 + self.below(row.last_seq), self.operation());
        let is_hidden = row.header.namespace.is_empty();
        match self.below(if is_hidden { 6 } else { 60 }) {
            0 => Write::Delete { run, generation, revision, at },
            1 => Write::Purge { run, to: seq, at },
            2..=5 if is_hidden => {
                let expect = Expect::Hidden { generation, namespace: "default".into(), id: self.header(run).id };
                Write::Run(RunWrite { run, expect, write_id: None, changes: self.changes(row.last_seq, false) })
            }
            2 => Write::Hide { run, generation, revision },
            3 => Write::Retried { run, generation, revision, as_id: self.name() },
            4..=6 => Write::Trim { run, kept_from: seq, returned: self.some(2, |w| (w.name(), seq)), at },
            7..=12 => Write::MoveCursor { run, cursor: self.cursor(row) },
            13 => Write::ForgetAsker { run, event: seq, asker: Asker { run: self.run(), operation } },
            14..=23 => {
                let digest = [self.pick(&[1, 1, 1, 2]); 32];
                let take = LeaseChange::Take(TaskLease {
                    digest,
                    worker: self.name(),
                    by: Some("a".into()),
                    claimed_at: at,
                    ends: at,
                });
                let change = self.pick(&[
                    take.clone(),
                    take,
                    LeaseChange::Renew { digest, ends: at },
                    LeaseChange::Return { digest },
                ]);
                Write::Lease { task: TaskKey { run, operation, attempt: self.operation() as u32 }, change }
            }
            24..=33 => {
                let grant = TicketMove::Grant { taker: self.taker(), queued_at: super::at(0) };
                let dismiss = TicketMove::Dismiss(self.pick(&TicketState::ALL));
                let change = self.pick(&[grant, grant, TicketMove::Start, dismiss, TicketMove::Yield { until: at }]);
                Write::Ticket { ticket: TicketKey { run, operation }, change, at }
            }
            34..=36 => {
                let (token, due) = (self.pick(&[1, u64::MAX]), self.rarely(2, Self::time));
                let next = (self.below(4) > 0).then_some(NextDecision { token, pace: Pace::default(), due });
                Write::Line(LineWrite::Decided {
                    line: self.line(),
                    expected: self.pick(&[None, Some(1), Some(u64::MAX)]),
                    next,
                })
            }
            _ => {
                let expect = Expect::Present { generation, revision: self.rarely(2, |_| revision) };
                let write_id = self.rarely(2, |w| w.0.random());
                let only_in_status = self.rarely(8, Self::status);
                let changes = Changes { only_in_status, ..self.changes(row.last_seq, true) };
                // An owner's claim stores its host's number, which differs between the stores.
                Write::Run(RunWrite { run, expect, write_id: write_id.filter(|_| !changes.claim), changes })
            }
        }
    }
}
