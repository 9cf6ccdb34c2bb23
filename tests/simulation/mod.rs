//! The real engine, journal, SQLite and probe, in virtual time, under faults that follow from a seed.

mod asks;
mod blobs;
mod calls;
mod checkers;
mod client;
mod front;
mod hooks;
mod ledger;
mod load;
mod panics;
mod peers;
mod program;
mod retries;
mod streams;
mod throttles;
mod turns;
mod webhooks;
mod workers;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use stepwell::internal::{CatalogStore, ComponentStub, HostNumber, SharedSandbox};
use stepwell::{Deployment, Host, Paging};

use self::front::Front;
use self::ledger::Ledger;
use self::world::{Weather, World};
use crate::support::*;

/// A time without faults that is longer than any program needs.
const CALM: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(5 * 60);
/// Longer than a blob lasts that nobody holds.
const DAY: Duration = Duration::from_secs(25 * 60 * 60);

struct Simulator {
    sandbox: Arc<SharedSandbox>,
    probe: ComponentStub,
}

impl Simulator {
    fn new() -> Self {
        let sandbox = Arc::new(SharedSandbox::new(32, shared_cache()).unwrap());
        Self { probe: sandbox.load(&std::fs::read(component("probe-rust")).unwrap()).unwrap(), sandbox }
    }

    fn run(&self, seed: u64) -> Ledger {
        let world = World::new(seed, self.sandbox.clone());
        world.life(self.deploy(&world));
        if World::is_for_load(seed) {
            world.set_weather(Weather::Load);
            world.life(load::load(&world));
            // The busy runs have not been cancelled then, so there would be no calm.
            if !world.ledger.lock().violations.is_empty() {
                return std::mem::take(&mut world.ledger.lock());
            }
        } else {
            world.set_weather(Weather::Storm);
            for _ in 0..world.draw(1..6) {
                world.life(storm(&world));
            }
        }
        world.set_weather(Weather::Calm);
        world.life(async {
            let host = world.host(true).await;
            let other = if world.is_shared { Some(world.host(true).await) } else { None };
            let hosts = Vec::from_iter(other.into_iter().chain([host.clone()]));
            workers::start(&world, &hosts);
            workers::carry_on(&world, &hosts);
            if world.has_users() {
                front::come_back(&world, &hosts).await;
            }
            tokio::time::sleep(CALM).await;
            // A child's time for clean-up may start as its parent's ends.
            for _ in 0..3 {
                world.set_clock(GRACE, Duration::ZERO);
                tokio::time::sleep(CALM / 3).await;
            }
            // Runs that expire on the first day release their blobs, which then last for the second.
            for _ in 0..2 {
                world.set_clock(DAY, Duration::ZERO);
                tokio::time::sleep(CALM / 3).await;
            }
            blobs::only_the_held_are_left(&world, &host).await;
            let found = host.verify(Paging::default()).await.unwrap();
            let mut ledger = world.ledger.lock();
            found.faults.into_iter().for_each(|fault| ledger.violate(10, fault.message));
            checkers::judge(&mut ledger, &world.store);
        });
        std::mem::take(&mut world.ledger.lock())
    }

    /// Deploys two versions that behave alike, one of each edition, so that runs can be upgraded from one to the other.
    async fn deploy(&self, world: &Arc<World>) {
        world.store.put_component("default", &self.probe.digest, self.probe.bytes.clone()).await.unwrap();
        let (host, mut deployment) = (world.host(false).await, Deployment::new(&self.probe.digest));
        deployment.allow_http.push(program::ORIGIN.parse().unwrap());
        deployment.allow_queues = program::QUEUES.map(String::from).into();
        throttles::set(&host).await;
        for edition in [1, 2] {
            deployment.edition = edition;
            host.deploy("probe", deployment.clone()).await.unwrap();
        }
        if world.has_users() {
            deployment.edition = world.draw(1..3) as _;
            deployment.webhook = true;
            host.deploy(webhooks::HANDLER, deployment).await.unwrap();
        }
    }
}

/// Has clients act under faults, and ends in a crash of all hosts.
async fn storm(world: &Arc<World>) {
    let mut hosts = Vec::new();
    for executes in
        [Some(true), world.chance(0.5).then_some(false), world.is_shared.then_some(true)].into_iter().flatten()
    {
        hosts.push((world.host(executes).await, world.last_host()));
    }
    let first_hosts = Vec::from_iter(hosts.iter().map(|(host, _)| host.clone()));
    workers::carry_on(world, &first_hosts);
    for _ in 0..world.draw(0..3) {
        workers::start(world, &first_hosts);
    }
    let mut fronts = Vec::from_iter(first_hosts.iter().map(Front::of));
    if world.has_users() {
        tokio::spawn(hooks::click_for_ever(world.clone(), fronts.clone()));
    }
    for _ in 0..world.draw(4..24) {
        let index = world.draw(0..hosts.len() as u64) as usize;
        let (host, number) = hosts[index].clone();
        if world.has_users() && world.chance(0.5) {
            tokio::spawn(front::act(world.clone(), fronts[index].clone()));
        } else {
            tokio::spawn(client::act(world.clone(), host.clone()));
        }
        world.pause(0.7, 150).await;
        if world.chance(0.04) {
            world.set_clock(Duration::from_millis(world.draw(0..4000)), Duration::from_secs(2));
        }
        if world.is_shared && world.chance(0.1) {
            trouble(world, host, number).await;
        }
        if world.chance(0.03) && hosts.len() < 4 {
            if !world.is_shared {
                // The first host is taken for dead, and is not.
                world.reopen();
            }
            let host = world.host(true).await;
            fronts.push(Front::of(&host));
            hosts.push((host, world.last_host()));
        }
    }
    world.pause(0.8, 1500).await;
}

