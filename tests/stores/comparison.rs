//! Gives a store and SQLite the same random calls. Every result must agree, and in the end every row.

use std::collections::BTreeSet;
use std::fmt::Debug;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use stepwell::internal::{
    Asker, Chore, News, Periods, Place, PromptQuery, RelayRow, RunQuery, ScheduleRow, SealedSecret, Taker, TaskKey,
    ThrottleLimits, TimeRange, WorkerRow,
};

use super::random_writes::{BLOBS, NAMES, Writer, decode};
use super::*;

const ALL: usize = 1000;
const SPACE: &str = "default";

/// For results whose order is not promised.
fn sorted<T: Debug>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut texts = Vec::from_iter(items.into_iter().map(|item| format!("{item:?}")));
    texts.sort();
    texts
}

struct Pair {
    stores: [Subject; 2],
    /// Each call with each kind of result that it has had, which shows that the comparison is not idle.
    seen: BTreeSet<(&'static str, bool)>,
    context: String,
}

macro_rules! both {
    ($pair:ident.$call:ident($($argument:expr),*) $(=> $shape:expr)?) => {{
        let mut results = Vec::new();
        for store in &$pair.stores {
            let result = store.$call($($argument),*).await$(.map($shape))?;
            results.push(format!("{:?}", result.map_err(|error| match error {
                StoreError::Lasting(_) => "lasting".into(),
                StoreError::Passing(cause) => cause,
            })));
        }
        assert_eq!(results[0], results[1], "{} {}", stringify!($call), $pair.context);
        let is_trivial = ["Ok([])", "Ok(None)", "Ok(false)", "Ok(0)", "Ok({})"].contains(&&*results[0]);
        $pair.seen.insert((stringify!($call), is_trivial || results[0].starts_with("Err")));
    }};
}

impl Pair {
    async fn stored(&self, run: RunKey) -> Option<RunRow> {
        let hidden = self.stores[0].runs(RunQuery::default(), ALL).await.unwrap();
        self.stores[0].run(run).await.unwrap().or(hidden.into_iter().find(|row| row.key == run))
    }

    async fn commit(&mut self, random: &mut Writer) -> RunKey {
        let run = random.run();
        let write = random.write(run, self.stored(run).await.as_ref());
        self.context += &format!(", after {write:?}").replace("120, ", "").replace("xx", "");
        both!(self.commit(Arc::new(vec![vec![write.clone()]])));
        run
    }

    async fn other_write(&mut self, random: &mut Writer) {
        let (name, blob, time, flag) = (&*random.name(), random.pick(&BLOBS), random.time(), random.flag());
        let revision = (1 << 53) - 1 + random.below(3);
        let schedule = json!({"namespace": SPACE, "name": name, "revision": revision, "set_at": time, "paused": false,
            "terms": {"handler": "a", "every_ms": 1000, "input": random.payload()}, "due": flag.then_some(time)});
        let schedule = ScheduleRow::decode(schedule.to_string().as_bytes()).unwrap();
        let worker = decode(json!({"name": name, "tasks": flag.then_some(["a"])}));
        let worker = WorkerRow { namespace: SPACE.into(), queue: "a".into(), worker, present_until: time };
        let token = json!({"namespace": SPACE, "name": name, "role": "read", "created_at": time, "revoked_at": null});
        let secret =
            json!({"name": name, "origins": [], "in_url": flag, "in_body": false, "readers": [], "updated_at": time});
        let secret = SealedSecret { secret: decode(secret), sealed: random.payload().as_str().into() };
        let header = (!self.stores[0].is_blob_id_taken(blob).await.unwrap())
            .then(|| BlobHeader { media_type: "a/b".into(), uploaded_by: None });
        let piece = Some(Piece { number: random.below(99), checksum: 1, bytes: vec![1; 3000].into() });
        let (namespace, id, charge) = (SPACE.into(), blob.into(), random.below(3));
        let write = BlobWrite { namespace, id, at: time, header, charge, quota: 5, piece, is_last: flag };
        let limits = ThrottleLimits { rate: None, concurrency: Some(1 + random.below(3) as u32) };
        let expected = flag.then(|| random.time());
        match random.below(29) {
            0 | 1 => both!(self.put_relay(RelayRow { name: name.into(), every_change: flag })),
            2 => both!(self.redeliver(name)),
            3 => both!(self.delete_relay(name)),
            4 => both!(self.add_schedule(schedule.clone())),
            5 => both!(self.put_schedule(schedule.clone())),
            6 => both!(self.delete_schedule(SPACE, name, time)),
            7 => both!(self.put_worker(&worker)),
            8 => both!(self.keep_worker(SPACE, "a", name, time)),
            9 => both!(self.forget_workers(time)),
            10 => both!(self.put_throttle(SPACE, name, limits, time)),
            11 => both!(self.delete_throttle(SPACE, name, time)),
            12 => both!(self.add_token([flag.into(); 32], decode(token.clone()))),
            13 => both!(self.revoke_token(SPACE, name, time)),
            14 => both!(self.put_secret(SPACE, secret.clone())),
            15 => both!(self.delete_secret(SPACE, name)),
            16 => both!(self.touch_upload(blob, time)),
            17 => both!(self.abandon_blob(blob, flag.then_some(time))),
            18 => both!(self.expire_blob(blob, time)),
            19 | 20 => both!(self.purge_blob(blob)),
            21 | 22 => both!(self.put_throttle_if(SPACE, name, limits, time, expected)),
            23 => both!(self.set_current_version_if(SPACE, name, 1, 1 + u32::from(flag))),
            _ => both!(self.write_blob(write.clone())),
        }
    }

