//! Checks progress under load. Some runs write as fast as the store lets them and never stop, and meanwhile everything
//! else must get done within a bound: writes to those runs, their own work, and the chores of other runs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use stepwell::{Claim, Error, Host, Status};

use super::client::parse;
use super::program::chain;
use super::workers::{self, Job};
use super::world::World;
use crate::support::*;

/// In virtual time, how long a call may take, and how long what follows from it may. The latter covers a few polls,
/// since notices are lost under load too.
const CALL_BOUND: Duration = Duration::from_secs(2);
const WORK_BOUND: Duration = Duration::from_secs(8);
/// More rounds than a busy run can make within any bound.
const ENDLESS: u64 = 1_000_000;
const BUSY: [&str; 2] = ["poller", "ticker"];
/// Longer than a chain of short steps and an event take under load, and shorter than [`WORK_BOUND`].
const LONG_BODY: Duration = Duration::from_secs(5);

struct Load {
    world: Arc<World>,
    hosts: Vec<Host>,
}

/// Something was not done within the bound. The ledger has the violation.
struct Starved;

pub async fn load(world: &Arc<World>) {
    let mut hosts = Vec::new();
    for _ in 0..if world.is_shared { world.draw(2..4) } else { 1 } {
        hosts.push(world.host(true).await);
    }
    if (Load { world: world.clone(), hosts }).run().await.is_ok() {
        world.note("progress-under-load");
    }
}

fn repeat(op: Value) -> Value {
    json!({"op": "repeat", "times": ENDLESS, "ops": [op]})
}

fn work(work_ms: u64) -> Value {
    json!({"op": "step", "work_ms": work_ms})
}

impl Load {
    async fn run(&self) -> Result<(), Starved> {
        let children = self.world.draw(5..30) as usize;
        let tick = repeat(json!({"op": "sleep", "ms": self.world.draw(1..30)}));
        let family = vec![json!({"op": "child", "handler": "probe", "input": []}); children];
        let poll = repeat(json!({"op": "take", "type": "none"}));
        let call = call(&json!({"attempts": 1}).to_string(), json!({"attempts": 1}));
        self.start("poller", json!([{"op": "all", "ops": [poll, chain([work(5), work(5)]), call]}]), None).await?;
        self.start("ticker", json!([{"op": "all", "ops": [tick, {"op": "all", "ops": family}]}]), None).await?;
        self.until("the poller begins", || self.count("poller", "take.empty") > 2).await?;

        self.start("parent", json!([child("child", "only", json!([]))]), None).await?;
        self.start("first", json!([{"op": "sleep", "ms": 20}]), Some("key")).await?;
        self.start("second", json!([]), Some("key")).await?;
        let sends = BUSY.map(|run| json!({"op": "send", "run": run, "type": "a", "payload": 0}));
        self.start("sender", json!(sends), None).await?;
        for id in BUSY {
            self.send(id).await?;
        }
        for id in ["parent", "second", "sender"] {
            self.until(&format!("{id} completes"), || self.count(id, "run.completed") > 0).await?;
        }
        self.until("the ticker hears of its children", || self.count("ticker", "child.returned") == children).await?;
        self.until("the poller's steps get their turns", || self.count("poller", "step.completed") == 2).await?;
        self.a_worker_answers_the_poller().await?;
        self.owner_outlasts_a_flood().await?;

        for id in BUSY {
            self.call(&format!("a pause of {id}"), async |host| host.pause(id, parse(json!({}))).await).await?;
            self.until(&format!("{id} pauses"), || self.count(id, "run.paused") > 0).await?;
            self.call(&format!("a resume of {id}"), async |host| host.resume(id, parse(json!({}))).await).await?;
            let run =
                self.call(&format!("a read of {id}"), async |host| host.get_run(id, Duration::ZERO).await).await?;
            assert!(!run.status.has_ended() && run.status != Status::Blocked, "{id} has stopped being busy: {run:?}");
            let force = json!({"force": true});
            self.call(&format!("a cancel of {id}"), async |host| host.cancel(id, parse(force)).await).await?;
        }
        self.aborts_spare_a_long_body().await?;
        self.verbs_reach_a_run_whose_bodies_never_rest().await
    }

    async fn a_worker_answers_the_poller(&self) -> Result<(), Starved> {
        let claim = async |host: &Host| host.claim_tasks("default", Claim::default(), Duration::ZERO).await;
        let task = self.call("a claim", claim).await?.remove(0);
        self.world.ledger.lock().hand_out("default", &task);
        self.call("a heartbeat", async |host| host.heartbeat_task(&task.token).await).await?;
        let job = Job { task, answer: json!({"result": "answered"}) };
        self.call("an answer to the poller", async |host| workers::answer(&self.world, host, &job).await).await?;
        self.until("the poller hears of its answer", || self.count("poller", "step.completed") == 3).await
    }

