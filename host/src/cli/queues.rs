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
        let rows = queues.items.iter().map(|Queue { name, waiting, claimed, oldest_at, workers }| {
            let workers = Vec::from_iter(workers.iter().map(|worker| &*worker.name)).join(", ");
            let oldest = oldest_at.map(|time| time.to_string()).unwrap_or_default();
            vec![name.clone(), waiting.to_string(), claimed.to_string(), oldest, terminal::brief(&workers)]
        });
        terminal::print(terminal::table(&["QUEUE", "WAITING", "CLAIMED", "OLDEST", "WORKERS"], rows));
        for queue in queues.items.iter().filter(|queue| queue.waiting > 0 && queue.workers.is_empty()) {
            terminal::note(format_args!("The queue {:?} has no worker. Its tasks wait until one starts.", queue.name));
        }
    }
    Ok(())
}
