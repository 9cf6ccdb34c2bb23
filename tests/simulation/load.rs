//! Checks progress under load. Some runs write as fast as the store lets them and never stop, and meanwhile everything
//! else must get done within a bound: writes to those runs, their own work, and the chores of other runs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use stepwell::{Error, Host, Status};

use super::client::parse;
use super::world::World;
use crate::support::*;

/// In virtual time, how long a call may take, and how long what follows from it may. The latter covers a few polls,
/// since notices are lost under load too.
const CALL_BOUND: Duration = Duration::from_secs(2);
const WORK_BOUND: Duration = Duration::from_secs(8);
/// More rounds than a busy run can make within any bound.
const ENDLESS: u64 = 1_000_000;
const BUSY: [&str; 2] = ["poller", "ticker"];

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

impl Load {
    async fn run(&self) -> Result<(), Starved> {
        let children = self.world.draw(5..30) as usize;
        let repeat = |op: Value| json!({"op": "repeat", "times": ENDLESS, "ops": [op]});
        let tick = repeat(json!({"op": "sleep", "ms": self.world.draw(1..30)}));
        let family = vec![json!({"op": "child", "handler": "probe", "input": []}); children];
        self.start("poller", json!([repeat(json!({"op": "take", "type": "none"}))]), None).await?;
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
        Ok(())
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
