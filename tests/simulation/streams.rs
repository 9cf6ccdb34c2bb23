//! Readers of journals and of links, who hang up and resume, and the checkers of invariant 22.
//!
//! The ledger decodes each commit's chunks. Readers are held against that record, and the record against the journal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use stepwell::internal::{Changes, RunKey};
use stepwell::{NewLink, Update};
use tokio::time::timeout;

use super::checkers::{Checked, number, require};
use super::client::parse;
use super::front::Front;
use super::ledger::{Run, ends_a_copy, is_closing};
use super::program::options_of;
use super::world::World;
use crate::support::*;

/// Longer than a stream goes without a poll.
const QUIET: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Stream {
    /// In the order of their commits.
    items: Vec<Item>,
    /// The places at which some reader has been.
    bookmarks: Vec<Reader>,
}

/// An entry, a chunk or a mark, as a reader gets it. Of an entry it has only `seq`.
struct Item {
    /// The `seq` of the entry that it is, or that it follows.
    entry: u64,
    event: Value,
}

#[derive(Clone, Copy, Default)]
struct Reader {
    has_link: bool,
    /// The last id that it has got.
    id: u64,
    /// How many items it has passed.
    passed: usize,
    knows_of_expiry: bool,
}

/// The options with which a step's body emits. A body that emits much fills several rows.
pub fn options(world: &World) -> Value {
    let times = if world.chance(0.03) { 60 } else { world.draw(1..3) };
    json!({"emit": Vec::from_iter((0..world.draw(1..4)).map(|_| world.draw(0..1000))), "times": times})
}

impl Stream {
    /// Adds a write to a journal that had `before` entries.
    pub fn add(&mut self, before: u64, changes: &Changes) {
        for entry in before..=before + changes.entries() {
            if entry > before {
                self.items.push(Item { entry, event: json!({"seq": entry}) });
            }
            for row in changes.chunks.iter().filter(|row| before + row.after == entry) {
                let stored: Vec<Value> = serde_json::from_slice(&row.bytes).unwrap();
                self.items.extend(stored.iter().flat_map(events_of).map(|event| Item { entry, event }));
            }
        }
    }

    fn has_chunks(&self) -> bool {
        self.items.iter().any(|item| item.event["kind"] == "chunk")
    }
}

fn events_of(stored: &Value) -> Vec<Value> {
    let Some([operation, name, attempt, first, chunks]) = stored["c"].as_array().map(Vec::as_slice) else {
        return stored.as_object().unwrap().values().cloned().collect();
    };
    let event = json!({"kind": "chunk", "operation": operation, "name": name, "attempt": attempt});
    let chunks = chunks.as_array().unwrap().iter().zip(number(first)..);
    chunks.map(|(chunk, position)| with(event.clone(), json!({"position": position, "chunk": chunk}))).collect()
}

