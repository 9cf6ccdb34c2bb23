//! Workers that claim tasks. In a storm some die, some stall past their lease, and some answer twice.

use std::sync::Arc;
use std::time::Duration;

use stepwell::{Code, Error, Host, Json, Task};

use super::blobs;
use super::client::parse;
use super::program::QUEUES;
use super::world::World;
use crate::support::*;

/// A task, with the answer that its worker is going to give.
#[derive(Clone)]
pub struct Job {
    pub task: Task,
    /// It has `result` or `error`, and no other job has the same.
    pub answer: Value,
}

/// Starts a worker for each queue. Each call goes to any of the hosts, as through a load balancer.
pub fn start(world: &Arc<World>, hosts: &[Host]) {
    for queue in QUEUES {
        tokio::spawn(claim_for_ever(world.clone(), hosts.into(), queue));
    }
}

/// Workers outlive a crash of the hosts, so some of their latest tasks are carried on, or answered again.
pub fn carry_on(world: &Arc<World>, hosts: &[Host]) {
    let jobs = Vec::from_iter(world.ledger.lock().tasks.jobs.iter().rev().take(4).cloned());
    for job in jobs.into_iter().filter(|_| world.chance(0.7)) {
        let (world, hosts) = (world.clone(), hosts.to_vec());
        tokio::spawn(async move { perform(&world, &hosts, job).await });
    }
}

fn any<'a>(world: &World, hosts: &'a [Host]) -> &'a Host {
    &hosts[world.draw(0..hosts.len() as u64) as usize]
}

async fn claim_for_ever(world: Arc<World>, hosts: Vec<Host>, queue: &str) {
    loop {
        let claim = parse(json!({"limit": world.draw(1..4), "worker": queue}));
        let claim = any(&world, &hosts).claim_tasks(queue, claim, Duration::from_millis(world.draw(500..4000)));
        // A worker that hangs up leaves a claim at any point.
        let patience = if world.in_storm(0.15) { world.draw(0..100) } else { 60_000 };
        let Ok(Ok(tasks)) = tokio::time::timeout(Duration::from_millis(patience), claim).await else {
            tokio::time::sleep(Duration::from_millis(30)).await;
            continue;
        };
        for task in tasks {
            world.ledger.lock().hand_out(queue, &task);
            tokio::spawn(begin(world.clone(), hosts.clone(), task));
        }
    }
}

async fn begin(world: Arc<World>, hosts: Vec<Host>, task: Task) {
    if world.in_storm(0.1) {
        return world.note("worker-died");
    }
    blobs::read_those_in(&world, any(&world, &hosts), task.input.as_str()).await;
    let mark = format!("mark-{}", world.draw(0..1 << 60));
    let answer = match world.draw(0..10) {
        0..=2 => json!({"error": {"code": "failed", "message": mark, "retryable": world.chance(0.8)}}),
        3 | 4 => json!({"result": [mark, blobs::upload(&world, any(&world, &hosts)).await]}),
        _ => json!({"result": mark}),
    };
    let job = Job { task, answer };
    world.ledger.lock().tasks.jobs.push(job.clone());
    perform(&world, &hosts, job).await;
}

async fn perform(world: &World, hosts: &[Host], job: Job) {
    let heartbeat_ms = job.task.heartbeat_ms;
    for _ in 0..if world.chance(0.6) { 0 } else { world.draw(1..6) } {
        let stalls = world.in_storm(0.15);
        let pause_ms = if stalls { heartbeat_ms + world.draw(0..40) - 20 } else { world.draw(0..heartbeat_ms / 2) };
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        if beat(world, any(world, hosts), &job.task).await && world.chance(0.5) {
            return;
        }
    }
    world.pause(0.5, 100).await;
    if world.in_storm(0.15) {
        world.note("answered-twice");
        let other = Job { answer: json!({"result": format!("mark-{}", world.draw(0..1 << 60))}), ..job.clone() };
        let second = if world.chance(0.5) { &job } else { &other };
        if second.answer == job.answer {
            world.ledger.lock().tasks.doubled.push(job.clone());
        }
        futures::future::join(insist(world, hosts, &job), insist(world, hosts, second)).await;
    } else {
        insist(world, hosts, &job).await;
    }
}

/// Returns whether the task is cancelled.
async fn beat(world: &World, host: &Host, task: &Task) -> bool {
    let was_open = world.ledger.lock().is_open(task);
    let sent = world.clock_reading();
    let Ok(reply) = host.heartbeat_task(&task.token).await else { return false };
    let received = world.clock_reading();
    world.ledger.lock().heartbeat(task, was_open, reply.cancelled, sent, received);
    reply.cancelled
}

async fn insist(world: &World, hosts: &[Host], job: &Job) {
    while answer(world, any(world, hosts), job).await.is_err_and(|error| error.code == Code::Unavailable) {
        tokio::time::sleep(Duration::from_millis(world.draw(1..50))).await;
    }
}

pub async fn answer(world: &World, host: &Host, job: &Job) -> Result<(), Error> {
    let Job { task, answer } = job;
    let receipt = match answer.get("result") {
        Some(result) => host.complete_task(&task.token, Json::encode(result).unwrap()).await,
        None => host.fail_task(&task.token, parse(answer["error"].clone())).await,
    };
    world.ledger.lock().receipt(job, receipt.as_ref().err().map(|error| error.code));
    receipt
}
