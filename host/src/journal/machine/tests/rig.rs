//! Stands in for the engine: it keeps a journal in a `Vec`, sets the clock, and does what the machine asks for.

use super::*;
use crate::model::ask::ReplyRow;
use crate::model::rows::{ChildRow, EventRow, Status};
use crate::model::task::AnswerRow;
use crate::model::throttle::{Taker, Throttling, Ticket, TicketKey, TicketState};
use crate::model::version::{Deployment, Version};
use crate::model::work::AttemptId;

pub fn start() -> ReplayStart {
    ReplayStart { identity: [7; 16], ..ReplayStart::default() }
}

pub fn version(edition: u32) -> Version {
    let deployment = Deployment { edition, ..Deployment::new("") };
    Version { handler: "h".into(), version: 3, previous: None, created_at: Timestamp::default(), deployment }
}

pub fn value(value: impl serde::Serialize) -> Outcome {
    Outcome::Value(Json::of(&value))
}

pub fn failure_code(delivery: Delivery) -> String {
    let Outcome::Failed(failure) = delivery.outcome else { panic!("no failure: {delivery:?}") };
    failure.code
}

pub struct Rig {
    pub machine: Machine,
    pub journal: Vec<Stored>,
    /// How much of the journal was there at the start, and how much of that is supplied.
    stored: usize,
    supplied: usize,
    /// How many results the machine has had read back.
    pub read_back: usize,
    /// Whether the guest calls `next-turn`, and not `next`.
    pub asks_for_turns: bool,
    /// Whether [`Self::next`] returns [`Next::AskAgain`], so that a test can act between two slices.
    stops_between_slices: bool,
}

impl Rig {
    pub fn new(journal: &[Stored]) -> Self {
        Self::with(Machine::new(&start(), LostAttempts::Count), journal)
    }

    /// A run of edition 2, whose guest calls `next-turn`.
    pub fn in_turns(journal: &[Stored]) -> Self {
        let machine = Machine::new(&ReplayStart { rules: Rules::V2, ..start() }, LostAttempts::Count);
        Self { asks_for_turns: true, ..Self::with(machine, journal) }
    }

    pub fn with(mut machine: Machine, journal: &[Stored]) -> Self {
        machine.allow_queues(vec!["default".into()]);
        Self {
            machine,
            journal: journal.into(),
            stored: journal.len(),
            supplied: 0,
            read_back: 0,
            asks_for_turns: false,
            stops_between_slices: false,
        }
    }

    /// Gives each start a slice of its own, and has [`Self::next`] return between them.
    pub fn in_small_slices(mut self) -> Self {
        self.machine.slice_bytes = 1;
        Self { stops_between_slices: true, ..self }
    }

    /// Returns a new machine that replays this one's journal, as after an eviction or a crash.
    pub fn replay(&mut self) -> Self {
        self.record(None);
        Self::new(&self.journal)
    }

    /// Appends an entry that someone other than the machine wrote.
    pub fn append(&mut self, entry: Entry) {
        self.record(Some(Stamped { at: self.machine.now, entry }));
    }

    /// Upgrades the run to that edition, and returns the machine that then replays it.
    pub fn upgrade(&mut self, edition: u32) -> Self {
        self.append(Entry::RunUpgraded(RunUpgraded { from: 1, to: 2, rules: Some(edition), by: None }));
        self.replay()
    }

    pub fn at(&mut self, millis: u64) -> &mut Self {
        self.machine.advance(Timestamp::from_millis(millis));
        self
    }

    /// Appends the entries that the machine has written, and then `last`.
    pub fn record(&mut self, last: Option<Stamped>) {
        for stamped in self.machine.drain().chain(last) {
            self.journal.push(Stored { seq: self.journal.len() as u64 + 1, stamped });
        }
    }

    pub fn send(&mut self, event_type: &str) {
        self.send_as(event_type, EventReceived::default());
    }

    /// Sends an event that has the other fields of `like`.
    pub fn send_as(&mut self, event_type: &str, like: EventReceived) {
        let payload = Json::of(&self.journal.len());
        let event = EventReceived { event_type: event_type.into(), payload, ..like };
        self.append(Entry::EventReceived(event));
        self.machine.notice_mail(event_type);
    }

    pub fn reply(&mut self, operation: Operation) {
        self.append(Entry::ReplyReceived(ReplyReceived { operation, reply: Some(Json::of(&operation)), error: None }));
        self.machine.expect_replies();
    }

