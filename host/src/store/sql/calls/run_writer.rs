//! [`RunWriter`], as SQL statements.

use std::sync::Arc;

use async_trait::async_trait;

use crate::store::sql::Backend;
use crate::store::{CommitResult, Group, Result, RunWriter};

#[async_trait]
impl<B: Backend> RunWriter for B {
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        Backend::commit(self, groups).await
    }
}