impl Reader {
    /// The items that this reader is yet to get, each with its index.
    fn ahead<'a>(&self, run: &'a Run) -> impl Iterator<Item = (usize, &'a Item)> + use<'a> {
        let has_link = self.has_link;
        run.stream.items.iter().enumerate().skip(self.passed).filter(move |(_, item)| {
            match item.event["kind"].as_str() {
                Some("chunk") => true,
                mark => mark.is_some() == has_link,
            }
        })
    }

    /// A link has to tell of what retention has removed. A journal shows that by the gap in its `seq`s.
    fn may_miss(&self, item: &Item, run: &Run) -> bool {
        item.entry < run.kept_from() && (self.knows_of_expiry || !self.has_link)
    }

    fn has_all(&self, run: &Run) -> Checked {
        let missed = self.ahead(run).find(|(_, item)| !self.may_miss(item, run));
        missed.map_or(Ok(()), |(_, item)| Err(format!("a reader never got {}", item.event)))
    }

    fn receive(&mut self, event: &Value, run: &Run) -> Checked {
        if event["cause"] == "expired" {
            require!(!run.trims.is_empty(), "a link tells of an expiry, and there was none");
            self.knows_of_expiry = true;
        } else if event["kind"] != "status" {
            let next = self.ahead(run).find(|(_, item)| item.event == *event || !self.may_miss(item, run));
            let (index, item) = next.ok_or(format!("a reader got {event} twice, or before it was on disk"))?;
            require!(item.event == *event, "a reader got {event} in place of {}", item.event);
            self.passed = index + 1;
        } else if ["completed", "failed", "cancelled"].iter().any(|&status| event["status"] == status) {
            require!(run.has_ended(), "a link shows an end that is not on disk");
            self.has_all(run)?;
        }
        Ok(())
    }

    /// Returns each event with its id. The stream ends at an error, as a broken connection does.
    async fn connect(&self, front: &Front, id: &str) -> Option<BoxStream<'static, (Option<u64>, Value)>> {
        if !self.has_link {
            let updates = front.host.watch(id, self.id).await.ok()?;
            let events = updates.scan((), |(), update| {
                future::ready(match update {
                    Ok(Update::Entry(entry)) => Some((Some(entry.seq), json!({"seq": entry.seq}))),
                    Ok(Update::Chunk(chunk)) => Some((Some(chunk.id), parse(json!(chunk)))),
                    _ => None,
                })
            });
            return Some(events.boxed());
        }
        let link = front.host.create_link(id, NewLink::default()).await.ok()?;
        let reply = front.request("GET", &format!("{}?after={}", link.url, self.id), "").await;
        // With no socket between, each frame is one event.
        let frames = reply.into_body().into_data_stream().scan((), |(), frame| future::ready(frame.ok()));
        let events = frames.filter_map(async |frame| {
            let field = |name| str::from_utf8(&frame).unwrap().lines().find_map(|line| line.strip_prefix(name));
            Some((field("id: ").map(|id| id.parse().unwrap()), serde_json::from_str(field("data: ")?).unwrap()))
        });
        Some(events.boxed())
    }
}

/// Reads up to `most` events, from the start or from any place at which a reader has been. Returns the reader, unless the
/// run has been deleted.
async fn read(world: &World, front: &Front, key: RunKey, most: u64) -> Option<Reader> {
    let (id, mut reader) = {
        let run = &world.ledger.lock().runs[&key];
        let has_link = world.chance(0.6);
        let bookmarks = Vec::from_iter(run.stream.bookmarks.iter().filter(|reader| reader.has_link == has_link));
        let reader = match !bookmarks.is_empty() && world.chance(0.8) {
            true => *bookmarks[world.draw(0..bookmarks.len() as u64) as usize],
            false => Reader { has_link, ..Reader::default() },
        };
        (run.id.clone(), reader)
    };
    let who = if reader.has_link { "link" } else { "journal" };
    if reader.id > 0 {
        world.note(&format!("{who}-resumed"));
    }
    let mut events = reader.connect(front, &id).await?.take(most as usize);
    while let Ok(Some((event_id, event))) = timeout(QUIET, events.next()).await {
        {
            let mut ledger = world.ledger.lock();
            let run = ledger.runs.get_mut(&key).filter(|run| !run.is_deleted)?;
            if let Err(how) = reader.receive(&event, run) {
                ledger.violate(22, format!("{id}, by its {who}: {how}"));
                return None;
            }
            reader.id = event_id.unwrap_or(reader.id);
            run.stream.bookmarks.push(reader);
            let what = event["cause"].as_str().or(event["kind"].as_str()).unwrap_or("entry");
            ledger.note(&format!("{who}-read-{what}"), format!("{id} {}", reader.id));
        }
        if world.in_storm(0.1) {
            world.pause(1.0, 1000).await;
        }
    }
    (!world.ledger.lock().runs[&key].is_deleted).then_some(reader)
}

fn runs_where(world: &World, is_wanted: impl Fn(&Run) -> bool) -> Vec<RunKey> {
    let ledger = world.ledger.lock();
    let runs = ledger.runs.iter().filter(|(_, run)| !run.is_hidden && !run.is_deleted && is_wanted(run));
    runs.map(|(&key, _)| key).collect()
}

pub async fn read_a_while(world: &World, front: &Front) {
    let keys = runs_where(world, |run| !run.has_ended() || run.stream.has_chunks());
    if keys.is_empty() {
        return;
    }
    let key = keys[world.draw(0..keys.len() as u64) as usize];
    for _ in 0..world.draw(1..4) {
        read(world, front, key, world.draw(1..40)).await;
    }
}