    /// The attempts of calls that are queued, and have neither an answer nor an end.
    pub fn open_tasks(&mut self) -> Vec<AttemptId> {
        self.record(None);
        let mut open = BTreeMap::new();
        for Stored { stamped: Stamped { entry, .. }, .. } in &self.journal {
            if let Entry::CallStarted(call) = entry {
                open.insert(call.operation, call.attempt);
            } else if let Entry::CallAnswered(CallAnswered { operation, .. })
            | Entry::StepFailed(StepFailed { operation, .. })
            | Entry::OperationAbandoned(OperationAbandoned { operation, .. }) = entry
            {
                open.remove(operation);
            }
        }
        open.into_iter().collect()
    }

    pub fn answer(&mut self, (operation, attempt): AttemptId, outcome: Result<Json, Failure>) {
        self.append(Entry::CallAnswered(CallAnswered {
            operation,
            name: String::new(),
            attempt,
            result: outcome.clone().ok(),
            error: outcome.err(),
            lapsed: false,
            throttled: true,
            worker: String::new(),
            by: None,
            claimed_at: self.machine.now,
        }));
        self.machine.expect_call_answers();
    }

    fn unread(&self, wanted: &str) -> Vec<(EventRow, Json)> {
        let is_consumed = |seq: Seq| {
            self.journal.iter().any(|stored| {
                let Entry::EventConsumed(settled) = &stored.stamped.entry else { return false };
                settled.events.iter().any(|event| event.id == seq.to_string())
            })
        };
        let unread = self.journal.iter().filter_map(|&Stored { seq, ref stamped }| {
            let Entry::EventReceived(event) = &stamped.entry else { return None };
            let row = EventRow {
                seq,
                event_type: event.event_type.clone(),
                bytes: 1,
                accepted_at: stamped.at,
                key: None,
                wait: event.hook,
                consumed: false,
                is_ask: event.ask,
                answer: None,
            };
            (event.event_type == wanted && !is_consumed(seq)).then(|| (row, event.payload.clone()))
        });
        unread.collect()
    }

    /// A step's ticket is granted once it has waited for a few milliseconds.
    fn grants(&self) -> Vec<Ticket> {
        let mut tickets = BTreeMap::new();
        for Stored { stamped: Stamped { at, entry }, .. } in &self.journal {
            if let Entry::ThrottleAwaited(step) = entry {
                let ticket = Ticket {
                    key: TicketKey { run: 1, operation: step.operation },
                    throttling: Throttling { throttle: step.throttle.clone(), key: step.throttle_key.clone() },
                    state: TicketState::Granted,
                    taker: Taker::OWNER,
                    priority: 0,
                    queued_at: *at,
                    granted_at: at.plus_millis(4),
                    misses: 0,
                    yields_until: Timestamp::default(),
                };
                tickets.insert(step.operation, ticket);
            } else if let Entry::StepStarted(StepStarted { operation, .. })
            | Entry::ThrottleLeft(ThrottleLeft { operation, .. }) = entry
            {
                tickets.remove(operation);
            }
        }
        tickets.into_values().filter(|ticket| ticket.granted_at <= self.machine.now).collect()
    }

    /// Pages hold one entry, the hardest case for replay.
    fn supply_page(&mut self) {
        let end = self.stored.min(self.supplied + 1);
        self.machine.supply_page(self.journal[self.supplied..end].into(), end == self.stored);
        self.supplied = end;
    }

    pub fn supply_mail(&mut self, MailRead { event_type, after, limit }: MailRead) {
        let rows = self.unread(&event_type).into_iter().map(|(row, _)| row).filter(|row| row.seq > after);
        let rows: Vec<_> = rows.take(limit).collect();
        let is_complete = rows.len() < limit;
        self.machine.supply_mail(&event_type, rows, is_complete);
    }

    fn entry_for(&self, proposal: Proposal) -> Stamped {
        if let Some(seq) = proposal.outcome_at {
            let Entry::ChildEnded(child) = &self.journal[seq as usize - 1].stamped.entry else { panic!("no outcome") };
            return proposal.into_outcome(child.clone());
        }
        if let Some(seq) = proposal.reply_at {
            let Entry::ReplyReceived(reply) = &self.journal[seq as usize - 1].stamped.entry else { panic!("no reply") };
            return proposal.into_reply(reply.clone());
        }
        let payload = |row: &EventRow| self.unread(&row.event_type).into_iter().find(|(r, _)| r == row).unwrap().1;
        let payloads = proposal.events.iter().map(payload).collect();
        proposal.into_entry(payloads)
    }

