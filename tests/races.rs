//! Races, each forced by holding a commit while a second host on the same store gets in between.

use std::sync::Arc;

use stepwell::Status;
use stepwell::internal::{Changes, CommitResult, Due, Expect, RunWrite, Write};

use crate::support::*;

parked_and_evicted! {
    async fn an_event_that_arrives_just_as_the_run_parks_wakes_it(host) {
        let id = host.start(json!([wait("first"), wait("second")])).await;
        host.parked(&id, 1).await;
        let parking = host.store.hold(|write| write.changes.state == Some((Status::Waiting, Due::Never)));
        host.send_ahead(&id, "first", 1).await;
        let parking = parking.await;
        host.beside(false).await.send(&id, "second", 2).await;
        drop(parking);
        assert_eq!(host.output(&id).await, json!([{"payload": 1}, {"payload": 2}]));
    }

    async fn an_event_whose_sender_saw_the_run_before_it_parked_wakes_it(host) {
        let (outsider, parking) = (host.beside(false).await, host.store.hold_entry("wait.started"));
        let id = outsider.start(json!([wait("go")])).await;
        let (parking, sending) = (parking.await, outsider.store.hold_entry("event.received"));
        tokio::join!(outsider.send(&id, "go", 1), async {
            let _sending = sending.await;
            drop(parking);
            host.parked(&id, 1).await;
        });
        assert_eq!(host.output(&id).await, json!([{"payload": 1}]));
    }

    async fn an_event_at_the_deadline_beats_a_timeout_that_is_being_written(host) {
        let id = host.start(json!([timed_wait("go", 100)])).await;
        host.parked(&id, 1).await;
        let outsider = host.beside(false).await;
        let (sending, timing_out) = (outsider.store.hold_entry("event.received"), host.store.hold(|write| write.changes.claim));
host.clock.advance(100);
let (_, timing_out) = tokio::join!(outsider.send(&id, "go", 1), async {
            let _sending = sending.await;
            host.clock.advance(1);
            timing_out.await
        });
        drop(timing_out);
        assert_eq!(host.output(&id).await, json!([{"payload": 1}]));
    }

    async fn an_event_that_loses_to_the_timeout_is_accepted_after_the_deadline(host) {
        let id = host.start(json!([timed_wait("go", 100), wait("end")])).await;
        let deadline = millis(&host.parked(&id, 1).await["waiting_on"][0]["deadline"]);
        let outsider = host.beside(false).await;
        let sending = outsider.store.hold_entry("event.received");
        host.clock.advance(100);
        tokio::join!(outsider.send(&id, "go", 1), async {
            let _sending = sending.await;
            host.clock.advance(1);
            host.parked(&id, 2).await;
        });
        assert!(millis(&host.entry(&id, "event.received", 1).await["at"]) > deadline);
    }

    async fn an_empty_take_is_decided_again_if_an_event_came_between(host) {
        let id = host.start(json!([wait("go"), {"op": "take", "type": "late"}])).await;
        host.parked(&id, 1).await;
        let taking = host.store.hold_entry("take.empty");
        host.send_ahead(&id, "go", 0).await;
        let taking = taking.await;
        host.beside(false).await.send(&id, "late", 1).await;
        drop(taking);
        assert_eq!(host.output(&id).await[1], json!([1]));
    }

    async fn an_event_that_races_the_end_comes_before_the_closing_entry_or_is_refused(host) {
        let id = host.start(json!([wait("go")])).await;
        host.parked(&id, 1).await;
        let (outsider, ending) = (host.beside(false).await, host.store.hold_entry("run.completed"));
        host.send_ahead(&id, "go", 0).await;
        let ending = ending.await;
        outsider.send(&id, "in time", 1).await;
        let sending = outsider.store.hold_entry("event.received");
        let (late, _) = tokio::join!(outsider.offer(&id, json!({"type": "late"})), async {
            let _sending = sending.await;
            drop(ending);
            host.output(&id).await;
        });
        late.refused(409, "run-ended");
        assert_eq!(column(&host.entries(&id, "event.received").await, "type"), json!(["go", "in time"]));
    }

    async fn a_superseded_generation_cannot_consume(host) {
        let id = host.start(json!([wait("go"), wait("end")])).await;
        host.parked(&id, 1).await;
        let consuming = host.store.hold_entry("event.consumed");
        host.send_ahead(&id, "go", 1).await;
        let consuming = consuming.await;

        // Another owner claims the run and dies, as after a lease has passed.
        let (row, successor) = (host.row(&id).await, host.beside(false).await);
        let changes = Changes { claim: true, ..Changes::state(Status::Waiting, Due::Never, row.updated_at) };
        let expect = Expect::Present { generation: row.generation, revision: None };
        let claim = vec![vec![Write::Run(RunWrite { run: row.key, expect, write_id: None, changes })]];
        assert_ne!(successor.stored.commit(Arc::new(claim)).await.unwrap(), [CommitResult::Conflict]);
        drop(consuming);
        host.host.stop().await;
        assert_eq!((host.consumed(&id).await, host.row(&id).await.last_seq), (json!([false]), row.last_seq));

        let successor = host.beside(true).await;
        successor.send(&id, "go", 2).await;
        successor.send(&id, "end", 3).await;
        assert_eq!(successor.output(&id).await, json!([{"payload": 1}, {"payload": 3}]));
    }

    async fn many_senders_lose_and_double_nothing(host) {
        let id = host.start(json!([{"op": "repeat", "times": 100, "ops": [wait("n")]}, wait("end")])).await;
        let other = host.beside(false).await;
        let sends = (0..200).map(|number| {
            let event = json!({"type": "n", "payload": number / 2, "idempotency_key": (number / 2).to_string()});
            if number % 3 == 0 { other.offer(&id, event) } else { host.offer(&id, event) }
        });
        for pair in futures::future::join_all(sends).await.chunks(2) {
            assert_eq!((pair[0].status + pair[1].status, &pair[0].json()["id"]), (201 + 200, &pair[1].json()["id"]));
        }
        host.send(&id, "end", 0).await;
        let received = column(&host.entries(&id, "event.received").await[..100], "payload");
        assert_eq!(column(host.output(&id).await[0].as_array().unwrap(), "payload"), received);
    }

    async fn many_starts_of_one_id_make_one_run(host) {
        let new = json!({"handler": "probe", "id": "once", "input": [step(1)]});
        let replies = futures::future::join_all((0..40).map(|_| host.post("/v1/runs?wait=90s", &new))).await;
        assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
        assert!(replies.iter().all(|reply| reply.json()["output"] == json!([1])));
        assert_eq!(host.journal("once").await.len(), 4);
    }

    async fn more_runs_than_instances_queue_and_evict_parked_ones(host) {
        let ops = json!([{"op": "step", "work_ms": 5}, wait("go"), {"op": "sleep", "ms": 10}]);
        let ids = futures::future::join_all((0..100).map(|_| host.start(ops.clone()))).await;
        futures::future::join_all(ids.iter().map(|id| host.send(id, "go", &**id))).await;
        for id in &ids {
            host.parked(id, 3).await;
        }
        host.clock.advance(10);
        for id in &ids {
            assert_eq!(host.output(id).await[1]["payload"], **id);
        }
    }
}
