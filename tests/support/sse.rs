//! Reads a journal's stream, or a link's.

use axum::body::Body;
use http_body_util::BodyExt;

use super::*;

pub struct Stream {
    pub status: u16,
    pub headers: http::HeaderMap,
    /// The last id that an event has had, which a browser would resume from.
    pub last_id: String,
    body: Body,
    unread: String,
}

impl Api {
    pub async fn stream(&self, id: &str) -> Stream {
        self.stream_at(&format!("/v1/runs/{id}/journal")).await
    }

    pub async fn stream_at(&self, path: &str) -> Stream {
        let (head, body) = self.with_header("accept", "text/event-stream").open("GET", path, ()).await;
        let status = head.status.as_u16();
        Stream { status, headers: head.headers, last_id: String::new(), body, unread: String::new() }
    }
}

impl Stream {
    /// Returns the text of the next event or comment.
    pub async fn block(&mut self) -> Option<String> {
        while !self.unread.contains("\n\n") {
            let frame =
                tokio::time::timeout(Duration::from_secs(90), self.body.frame()).await.expect("the stream goes on");
            self.unread += str::from_utf8(&frame?.unwrap().into_data().unwrap()).unwrap();
        }
        Some(self.unread.drain(..self.unread.find("\n\n").unwrap() + 2).collect())
    }

    /// Returns the next event's data, having checked that the event's id and name agree with the data.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let block = self.block().await?;
            let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
            let Some(data) = field("data: ") else { continue };
            let data: Value = serde_json::from_str(data).unwrap();
            match data["seq"].as_u64() {
                Some(seq) => assert_eq!((field("id: "), field("event: ")), (Some(&*seq.to_string()), None)),
                None => assert_eq!(field("event: "), data["kind"].as_str()),
            }
            if let Some(id) = field("id: ") {
                self.last_id = id.into();
            }
            return Some(data);
        }
    }

    /// Returns the events that are left, once the stream has ended.
    pub async fn rest(&mut self) -> Vec<Value> {
        let mut seen = Vec::new();
        while let Some(event) = self.next().await {
            seen.push(event);
        }
        seen
    }

    /// Returns the events up to and including the first of this kind.
    pub async fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut seen = vec![self.next().await.unwrap()];
        while seen.last().unwrap()["kind"] != kind {
            seen.push(self.next().await.unwrap());
        }
        seen
    }
}
