//! The options of a run that a handler creates, whether as a child or with a send.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunOptions {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency_limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
}

/// Defines the methods that set the [`RunOptions`] at that path of fields.
macro_rules! run_option_builders {
    ($($field:ident).+) => {
        pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.$($field).+.labels.insert(name.into(), value.into());
            self
        }

        /// The run pauses once it has used more of that metric.
        pub fn budget(mut self, metric: impl Into<String>, most: f64) -> Self {
            self.$($field).+.budget.insert(metric.into(), most);
            self
        }

        /// The run queues while other open runs fill this key.
        pub fn concurrency_key(mut self, key: impl Into<String>) -> Self {
            self.$($field).+.concurrency_key = Some(key.into());
            self
        }

        /// How many open runs may hold the key. By default 1.
        pub fn concurrency_limit(mut self, limit: u32) -> Self {
            self.$($field).+.concurrency_limit = Some(limit);
            self
        }

        /// From -1,000 to 1,000. Wherever the run queues, a higher priority goes first. A child's default is its
        /// parent's.
        pub fn priority(mut self, priority: i32) -> Self {
            self.$($field).+.priority = Some(priority);
            self
        }
    };
}

pub(crate) use run_option_builders;