    async fn read_run(&mut self, run: RunKey, random: &mut Writer) {
        let (name, after, limit, operation) =
            (&*random.name(), random.below(4), random.pick(&[1, ALL]), 1 + random.below(2));
        let task = TaskKey { run, operation, attempt: 1 };
        both!(self.run(run));
        both!(self.open_generation(run));
        both!(self.segments(run, after, limit * 8));
        both!(self.waits(run, (limit > 1).then_some(name), limit));
        both!(self.wait(run, operation));
        both!(self.events(run, after, limit));
        both!(self.unread_events(run, name, after, limit));
        both!(self.event_with_key(run, &after.to_string()));
        both!(self.event_types(run, after) => sorted);
        both!(self.askers(run, None, limit));
        both!(self.lacks_reply(Asker { run, operation }));
        both!(self.replies(run, after) => sorted);
        both!(self.state(run));
        both!(self.chunks(run, Place::of_entry(after), limit * 8));
        both!(self.child(run, name));
        both!(self.ended_children(run, after) => sorted);
        both!(self.holds(run, after, 99));
        both!(self.task(task));
        both!(self.task_input(task));
        both!(self.open_tasks(run, operation, ALL) => sorted);
        both!(self.answers(run, after, 99) => sorted);
        both!(self.tickets(run, operation, limit));
        both!(self.tickets_for_owner(run) => sorted);
    }

    async fn search(&mut self, random: &mut Writer) {
        let range = |random: &mut Writer| TimeRange {
            since: random.rarely(6, Writer::time),
            until: random.rarely(6, Writer::time),
        };
        let query = RunQuery {
            namespace: SPACE.into(),
            status: random.rarely(5, Writer::status),
            handler: random.rarely(5, Writer::name),
            version: random.rarely(5, |_| 2),
            labels: ["a", "b", "c"]
                .into_iter()
                .filter_map(|name| random.rarely(2, |w| (name.into(), w.name())))
                .collect(),
            error_code: random.rarely(8, Writer::name),
            parent: random.rarely(8, Writer::run),
            created: range(random),
            ended: range(random),
            id_prefix: random.rarely(5, |w| w.pick(&["run", "run2"]).into()),
            retried: random.rarely(5, Writer::flag),
            has_ended: random.rarely(4, Writer::flag),
            queue: random.rarely(6, Writer::name),
            throttle: random.rarely(6, Writer::name),
            before: random.rarely(5, Writer::run),
        };
        both!(self.runs(query.clone(), 2));
        both!(self.count_runs(query.clone()) => |tally| (sorted(tally.statuses), sorted(tally.errors)));
    }

