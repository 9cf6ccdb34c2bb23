//! `stepwell queues`, which shows the tasks and workers of each queue.

use bytes::Bytes;
use http::Method;

use super::client::Client;
use super::settings::Settings;
use super::terminal;
use crate::engine::types::{List, Queue};

pub async fn execute(settings: &Settings) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let queues: List<Queue> = client.call(Method::GET, "/v1/queues", Bytes::new()).await?.1;
    client.close().await;
    if settings.json {
        terminal::print_json(&queues);
    } else if queues.items.is_empty() {
        terminal::note("No queue has a task or a worker.");
    } else {
        let rows = queues.items.iter().map(|Queue { name, waiting, claimed, oldest_at, next_task, workers }| {
            let workers = Vec::from_iter(workers.iter().map(|worker| &*worker.name)).join(", ");
            vec![
                name.clone(),
                waiting.to_string(),
                claimed.to_string(),
                oldest_at.map(|time| time.to_string()).unwrap_or_default(),
                terminal::brief(next_task.as_deref().unwrap_or_default()),
                terminal::brief(&workers),
            ]
        });
        terminal::print(terminal::table(&["QUEUE", "WAITING", "CLAIMED", "OLDEST", "NEXT", "WORKERS"], rows));
        for Queue { name, next_task, workers, .. } in &queues.items {
            if let Some(task) = next_task.as_ref().filter(|task| !workers.iter().any(|worker| worker.takes(task))) {
                terminal::note(format_args!(
                    "No worker on the queue {name:?} takes the task {task:?}. It waits until one starts."
                ));
            }
        }
    }
    Ok(())
}