    /// Calls `next`, and answers the machine's reads and proposals until it says something else.
    pub fn next(&mut self) -> Next {
        loop {
            self.machine.extend_deadlines(|_, _| 0);
            self.machine.stop_overdue();
            let next = if self.asks_for_turns { self.machine.next_turn() } else { self.machine.next() };
            self.record(None);
            match next {
                Next::AskAgain if self.stops_between_slices => return next,
                Next::AskAgain => {}
                Next::NeedPage => self.supply_page(),
                Next::NeedMail(read) => self.supply_mail(read),
                Next::NeedCallAnswers(after) => {
                    let answers = self.journal[after as usize..].iter().filter_map(|Stored { seq, stamped }| {
                        let Entry::CallAnswered(CallAnswered { operation, attempt, .. }) = stamped.entry else {
                            return None;
                        };
                        Some(AnswerRow { operation, attempt, seq: *seq, at: stamped.at })
                    });
                    self.machine.supply_call_answers(&Vec::from_iter(answers));
                }
                Next::NeedCallAnswer(seq) => {
                    let Entry::CallAnswered(answer) = &self.journal[seq as usize - 1].stamped.entry else {
                        panic!("no answer")
                    };
                    self.machine.supply_call_answer(answer.clone());
                }
                Next::NeedReplies(after) => {
                    let replies = self.journal[after as usize..].iter().filter_map(|Stored { seq, stamped }| {
                        let Entry::ReplyReceived(reply) = &stamped.entry else { return None };
                        Some(ReplyRow { operation: reply.operation, seq: *seq, at: stamped.at })
                    });
                    self.machine.supply_replies(&Vec::from_iter(replies));
                }
                Next::NeedTickets => self.machine.supply_tickets(&self.grants(), &Default::default()),
                Next::StartThrottled(start) => {
                    for entry in &start.entries {
                        self.record(Some(entry.clone()));
                    }
                    return Next::Work(self.machine.open_throttled(start));
                }
                Next::NeedResult(read) => {
                    let mut later = self.journal[read.after as usize..].iter();
                    let result = later.find(|stored| read.is_answered_by(&stored.stamped.entry)).unwrap();
                    self.machine.supply_result(result.clone());
                    self.read_back += 1;
                }
                Next::Propose(proposal) => {
                    let entry = self.entry_for(proposal);
                    return Next::Work(Work::Finished(self.commit(entry).unwrap()));
                }
                Next::Work(_)
                | Next::Refuse(_)
                | Next::Perform(_)
                | Next::Idle(_)
                | Next::Pause(_)
                | Next::Block(_) => {
                    return next;
                }
            }
        }
    }

    fn commit(&mut self, stamped: Stamped) -> Option<Delivery> {
        self.record(Some(stamped.clone()));
        self.machine.deliver(stamped)
    }

    /// Returns the actions that the machine asks for next.
    pub fn actions(&mut self) -> Vec<PendingAction> {
        let Next::Perform(actions) = self.next() else { panic!("no action") };
        actions
    }

    /// Performs the next actions with success, and returns their operations.
    pub fn perform(&mut self) -> Vec<Operation> {
        let actions = self.actions();
        self.perform_these(actions)
    }

    pub fn perform_these(&mut self, actions: Vec<PendingAction>) -> Vec<Operation> {
        let operations = actions.iter().map(|action| action.operation).collect();
        let at = self.machine.now;
        for PendingAction { operation, name, action } in actions {
            match action {
                Action::StartChild(NewChild { id, handler, detached, .. }) => {
                    let run = id.unwrap_or_else(|| self.machine.child_id(operation));
                    let started = ChildStarted { operation, name, run, key: operation, handler, detached };
                    self.commit(Stamped { at, entry: Entry::ChildStarted(started) });
                }
                Action::FindChild { run } => self.machine.await_child(operation, &self.child(&run)),
                Action::CancelChild { run } => {
                    self.machine.record(Entry::CancelSent(Addressed { operation, name, run }))
                }
                Action::Send(Outgoing { run, event_type, .. }) => {
                    self.commit(Stamped {
                        at,
                        entry: Entry::EventSent(EventSent { operation, name, run, event_type }),
                    });
                }
                Action::Ask { event: Outgoing { run, event_type, idempotency_key, .. }, deadline } => {
                    let sent = AskSent {
                        operation,
                        name,
                        run,
                        event_type,
                        idempotency_key: idempotency_key.unwrap(),
                        deadline,
                    };
                    self.commit(Stamped { at, entry: Entry::AskSent(sent) });
                }
                Action::GetState { run } => {
                    self.machine.record(Entry::StateRead(StateRead { operation, name, run, state: Json::default() }));
                }
                Action::CreateLink { run, .. } => {
                    self.machine.record(Entry::LinkCreated(LinkCreated {
                        operation,
                        name,
                        run,
                        url: "/links/1".into(),
                    }));
                }
                Action::CreateHook { event_type, key_header, once } => {
                    let hook = HookCreated { operation, name, event_type, url: "/hooks/1".into(), key_header, once };
                    self.machine.record(Entry::HookCreated(hook));
                }
            }
        }
        operations
    }

