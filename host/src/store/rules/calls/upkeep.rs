//! [`UpkeepStore`]. Each database does this work in its own way, so the calls go straight to the backend.

use async_trait::async_trait;

use crate::store::backend::Backend;
use crate::store::{Reclaim, Result, UpkeepStore};

#[async_trait]
impl<B: Backend> UpkeepStore for B {
    async fn reclaim(&self) -> Result<Reclaim> {
        Backend::reclaim(self).await
    }

    async fn faults(&self) -> Result<Vec<String>> {
        Backend::faults(self).await
    }

    async fn backup(&self) -> Result<Option<std::fs::File>> {
        Backend::backup(self).await
    }
}
