//! Replay from every prefix of a journal gives what the live run saw.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use stepwell::Status;
use stepwell::internal::{Changes, Due, Expect, RunHeader, RunWrite, Write, records};

use crate::support::*;

fn random_op(random: &mut SmallRng, depth: u32) -> Value {
    let event_type = ["a", "b"][random.random_range(0..2)];
    match random.random_range(0..if depth < 2 { 9 } else { 5 }) {
        0 => json!({"op": "step", "do": {"op": "entropy"}}),
        1 => json!({"op": "step", "value": 1, "attempts": 2, "fail": random.random_range(0..3), "delay_ms": 20}),
        2 => timed_wait(event_type, random.random_range(0..90)),
        3 => json!({"op": "take", "type": event_type, "limit": 2}),
        4 => json!({"op": "sleep", "ms": random.random_range(0..90)}),
        kind => {
            let op = ["all", "race", "race", "repeat"][kind - 5];
            json!({"op": op, "times": 1, "ops": Vec::from_iter((0..2).map(|_| random_op(random, depth + 1)))})
        }
    }
}

/// Moves the clock, and sends events if `random` is given, until the run ends.
async fn finish(host: &Inside, id: &str, mut random: Option<&mut SmallRng>) -> Value {
    until("the run ends", async || {
        let mut run = host.run(id).await;
        if run["status"] == "waiting" {
            host.clock.advance(random.as_mut().map_or(1000, |random| random.random_range(0..30)));
            if let Some(draw @ 0..2) = random.as_mut().map(|random| random.random_range(0..4)) {
                host.offer(id, json!({"type": (["a", "b"][draw]), "payload": host.clock.millis()})).await;
            }
        }
        assert_ne!(run["status"], "blocked", "{run}");
        (run["status"] == "completed").then(|| run["output"].take())
    })
    .await
}

in_every_setup! {
    async fn replay_from_every_prefix_equals_the_live_run(host) {
        for seed in 0..4 {
            let mut random = SmallRng::seed_from_u64(seed);
            // The line that is printed shows that the handler had the two results before it.
            let round = |_| [random_op(&mut random, 0), json!({"op": "entropy"}), json!({"op": "print", "text": "round"})];
            let id = host.start((0..4).flat_map(round).collect()).await;
            let live = finish(&host, &id, Some(&mut random)).await;

            let row = host.row(&id).await;
            let segments = host.stored.segments(row.key, 0, usize::MAX).await.unwrap();
            let entries = segments.iter().flat_map(|segment| records(segment.last_seq, &segment.bytes).unwrap());
            let (mut prefix, mut rounds, mut copies) = (Changes::default(), 0, Vec::new());
            for record in entries.take(row.last_seq as usize - 1) {
                prefix.push(&record.decode().unwrap().unwrap().stamped);
                rounds += usize::from(record.fields.get().contains(r#""message":"round""#));
                let copy = format!("{seed}-{}", record.seq);
                let changes = Changes { state: Some((Status::Running, Due::At(row.updated_at))), ..prefix.clone() };
                let expect = Expect::Absent(RunHeader { id: copy.clone(), ..row.header.clone() });
                let write = Write::Run(RunWrite { run: seed * 1000 + record.seq, expect, write_id: None, changes });
                host.stored.commit(Arc::new(vec![vec![write]])).await.unwrap();
                copies.push((copy, 3 * rounds));
            }
            assert_eq!(rounds, 4);
            let resumed = host.beside(true).await;
            for (copy, known) in copies {
                let replayed = finish(&resumed, &copy, None).await;
                assert_eq!(replayed.as_array().unwrap()[..known], live.as_array().unwrap()[..known], "copy {copy}");
            }
            resumed.host.stop().await;
        }
    }
}