    async fn read_all(&mut self, random: &mut Writer) {
        let (name, blob, time, line) = (&*random.name(), random.pick(&BLOBS), random.time(), random.line());
        let (run, zero, limit) = (random.run(), Timestamp::from_millis(0), random.pick(&[1, ALL]));
        both!(self.find_run(SPACE, "run2"));
        both!(self.all_runs(run, limit));
        both!(self.last_run_key());
        both!(self.last_retry(SPACE, name));
        both!(self.open_runs(SPACE, name, (1, run), 3 - limit.min(2) as u32, limit));
        let periods = Periods { since: time, length_ms: 10_000, count: 3 };
        both!(self.run_history(SPACE, (limit > 1).then_some(name), periods));
        both!(self.first_due() => sorted);
        for level in self.stores[0].first_due().await.unwrap() {
            both!(self.due_runs(&level, (zero, 0), limit));
            both!(self.woken_runs(&level, (time, run), limit));
        }
        let prompts = PromptQuery { namespace: SPACE.into(), event_type: Some(name.into()), ..PromptQuery::default() };
        both!(self.prompts(prompts.clone(), ALL, limit * 8));
        both!(self.chores(0, ALL) => |all| sorted(all.into_iter().map(|chore| Chore { id: 0, ..chore })));
        both!(self.key_use(SPACE, "k") => |(slots, queued)| (slots, queued.is_some()));
        both!(self.hook([1; 32]));
        both!(self.offers(SPACE, "a", (limit > 1).then_some(name), ALL) => sorted);
        both!(self.leases((zero, 0, 0), ALL) => sorted);
        both!(self.has_claimed_blob(SPACE, "a", blob));
        both!(self.queue_totals(None) => sorted);
        both!(self.queue_workers(SPACE, "a", time));
        both!(self.all_workers(time));
        both!(self.throttle(SPACE, "a"));
        both!(self.throttle_names((SPACE, ""), limit));
        both!(self.throttle_news(ALL) => |all| sorted(all.into_iter().map(|news| News { id: 0, ..news })));
        both!(self.line(&line));
        both!(self.line_keys(&line, limit));
        both!(self.due_lines(ALL) => sorted);
        both!(self.granted_tickets(&line));
        both!(self.count_started_tickets(&line));
        both!(self.waiting_tickets(&line, Taker(limit as u64 - 1), limit));
        both!(self.relays());
        both!(self.backlog(name, run, limit));
        both!(self.retries(name, (run, 1), limit));
        both!(self.relay_totals(name, limit));
        both!(self.latest_set_aside(name, limit));
        both!(self.doubtful(name) => sorted);
        both!(self.redelivery_mark(name));
        both!(self.versions(SPACE, name, 9, limit));
        both!(self.version(SPACE, name, None));
        both!(self.schedules(SPACE, "", limit));
        both!(self.due_schedules(ALL) => sorted);
        both!(self.token([1; 32]));
        both!(self.tokens(SPACE, "", limit));
        both!(self.secrets(SPACE, "", limit));
        both!(self.blob(SPACE, blob));
        both!(self.all_blobs("", ALL));
        both!(self.blob_usage());
        both!(self.released_blobs(time, ALL) => sorted);
        both!(self.silent_uploads(time, ALL) => sorted);
        both!(self.removed_blobs(ALL) => sorted);
    }
}

#[apply(on_each_server)]
async fn a_store_agrees_with_sqlite() {
    let mut seen = BTreeSet::new();
    for seed in 0..amount("STORE_SEEDS", 3) {
        let mut pair = Pair { stores: [Subject::sqlite(), Subject::new().await], seen, context: String::new() };
        pair.stores[1].peers().unwrap().join(Vec::new(), true).await.unwrap();
        for (store, handler) in pair.stores.iter().flat_map(|store| NAMES.map(|handler| (store, handler))) {
            add_handler(&**store, SPACE, handler).await;
        }
        let random = &mut Writer(SmallRng::seed_from_u64(seed));
        for step in 0..500 {
            pair.context = format!("at step {step} of seed {seed}");
            pair.other_write(random).await;
            let run = pair.commit(random).await;
            pair.search(random).await;
            if step % 3 == 0 {
                pair.read_run(run, random).await;
            }
            if step % 8 == 0 {
                pair.read_all(random).await;
            }
        }
        seen = pair.seen;
        let [reference, subject] = pair.stores;
        assert_eq!(reference.contents().await, subject.contents().await, "seed {seed}");
    }
    let idle = Vec::from_iter(seen.iter().filter(|&&(call, _)| !seen.contains(&(call, false))));
    assert!(idle.is_empty(), "these calls never found anything: {idle:?}");
}