/// Stops one of several hosts, or cuts it off from the database. To the others, a long cut is that host's death.
async fn trouble(world: &World, host: Host, number: HostNumber) {
    if world.chance(0.2) {
        world.note("stop");
        tokio::spawn(async move { host.stop().await });
    } else {
        world.note("cut-off");
        world.members.lock().cut_off(number, Duration::from_millis(world.draw(0..3000)));
        world.pause(0.7, 2500).await;
    }
}

#[test]
fn the_invariants_hold_for_every_seed() {
    let (first, seeds) = (amount("FIRST_SEED", 0), amount("SEEDS", 400));
    let threads = std::thread::available_parallelism().unwrap().get();
    let (seen, failures) = (parking_lot::Mutex::new(BTreeMap::new()), parking_lot::Mutex::new(BTreeMap::new()));
    let work = |offset| {
        let simulator = Simulator::new();
        for seed in (first + offset..first + seeds).step_by(threads).take_while(|_| failures.lock().len() < 10) {
            let ledger = match panics::forbid(|| simulator.run(seed)) {
                Ok(ledger) => ledger,
                Err(panic) => {
                    failures.lock().insert(seed, panic);
                    continue;
                }
            };
            if seeds == 1 {
                println!("{}", ledger.trace.join("\n"));
            }
            if let Some(violation) = ledger.violations.first() {
                failures.lock().insert(seed, violation.clone());
            }
            ledger.seen.into_iter().for_each(|(what, count)| *seen.lock().entry(what).or_insert(0) += count);
        }
    };
    std::thread::scope(|scope| (0..threads as u64).for_each(|offset| drop(scope.spawn(move || work(offset)))));
    let (seen, failures) = (seen.into_inner(), failures.into_inner());
    println!("{seeds} seeds: {seen:?}");
    assert!(failures.is_empty(), "`scripts/simulate 1 SEED` shows each: {failures:#?}");
    // Otherwise the checkers would have had nothing to judge.
    let wanted = "crash conflict lost-commit unknown-commit request trim delete run.upgraded run.forked run.continued \
                  run.cancelling run.paused wait.elapsed event.consumed event.sent child.returned step.retrying \
                  lapse rejoined duty-moved stop progress-under-load step.completed-beside-a-body \
                  timeout-beside-a-body interrupted-beside-a-body operation.abandoned-beside-a-body \
                  event.consumed-beside-a-body sleep.elapsed-beside-a-body control.requested-beside-a-body \
                  task heartbeat heartbeat-cancelled answer-accepted task-closed worker-died answered-twice lapse-interrupted lapse-timeout \
                  ticket-grant ticket-start ticket-dismiss ticket-yield throttle-full rate-reached run.retried entry.withdrawn \
                  child-retried acted-after-failure at-most-once lease-returned upload upload-cut blob-read body-read-blob \
                  caller-got-reply caller-got-unwelcome caller-got-not-answered caller-got-run-ended caller-timed-out \
                  asker-got-reply asker-got-unwelcome asker-got-run-ended asker-shared-a-key asker-timed-out \
                  ask-carried-over ask-cut-by-continuing state.set state.read journal-read-chunk journal-resumed \
                  link-read-chunk link-read-reset link-read-crash link-read-expired link-resumed read-to-the-end \
                  webhook-replied-saved webhook-replied-unsaved webhook-failed-saved webhook-failed-unsaved \
                  webhook-repeated-unsaved hook-202 hook-410 hook-event-read hook-event-left";
    for what in wanted.split(' ').filter(|_| seeds >= 400) {
        assert!(seen.contains_key(what), "no seed had any {what}");
    }
}

#[test]
fn a_seed_reproduces_its_run_exactly() {
    let simulators = [Simulator::new(), Simulator::new()];
    let mut traces = std::collections::BTreeSet::new();
    for seed in 0..amount("REPEATED_SEEDS", 40) {
        let [first, second] = simulators.each_ref().map(|simulator| simulator.run(seed).trace);
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert!(first == second, "seed {seed}: {difference:#?}");
        traces.insert(first);
    }
    assert!(traces.len() > 30);
}