/// Follows each run that has chunks, until its stream ends or is quiet.
pub async fn read_to_the_end(world: &World, fronts: &[Arc<Front>]) {
    let follow = async |key| {
        let front = &fronts[world.draw(0..fronts.len() as u64) as usize];
        let due = world.ledger.lock().runs[&key].stream.items.len();
        let Some(reader) = read(world, front, key, u64::MAX).await else { return };
        let mut ledger = world.ledger.lock();
        let run = &ledger.runs[&key];
        // What was stored in the last moments may be waiting for a poll.
        let missed = reader.ahead(run).find(|&(index, item)| index < due && !reader.may_miss(item, run));
        match missed.map(|(_, item)| format!("{}: a reader never got {}", run.id, item.event)) {
            Some(how) => ledger.violate(22, how),
            None => ledger.note("read-to-the-end", key),
        }
    };
    future::join_all(runs_where(world, |run| run.stream.has_chunks()).into_iter().map(follow)).await;
}

/// What is stored of a step's open attempt.
struct Attempt<'a> {
    start: &'a Value,
    chunks: u64,
    /// Whether a reader still has the text of an earlier attempt.
    lacks_reset: bool,
}

pub fn chunks_lie_within_their_attempts(run: &Run) -> Checked {
    let writer = |entry: &Value| run.writers[number(&entry["seq"]) as usize - 1];
    let copied = run.entries.iter().rposition(ends_a_copy).unwrap_or(0) as u64;
    let mut open = BTreeMap::new();
    // For each step, whether it has chunks that no reset has followed.
    let mut has_text = BTreeMap::new();
    for (index, item) in run.stream.items.iter().enumerate().filter(|(_, item)| item.entry > copied) {
        let event = if item.event["kind"].is_null() { &run.entries[item.entry as usize - 1] } else { &item.event };
        let operation = event["operation"].as_u64().unwrap_or(0);
        match event["kind"].as_str().unwrap() {
            "step.started" => {
                let lacks_reset = has_text.get(&operation) == Some(&true);
                open.insert(operation, Attempt { start: event, chunks: 0, lacks_reset });
            }
            kind @ ("chunk" | "reset") => {
                let attempt = open.get_mut(&operation).filter(|open| open.start["attempt"] == event["attempt"]);
                let attempt = attempt.ok_or(format!("{event} is outside its attempt"))?;
                has_text.insert(operation, kind == "chunk");
                if kind == "reset" {
                    require!(attempt.chunks == 0, "{event} drops its own attempt's chunks");
                    attempt.lacks_reset = false;
                    continue;
                }
                require!(!attempt.lacks_reset, "no reset comes before {event}");
                let next = emitted(attempt.start).nth(attempt.chunks as usize);
                require!(
                    event["position"] == attempt.chunks && next.as_ref() == Some(&event["chunk"]),
                    "{event} is out of place"
                );
                attempt.chunks += 1;
            }
            kind @ ("step.completed" | "step.failed" | "step.retrying" | "step.exhausted" | "operation.abandoned") => {
                let Some(Attempt { start, chunks, lacks_reset }) = open.remove(&operation) else { continue };
                let is_whole = chunks == emitted(start).count() as u64;
                require!(is_whole || kind != "step.completed", "{event} has only {chunks} chunks");
                if writer(start) == writer(event) {
                    require!(!lacks_reset, "no reset follows {start}");
                } else if chunks > 0 && kind != "operation.abandoned" {
                    let hole =
                        json!({"kind": "hole", "operation": operation, "attempt": start["attempt"], "cause": "crash"});
                    require!(
                        run.stream.items[index..].iter().any(|item| item.event == hole),
                        "no hole follows {event}"
                    );
                }
            }
            kind if kind == "run.continued" || is_closing(event) => open.clear(),
            _ => {}
        }
    }
    Ok(())
}

/// The chunks that each attempt of this step emits.
fn emitted(start: &Value) -> impl Iterator<Item = Value> {
    let options = options_of(start);
    let chunks = options["emit"].as_array().cloned().unwrap_or_default();
    std::iter::repeat_n(chunks, options["times"].as_u64().unwrap_or(0) as usize).flatten()
}
