//! The hosts and their duties, and the channel of their notices.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;

use super::client::{Client, FORMAT, LONGEST_CALL};
use super::link::{Link, Subscription};
use super::script::Access;
use super::wire::{Message, Reply};
use crate::model::rows::HostNumber;
use crate::store::Result;
use crate::store::hosts::{Inbox, NOBODY, Roll, Roster};
use crate::store::rules::statement;
use crate::store::statement::value::Value;

pub struct Hosts {
    client: Client,
    lease_ms: u64,
    /// Channels are not divided by the database's number, so the name has that.
    channel: String,
    notices: Link,
}

impl Hosts {
    pub fn new(client: &Client, lease: Duration) -> Self {
        let number = client.connector.address.login.db();
        // A stalled call must time out before its beat is given up, so that its connection is replaced.
        let timeout = LONGEST_CALL.min(lease * 9 / 20);
        Self {
            client: client.another(timeout),
            lease_ms: lease.as_millis() as u64,
            channel: format!("{}notices:{number}", client.prefix()),
            notices: Link::new(&client.connector, timeout),
        }
    }

    async fn set_lease(&self, takes_runs: bool, may_add: bool) -> Result<bool> {
        let mut message = Message::with(4);
        [self.client.host, self.lease_ms].into_iter().for_each(|number| message.value(&number.into()));
        [takes_runs, may_add].into_iter().for_each(|flag| message.flag(flag));
        self.client.call(Access::Upkeep, "renew", message, |reply| Ok(reply.given().is_some())).await
    }
}

impl Roster for Hosts {
    const FORMAT: usize = FORMAT;

    async fn format(&self) -> Result<usize> {
        self.client.link.check_settings_again().await?;
        self.client.call(Access::Read, "format", Message::of(&[]), |reply| Ok(reply.number()? as usize)).await
    }

    async fn renew(&self, takes_runs: bool) -> Result<bool> {
        self.set_lease(takes_runs, false).await
    }

    async fn add_host(&self, takes_runs: bool) -> Result<()> {
        self.set_lease(takes_runs, true).await.map(drop)
    }

    async fn roll(&self, offers: Option<&BTreeMap<String, String>>) -> Result<Roll> {
        let offers = offers.map(|offers| offers.iter().map(|(duty, text)| Value::List(vec![duty.into(), text.into()])));
        let offers = offers.map(|offers| Value::List(offers.collect()));
        let read = |reply: Reply| {
            let [hosts, duties] = reply.parts()?;
            let host = |host: Reply| {
                let [number, has_lapsed, takes_runs] = host.parts()?;
                Ok((number.number()?, has_lapsed.given().is_some(), takes_runs.given().is_some()))
            };
            let mut hosts = hosts.items()?.map(host).collect::<Result<Vec<_>>>()?;
            hosts.sort_unstable();
            Ok(Roll { hosts, duties: duties.items()?.map(Reply::text).collect::<Result<_>>()? })
        };
        let message = Message::of(&[self.client.host.into(), self.lease_ms.into(), offers.into()]);
        self.client.call(Access::Upkeep, "roll", message, read).await
    }

    async fn time(&self) -> Result<Duration> {
        let ask = async |connection: &mut _| redis::cmd("TIME").query_async(connection).await;
        let (seconds, micros) = self.client.link.call(ask).await?;
        Ok(Duration::from_secs(seconds) + Duration::from_micros(micros))
    }

    async fn free(&self, host: HostNumber) -> Result<()> {
        let mut message = Message::with(3);
        message.value(&host.into());
        message.flag(host == self.client.host);
        message.statement(&statement!(FREE_RUNS_OF_HOST, host));
        self.client.send(Access::Upkeep, "free", message).await?;
        self.announce().await
    }

    async fn announce(&self) -> Result<()> {
        let send = async |connection: &mut MultiplexedConnection| {
            connection.publish(&self.channel, format!("{NOBODY} ")).await
        };
        Ok(self.client.link.call(send).await?)
    }

    async fn description(&self, duty: &str) -> Result<Option<String>> {
        let read = |reply: Reply| reply.given().map(Reply::text).transpose();
        self.client.call(Access::Read, "description", Message::of(&[duty.into()]), read).await
    }

    /// A message is its sender's number, a space and the text.
    async fn publish(&self, text: &str, inbox: &Inbox) -> Result<()> {
        self.notices.subscription.get_or_init(|| {
            let (own, inbox) = (self.client.host.to_string(), inbox.clone());
            let on_message = move |message: &str| {
                if let Some((_, text)) = message.split_once(' ').filter(|&(host, _)| host != own) {
                    inbox.deliver(text.into());
                }
            };
            Subscription { channel: self.channel.clone(), on_message: Arc::new(on_message) }
        });
        let message = format!("{} {text}", self.client.host);
        let send = async |connection: &mut MultiplexedConnection| {
            // Subscribing again changes nothing, so it serves as the check.
            if text.is_empty() {
                connection.subscribe(&self.channel).await
            } else {
                connection.publish(&self.channel, message).await
            }
        };
        match self.notices.call(send).await {
            // A full Redis 8 refuses a subscription. A host must still start, since it may be there to delete runs.
            Err(failure) if failure.is_full => Ok(()),
            sent => Ok(sent?),
        }
    }
}
