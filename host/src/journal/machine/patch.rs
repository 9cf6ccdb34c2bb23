//! `patched`: lets changed code tell the runs that went the old way from those that can go the new.

use super::Machine;
use crate::journal::entry::{Entry, PatchMarked};
use crate::model::failure::{Failure, code};
use crate::model::limits::{RUN_PATCHES, check_name};

impl Machine {
    /// Gives `None` if it needs [`Self::supply_page`] first.
    pub fn patched(&mut self, name: &str) -> Result<Option<bool>, Failure> {
        self.check_outside_bodies()?;
        check_name("the patch's name", name)?;
        if !self.replay_up_to_an_operation() {
            return Ok(None);
        }
        if let Some(&answer) = self.patches.get(name) {
            return Ok(Some(answer));
        }
        if self.patches.len() >= RUN_PATCHES {
            let message = format!("a run may ask about {RUN_PATCHES} patches; give each change one fixed name");
            return Err(Failure::permanent(code::RESOURCE_LIMIT, message));
        }
        // If the journal goes on without a marker, older code has passed this point.
        let is_new = self.is_replay_over();
        if is_new {
            self.write(Entry::PatchMarked(PatchMarked { name: name.into() }));
        }
        self.patches.insert(name.into(), is_new);
        Ok(Some(is_new))
    }
}