    fn child(&self, id: &str) -> ChildRow {
        let is_outcome =
            |stored: &&Stored| matches!(&stored.stamped.entry, Entry::ChildEnded(child) if child.run == id);
        let ended = self.journal.iter().find(is_outcome).map(|stored| (stored.seq, stored.stamped.at));
        ChildRow { id: id.into(), key: 0, ended }
    }

    pub fn end_child(&mut self, id: &str, outcome: Result<Json, Failure>) {
        let status = if outcome.is_ok() { Status::Completed } else { Status::Failed };
        let ended = ChildEnded {
            run: id.into(),
            status,
            output: outcome.clone().ok(),
            error: outcome.err(),
            usage: Default::default(),
        };
        self.append(Entry::ChildEnded(ended));
        self.machine.notice_child(&self.child(id));
    }

    /// Repeats a call that ends the run, with the next page each time that it asks for one.
    pub fn end_by(&mut self, call: impl Fn(&mut Machine) -> Ending) -> Ending {
        loop {
            let ending = call(&mut self.machine);
            if ending != Ending::NeedPage {
                return ending;
            }
            self.supply_page();
        }
    }

    pub fn end(&mut self) -> Ending {
        self.end_by(|machine| machine.end(&Ok("null".into())))
    }

    pub fn patched(&mut self, name: &str) -> bool {
        loop {
            match self.machine.patched(name).unwrap() {
                Patched::Answer(answer) => return answer,
                Patched::NeedPage => self.supply_page(),
            }
        }
    }

    pub fn begin(&mut self, name: &str, request: Request) -> Operation {
        self.machine.begin(name.into(), request).unwrap()
    }

    pub fn step(&mut self, name: &str, options: &str) -> Operation {
        self.begin(name, Request::Step { options: Some(options.into()) })
    }

    pub fn call(&mut self, options: &str) -> Operation {
        self.begin("task", Request::Call { input: "1".into(), options: Some(options.into()) })
    }

    /// Begins a step, completes its body, and takes its result.
    pub fn run_step(&mut self, name: &str) {
        let step = self.step(name, "{}");
        assert_eq!(self.wave(), [(step, 1)]);
        self.finish(step);
        assert_eq!(self.result().outcome, value(step));
    }

    pub fn wait(&mut self, event_type: &str, timeout_ms: Option<u64>) -> Operation {
        self.begin("wait", Request::Wait { event_type: event_type.into(), timeout_ms, options: None })
    }

    pub fn wave(&mut self) -> Vec<(Operation, u32)> {
        let Next::Work(Work::Execute(attempts)) = self.next() else { panic!("no wave") };
        attempts.iter().map(|attempt| (attempt.operation, attempt.number)).collect()
    }

    pub fn result(&mut self) -> Delivery {
        let next = self.next();
        let Next::Work(Work::Finished(delivery)) = next else { panic!("no result: {next:?}") };
        delivery
    }

    pub fn finish(&mut self, operation: Operation) {
        assert_eq!(self.machine.complete(operation, Ok(operation.to_string())), Completion::Succeeded);
    }

    pub fn kinds(&mut self) -> Vec<&'static str> {
        self.record(None);
        self.journal.iter().map(|stored| stored.stamped.entry.kind().as_str()).collect()
    }

    pub fn divergence(&mut self) -> String {
        let Next::Block(failure) = self.next() else { panic!("no divergence") };
        assert_eq!(failure.code, code::DIVERGED);
        failure.message
    }
}