    /// A timeout, an interrupt and a lost race each end one attempt at once, and a chain goes on, all beside a body that
    /// has one attempt only.
    async fn aborts_spare_a_long_body(&self) -> Result<(), Starved> {
        let hang = |options: Value| with(with(work(ENDLESS), json!({"name": options.to_string()})), options);
        let aborts = chain([
            hang(json!({"timeout_ms": 20, "attempts": 1})),
            json!({"op": "race", "ops": [hang(json!({})), work(5)]}),
            work(5),
            hang(json!({"interrupt_on": "a"})),
            publish("done", 1),
        ]);
        let long = with(work(LONG_BODY.as_millis() as u64), json!({"name": "long", "attempts": 1}));
        self.start("aborts", json!([{"op": "all", "ops": [long, aborts]}]), None).await?;
        self.until("a chain goes on beside a long body", || self.count("aborts", "step.started") == 6).await?;
        self.send("aborts").await?;
        self.until("an event interrupts one body", || self.count("aborts", "message.published") == 1).await?;
        if self.count("aborts", "run.completed") > 0 {
            self.world.ledger.lock().violate(11, "a chain has waited for the long body beside it");
        }
        self.until("the long body ends", || self.count("aborts", "step.completed") == 3).await
    }

    /// Two chains of steps overlap, so that some attempt is always open unless the run holds back.
    async fn verbs_reach_a_run_whose_bodies_never_rest(&self) -> Result<(), Starved> {
        let id = "restless";
        let chains = [self.world.draw(150..250), self.world.draw(300..600)].map(|work_ms| repeat(work(work_ms)));
        let goes_on = async || {
            let wanted = self.count(id, "step.completed") + 2;
            self.until("the restless run goes on", || self.count(id, "step.completed") >= wanted).await
        };
        self.start(id, json!([{"op": "all", "ops": chains}]), None).await?;
        goes_on().await?;
        self.call("a pause of the restless run", async |host| host.pause(id, parse(json!({}))).await).await?;
        self.until("the restless run pauses", || self.count(id, "run.paused") > 0).await?;
        self.call("a resume of the restless run", async |host| host.resume(id, parse(json!({}))).await).await?;
        goes_on().await?;
        if self.hosts.len() > 1 && self.world.chance(0.5) {
            // The others take the run over, unless it was at one of them already.
            self.within(WORK_BOUND, "a graceful stop", self.hosts[0].stop()).await?;
            goes_on().await?;
        }
        let host = self.hosts.last().unwrap();
        if self.world.chance(0.5) {
            let upgrade = host.upgrade("probe", parse(json!({"to": 1, "runs": [id]})));
            let upgraded = self.within(WORK_BOUND, "an upgrade of the restless run", upgrade).await?.unwrap();
            if upgraded.moved != [id] {
                self.world.ledger.lock().violate(13, format!("the restless run was not upgraded: {upgraded:?}"));
            }
            goes_on().await?;
        }
        let cancel = host.cancel(id, parse(json!({"grace_ms": 100})));
        self.within(CALL_BOUND, "a cancel of the restless run", cancel).await?.unwrap();
        self.until("the restless run ends", || self.count(id, "run.cancelled") > 0).await
    }

    /// The other direction: senders on every host write without a pause, and the run's owner must still get its turns.
    async fn owner_outlasts_a_flood(&self) -> Result<(), Starved> {
        let flood = join_all((0..2 * self.hosts.len()).map(|_| async { while self.send("poller").await.is_ok() {} }));
        let wanted = self.count("poller", "take.empty") + 3;
        tokio::select! {
            biased;
            _ = flood => Err(Starved),
            done = self.until("the poller goes on in a flood", || self.count("poller", "take.empty") >= wanted) => done,
        }
    }

    async fn start(&self, id: &str, ops: Value, key: Option<&str>) -> Result<(), Starved> {
        let new = json!({"handler": "probe", "id": id, "input": ops, "concurrency_key": key});
        self.call(&format!("the start of {id}"), async |host| host.start(parse(new), Duration::ZERO).await.map(drop))
            .await
    }

    async fn send(&self, id: &str) -> Result<(), Starved> {
        let event = json!({"type": "a", "payload": self.world.draw(1..1 << 50)});
        self.call(&format!("a send to {id}"), async |host| host.send(id, parse(event)).await.map(drop)).await
    }

    /// Makes a call at a random host.
    async fn call<T>(&self, what: &str, call: impl AsyncFnOnce(&Host) -> Result<T, Error>) -> Result<T, Starved> {
        let host = &self.hosts[self.world.draw(0..self.hosts.len() as u64) as usize];
        Ok(self.within(CALL_BOUND, what, call(host)).await?.expect(what))
    }

    async fn until(&self, what: &str, holds: impl Fn() -> bool) -> Result<(), Starved> {
        let polling = async {
            while !holds() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        self.within(WORK_BOUND, what, polling).await
    }

    async fn within<T>(&self, bound: Duration, what: &str, work: impl Future<Output = T>) -> Result<T, Starved> {
        tokio::time::timeout(bound, work).await.map_err(|_| {
            self.world.ledger.lock().violate(8, format!("under load, this took over {bound:?}: {what}"));
            Starved
        })
    }

    fn count(&self, id: &str, kind: &str) -> usize {
        self.world.ledger.lock().runs.values().filter(|run| run.id == id).map(|run| run.of_kind(kind).count()).sum()
    }
}
