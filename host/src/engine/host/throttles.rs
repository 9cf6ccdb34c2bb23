//! The methods of [`Host`] for throttles.

use super::Host;
use crate::engine::types::{List, NewThrottle, Paging};
use crate::model::error::Error;
use crate::model::throttle::Throttle;

impl Host {
    /// Adds a throttle, or replaces its limits. They apply at once, to the attempts that are waiting too.
    pub async fn set_throttle(&self, name: &str, limits: NewThrottle) -> Result<Throttle, Error> {
        self.engine.throttles.set(&self.caller.namespace, name, limits).await
    }

    /// Lists throttles by name.
    pub async fn throttles(&self, paging: Paging) -> Result<List<Throttle>, Error> {
        self.engine.throttles.list(&self.caller.namespace, paging).await
    }

    /// Deletes a throttle. The runs that wait at it are blocked, as is any that names it later.
    pub async fn delete_throttle(&self, name: &str) -> Result<(), Error> {
        self.engine.throttles.delete(&self.caller.namespace, name).await
    }
}
