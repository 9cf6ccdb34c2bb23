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
        let rows = queues.items.iter().map(|Queue { name, waiting, claimed, oldest_at, oldest_task, workers }| {
            let workers = Vec::from_iter(workers.iter().map(|worker| &*worker.name)).join(", ");
            let oldest =
                oldest_at.zip(oldest_task.as_ref()).map(|(time, task)| format!("{time} {}", terminal::brief(task)));
            vec![
                name.clone(),
                waiting.to_string(),
                claimed.to_string(),
                oldest.unwrap_or_default(),
                terminal::brief(&workers),
            ]
        });
        terminal::print(terminal::table(&["QUEUE", "WAITING", "CLAIMED", "OLDEST", "WORKERS"], rows));
        for Queue { name, oldest_task, workers, .. } in &queues.items {
            if let Some(task) = oldest_task.as_ref().filter(|task| !workers.iter().any(|worker| worker.takes(task))) {
                terminal::note(format_args!(
                    "No worker on the queue {name:?} takes the task {task:?}. It waits until one starts."
                ));
            }
        }
    }
    Ok(())
}
