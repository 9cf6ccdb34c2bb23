//! The C header, through the raffle example.

use crate::support::*;

async fn raffle(host: &Inside) -> String {
    host.deploy("raffle", "raffle", json!({})).await;
    let id = host.start_handler("raffle", json!(null)).await;
    host.parked(&id, 1).await;
    id
}

parked_and_evicted! {
    async fn a_c_handler_waits_takes_logs_and_runs_a_step(host) {
        let (id, tickets) = (raffle(&host).await, [json!("ann"), json!({"name": "%s"}), json!(null)]);
        for ticket in &tickets {
            host.send(&id, "ticket", ticket.clone()).await;
        }
        host.send(&id, "draw", 0).await;
        let output = host.output(&id).await;
        let drawn = host.entry(&id, "step.completed", 1).await["result"].as_u64().unwrap();
        assert_eq!(output, json!({"winner": tickets[drawn as usize]}));
        assert_eq!(host.logs(&id).await, json!(["drawing from 3 tickets"]));
    }

    async fn a_c_handler_times_out_and_fails_its_run(host) {
        let id = raffle(&host).await;
        host.clock.advance(24 * 60 * 60 * 1000 + 1);
        assert_eq!(host.settled(&id, "failed").await["error"]["code"], "no-tickets");
    }
}
